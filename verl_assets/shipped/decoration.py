"""Taking off what only changes an answer's look: Markdown, LaTeX styles and full-width forms."""

import re
import unicodedata
from collections.abc import Iterator

_FOLDED = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | str.maketrans(
    "\u3002\u3001\u3000\u2212\u2018\u2019\u201c\u201d\u300c\u300d\u300e\u300f\u3010\u3011",
    '., -\'\'""""""[]',
)
_DECORATION = re.compile(r"\\(?:text[a-z]{0,6}|math[a-z]{2}|mbox)\b|\\[()\[\],!$ ]|[*${}`\"]")
_WRAPPED = re.compile(
    r"(?s)(\*{1,3}|__|`+|\${1,2}|\"|')(.+)\1|\\[(\[](.+)\\[)\]]"
    r"|\*\*(.+)|(.+)\*\*|(.+?) ?(?:\.|です|(?<=[a-z]{2})!)"
    r"|\\(?:text[a-z]{0,6}|math[a-z]{2}|mbox) ?\{(.+)\}|\\?\$(-?\d[\d,.]*)"
)


def folded(text: str) -> str:
    """Replaces full-width letters, and Chinese, Japanese and curly punctuation, with ASCII."""
    return text if text.isascii() else unicodedata.normalize("NFC", text).translate(_FOLDED)


def undecorated(text: str) -> str:
    """Removes all Markdown, dollar signs and LaTeX that only changes the look."""
    return _DECORATION.sub("", folded(text)).strip()


def spellings(answer: str) -> Iterator[str]:
    """Yields the answer as written, and then without each layer of bold, quotes or `\\text{}`.

    The ground truth may have such a layer of its own, so each of them is worth comparing.
    """
    yield answer
    for _ in range(6):
        if not (wrapped := _WRAPPED.fullmatch(answer)):
            return
        yield (answer := wrapped[wrapped.lastindex or 0].strip())

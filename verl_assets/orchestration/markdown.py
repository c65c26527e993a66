"""Users' text in Dagster's Markdown, where it must stay text."""

import re
import shlex
import textwrap
from collections.abc import Iterable

# The UI's code blocks do not wrap, and an asset's page cuts what is wider than its column.
_DIALOG_WIDTH, COLUMN_WIDTH = 80, 36
# Only what could become markup: the catalog shows a description as it is written.
_MARKUP = re.compile(
    r"[\\`*~<\[|]|(?<!\w)_|_(?!\w)|&(?=#?\w+;)|^[#>+=-]|(?<=^\d)[.)](?= )|:(?=//)|(?<=www)\.|@"
)


def literal(text: str, *, width: int | None = _DIALOG_WIDTH) -> str:
    """Markdown that shows `text` as it is, wrapped unless `width` is None."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    if width:
        text = "\n".join(textwrap.fill(line, width) for line in text.split("\n"))
    return "\n".join([fence, text, fence])


def command(words: Iterable[str]) -> str:
    """Markdown for a command that fits an asset's page, and that a shell reads as `words`."""
    lines = [""]
    for word in words:
        # A shell joins the pieces of a word that goes on after a backslash.
        pieces = [shlex.quote(p) for p in re.findall(rf"(?s).{{1,{COLUMN_WIDTH - 3}}}", word)]
        for piece in [*pieces[:-1], f"{pieces[-1]} "]:
            if len(lines[-1] + piece) >= COLUMN_WIDTH:
                lines.append("")
            lines[-1] += piece
    return literal("\\\n".join(filter(None, lines)).rstrip(), width=None)


def escaped(text: str) -> str:
    """The same for one line of prose."""
    return _MARKUP.sub(r"\\\g<0>", " ".join(text.split()))

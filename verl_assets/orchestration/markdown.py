"""Users' text in Dagster's Markdown, where it must stay text."""

import re
import textwrap

_WIDTH = 80
"""The UI's code blocks do not wrap."""
# Only what could become markup: the catalog shows a description as it is written.
_MARKUP = re.compile(
    r"[\\`*~<\[|]|(?<!\w)_|_(?!\w)|&(?=#?\w+;)|^[#>+=-]|(?<=^\d)[.)](?= )|:(?=//)|(?<=www)\.|@"
)


def literal(text: str, *, wrap: bool = True) -> str:
    """Markdown that shows `text` as it is. A command must not be wrapped."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    lines = [piece for line in text.split("\n") for piece in textwrap.wrap(line, _WIDTH) or [""]]
    return "\n".join([fence, *(lines if wrap else [text]), fence])


def escaped(text: str) -> str:
    """The same for one line of prose."""
    return _MARKUP.sub(r"\\\g<0>", " ".join(text.split()))

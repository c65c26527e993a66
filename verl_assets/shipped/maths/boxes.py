"""Finding the boxes that hold a reply's final answer."""

import re

from verl_assets.shipped.replies import RETRACTION

_BOX = re.compile(r"\\(?:boxed|fbox)(?![A-Za-z])\s*")
_BRACE = re.compile(r"\\.|[{}]", re.DOTALL)
_UNBRACED = re.compile(r"[^$\n]*")
_HEDGE = re.compile(
    r"\b(?:or|maybe|perhaps|possibly|either|also|otherwise|might|could|if|unless)\b", re.IGNORECASE
)
_CALCULATION = re.compile(r"[\w)}] ?(?:[-+*/^]|\\cdot|\\times) ?[\d(\\{]|\\[dt]?frac|\\sqrt")
_SENTENCE_END = re.compile(r"[.!?]\$*\s|\n\n|\\\]")


def final_boxes(reply: str) -> list[str]:
    """The last box, and those before it that stand as answers too. Reasoning in tags is ignored.

    An earlier box is a step on the way only if a calculation or a retraction follows it.
    """
    visible = reply.rpartition("</think>")[2]
    reply = visible if _BOX.search(visible) else reply
    found: list[tuple[int, int, str]] = []
    position = 0
    while box := _BOX.search(reply, position):
        position, content = _content(reply, box.end())
        if position > len(reply):
            return []
        if content and not content.startswith(r"\phantom"):
            found.append((box.start(), position, content))
    first = len(found) - 1
    while first > 0 and _joins(reply[found[first - 1][1] : found[first][0]]):
        first -= 1
    return list(dict.fromkeys(content for _, _, content in found[max(first, 0) :]))


def _content(reply: str, start: int) -> tuple[int, str]:
    """Where the box ends, which is past the reply if it never does, and what it holds."""
    if not reply.startswith("{", start):
        bare = _UNBRACED.match(reply, start)
        return (bare.end(), bare[0].strip().removesuffix(".")) if bare else (start, "")
    depth = 0
    for brace in _BRACE.finditer(reply, start):
        depth += {"{": 1, "}": -1}.get(brace[0], 0)
        if depth == 0:
            return brace.end(), reply[start + 1 : brace.start()].strip()
    return len(reply) + 1, ""


def _joins(between: str) -> bool:
    if _HEDGE.search(_SENTENCE_END.split(between.rstrip("$\\[( \n"))[-1]):
        return True
    return not RETRACTION.search(between) and not _CALCULATION.search(between)

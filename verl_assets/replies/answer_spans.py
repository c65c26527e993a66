"""Where in a reply its final answer stands, whatever format the scorer asks for."""

import re
from collections.abc import Iterator
from enum import StrEnum

_TAIL = 1000
_MAX_SPAN = 300
_BRACE = re.compile(r"\\.|[{}]", re.DOTALL)
_BOX = re.compile(r"\\(?:boxed|fbox)\s*\{")
_LABEL = re.compile(
    r"""[Aa](?:nswer|NSWER)[*"']*(?:(?: is| would be| will be)\b\**\s*:?|\s*:)\**"""
)
_HEADING = re.compile(r"[0-9]+[.)] +\S|[*_]*[^\W\d]")
_SENTENCE_END = re.compile(r"(?<=[^A-Z0-9 ][^A-Z][.!?]) +(?=[A-Z])|(?<=[0-9][.!]) +(?=[A-Z])")
_BLANK = re.compile(r"[\s\\\[\]$*`#{}\"-]*")
_LAST_LINES = 2


class Place(StrEnum):
    TAGS = "tags"
    BOX = "box"
    HASHES = "hashes"
    LABEL = "label"
    """After `Answer:` or `the answer is`."""
    PROSE = "prose"


def spans(reply: str) -> Iterator[tuple[Place, str]]:
    """The texts that may state the answer, the likeliest first. Reasoning is passed over."""
    body = reply.rpartition("</think>")[2]
    is_thinking = "<think>" in body
    body = body.rstrip()[-_TAIL:]
    _, opened, tagged = body.rpartition("<answer>")
    if opened:
        inside = tagged.partition("</answer>")[0].strip()
        for _, span in _marked(inside):
            yield Place.TAGS, span
        yield Place.TAGS, inside[-_MAX_SPAN:]
        return
    yield from _marked(body)
    if is_thinking:
        return
    lines = [line for line in body.rsplit("\n", 6) if not _BLANK.fullmatch(line)]
    for line in reversed(lines[-_LAST_LINES:]):
        for sentence in reversed(_SENTENCE_END.split(line[-_MAX_SPAN:])[-2:]):
            yield Place.PROSE, sentence


def _marked(body: str) -> list[tuple[Place, str]]:
    found = []
    if "box" in body and (boxes := list(_BOX.finditer(body))):
        start, end = boxes[-1].end(), _closing_brace(body, boxes[-1].end())
        if end:
            # A label in the same line, as in `\boxed{7} is the answer: well done`, adds nothing.
            found.append((body.find("\n", end) % (len(body) + 1), Place.BOX, body[start:end]))
    if (at := body.rfind("####")) >= 0:
        line, _, below = body[at + 4 :].strip().partition("\n")
        if not (below and _HEADING.match(line)):
            found.append((at, Place.HASHES, line))
    if ("nswer" in body or "NSWER" in body) and (labels := list(_LABEL.finditer(body))):
        lines = body[labels[-1].end() :].split("\n")
        line = next((line for line in lines if not _BLANK.fullmatch(line)), "")
        found.append((labels[-1].start(), Place.LABEL, _SENTENCE_END.split(line)[0]))
    found.sort(reverse=True)
    return [(place, span.strip()[-_MAX_SPAN:]) for _, place, span in found]


def _closing_brace(text: str, start: int) -> int | None:
    depth = 1
    for brace in _BRACE.finditer(text, start):
        depth += {"{": 1, "}": -1}.get(brace[0], 0)
        if not depth:
            return brace.start()
    return None

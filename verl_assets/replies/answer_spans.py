"""Where in a reply its final answer stands, whatever format the scorer asks for."""

import re
from collections.abc import Iterator

from verl_assets.shipped.marks import Place
from verl_assets.shipped.replies import marks
from verl_assets.shipped.turns import read_rollout

_TAIL = 1000
_MAX_SPAN = 300
_SENTENCE_END = re.compile(r"(?<=[^A-Z0-9 ][^A-Z][.!?]) +(?=[A-Z])|(?<=[0-9][.!]) +(?=[A-Z])")
_BLANK = re.compile(r"[\s\\\[\]$*`#{}\"-]*")
_LAST_LINES = 2


def visible(reply: str) -> str:
    """Returns the end of a reply, without its thinking and its earlier turns."""
    return read_rollout(reply, "auto").final.rstrip()[-_TAIL:]


def spans(body: str) -> Iterator[tuple[Place, str]]:
    """Yields the texts that may state the answer, the likeliest first.

    Nothing is looked for behind an explicit marker: `#### Cannot be determined` is the answer.
    """
    for mark in reversed(marks(body)):
        place = Place.BOX if Place.BOX in mark.places else mark.places[0]
        yield place, mark.text[-_MAX_SPAN:]
        if place is not Place.PHRASE:
            return
    lines = [line for line in body.rsplit("\n", 6) if not _BLANK.fullmatch(line)]
    for line in reversed(lines[-_LAST_LINES:]):
        for sentence in reversed(_SENTENCE_END.split(line[-_MAX_SPAN:])[-2:]):
            yield Place.PROSE, sentence

"""The reply format that a prompt asks for."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from verl_assets.records.lists import items, may_hold, total


class Marker(NamedTuple):
    text: str
    pattern: str
    form: str
    scorer: str
    """A scorer that finds an answer so marked."""


MARKERS = (
    Marker("\\boxed", r"\\boxed", "The answer is \\boxed{{answer}}", "math_verify"),
    Marker("####", "####", "#### {answer}", "gsm8k"),
    Marker("<answer>", "<answer>", "<answer>{answer}</answer>", "exact"),
    Marker("Answer:", r"Answer: *\S", "Answer: {answer}", "math_dapo"),
)


def other_formats_asked(prompts: pa.Array, known: tuple[str, ...]) -> np.ndarray:
    """For each row, a bit for each marker in its prompt; none if one is of the `known` formats."""
    asked, contents = np.zeros(len(prompts), np.int64), items(prompts, "content")
    own = [marker for marker in MARKERS if any(marker.text in form for form in known)]

    def holds(marker: Marker) -> np.ndarray:
        return total(prompts, pc.match_substring_regex(contents, marker.pattern)) > 0

    for bit, marker in enumerate(MARKERS):
        if marker not in own and may_hold(contents, marker.text):
            asked |= holds(marker) << bit
    for marker in own if asked.any() else ():
        asked[holds(marker)] = 0
    return asked


def markers_of(bits: int) -> list[Marker]:
    return [marker for bit, marker in enumerate(MARKERS) if bits >> bit & 1]


def names_a_format(prompts: pa.Array) -> bool:
    return may_hold(items(prompts, "content"), *(marker.text for marker in MARKERS))

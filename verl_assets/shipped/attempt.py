"""What a scorer's function is given, and what it raises when it cannot give a verdict."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Attempt:
    """One reply to one row."""

    reply: str
    """The final reply: no thinking, no earlier turn and no tool's output."""
    truth: Any
    """The row's ground truth, as it is stored."""
    question: str = ""
    """Empty where the row has none, as in a parquet file from elsewhere."""
    info: Mapping[str, Any] = field(default_factory=dict)
    """The row's `extra_info`."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    """The trainer's `reward_kwargs`, such as `sandbox_fusion_url`."""
    folder: Path = Path()
    """Where the files that ship with the reward are."""
    has_thought: bool = False
    """Whether closed thinking came before the reply."""


class UnscoredError(Exception):
    """A reply could not be scored, through no fault of its own: a service or a worker failed.

    The reward tries again, and raises this if it goes on failing. It never becomes a score.
    """

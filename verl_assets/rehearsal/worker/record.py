"""What a rehearsal has seen. It is saved before each step, in case that step ends the process.

The types here are all that the worker tells `rehearsal/diagnosis.py`.
"""

import json
from pathlib import Path
from typing import Any, TypedDict

REFUSED = 1 << 62
"""The token count of a prompt that the chat template refuses."""


class Limits(TypedDict, total=False):
    """The values that the composed configuration has."""

    prompt: int
    response: int
    length: int
    """Of a whole dialogue, in SFT."""
    per_gpu: int | None
    filter: bool
    batch: int
    max_rows: int
    tool_format: str
    ignores_mismatch: bool


class ScriptedRollout(TypedDict, total=False):
    """One scripted reply to a row, or for SFT the loading of one row."""

    side: str
    position: int
    step: str
    """How far it came: row, filter, rollout, reward, result or done."""
    error: str
    warnings: list[str]
    reply: str
    """The kind of script: right, wrong or tool."""
    turns: list[str]
    tool: str
    loop: str
    shown: list[str]
    """What the model was given before each of its turns."""
    prompt_tokens: int
    tokens: int
    trained_tokens: int
    scored: bool
    score: float | None
    result: Any
    """What the reward function returned."""


class Seen(TypedDict, total=False):
    step: str
    """The last that was begun."""
    error: str
    finished: bool
    status: int
    """The exit status of the worker's process."""
    invalid: str
    """What verl's own validation says against the settings."""
    sandbox_error: str
    limits: Limits
    rows: int
    tokens: dict[str, dict[Any, int]]
    """For each side, the length of each sampled prompt by its position."""
    rollouts: list[ScriptedRollout]


def cause(error: BaseException) -> str:
    """verl and Hydra wrap errors in others that only say where they were.

    An UnscoredError is kept, since it says that the reward's service is at fault.
    """
    while error.__cause__ and type(error).__name__ != "UnscoredError":
        error = error.__cause__
    return f"{type(error).__name__}: {' '.join(str(error).split())}"[:600]


class Logbook:
    def __init__(self, path: str) -> None:
        self._path = Path(path)
        self.seen: Seen = {"rollouts": [], "tokens": {}}

    def begin(self, step: str) -> None:
        self.save({"step": step})

    def save(self, more: Seen) -> None:
        self.seen.update(more)
        self._path.write_text(json.dumps(self.seen, default=str), encoding="utf-8")

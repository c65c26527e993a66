"""What a rehearsal has seen. It is saved before each step, in case that step ends the process."""

import json
from pathlib import Path
from typing import Any


def cause(error: BaseException) -> str:
    """verl and Hydra wrap errors in others that only say where they were."""
    while error.__cause__:
        error = error.__cause__
    return f"{type(error).__name__}: {' '.join(str(error).split())}"[:600]


class Record:
    def __init__(self, path: str) -> None:
        self._path = Path(path)
        self.seen: dict[str, Any] = {"attempts": [], "tokens": {}}

    def begin(self, step: str) -> None:
        self.save(step=step)

    def fail(self, error: BaseException) -> None:
        self.seen["error"] = cause(error)

    def save(self, **values: Any) -> None:
        self.seen.update(values)
        self._path.write_text(json.dumps(self.seen, default=str), encoding="utf-8")

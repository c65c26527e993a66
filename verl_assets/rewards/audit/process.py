"""One child process that has a reward function loaded."""

import json
import os
import select
import signal
import subprocess
import tempfile
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from verl_assets.errors import DataError, OutageError, RecipeError, RowError
from verl_assets.masking import redact
from verl_assets.rewards.audit.clock import TICK_SECONDS, WorkClock
from verl_assets.rewards.audit.function import TRAINER_VARIABLE, RewardFunction

START_SECONDS = 300
_MANY, _GATHERING_SECONDS = 16, 0.003
"""Waking for each answer would cost as much as a quick reward does."""
_ROUNDING = 1e-6


class Scores(list[float]):
    """One for each reply of a case."""

    def __init__(self, scores: list[float], accs: list[float | None], is_uneven: bool) -> None:
        super().__init__(scores)
        self.accs = accs
        """None where a result has no `acc`."""
        self.is_uneven = is_uneven
        """Whether the results differ in their keys."""

    def wins(self, full_reward: float) -> list[bool]:
        """Which replies are right. `full_reward` decides only for a result that has no `acc`."""
        return [
            score >= full_reward - _ROUNDING if acc is None else acc >= 1 - _ROUNDING
            for score, acc in zip(self, self.accs, strict=True)
        ]


Grade = Scores | RowError


class NotRunError(Exception):
    """The function cannot run here. That is no fault of the data, and no pass either."""


class ConnectsError(Exception):
    """The function was about to use the network, and was stopped before it did."""


class LostError(Exception):
    """The process hung or ended, and is gone."""

    def __init__(self, error: RowError, *, was_killed: bool) -> None:
        self.error, self.was_killed = error, was_killed


class RewardProcess:
    def __init__(self, function: RewardFunction, path: Path, folder: Path) -> None:
        self._function, self._folder = function, folder
        self._lines: deque[bytes] = deque()
        self._partial = b""
        worker = Path(__file__).with_name("worker.py").read_text(encoding="utf-8")
        options = str(path), function.name, function.timeout, function.is_verls
        self._child: Any = subprocess.Popen(
            [function.python, "-c", worker, json.dumps([*options, has_user_code(function)])],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            # Ours must work away from its files. A file that `check` names may import others.
            cwd=None if function.path else tempfile.mkdtemp(dir=folder),
            start_new_session=True,
        )
        self.clock = WorkClock(self._child.pid)

    def wait_until_loaded(self) -> str:
        """Returns why verl could not call the function, if it could not."""
        function = self._function
        try:
            answer = self._next_answer(START_SECONDS)
        except LostError as lost:
            detail = lost.error.detail
            raise DataError(f"Under {function.python}, while loading, {detail}.") from None
        self._require_libraries(answer)
        if "failed" in answer:
            failure = self._masked(answer["failed"])
            raise RecipeError(
                f"The reward function does not load under {function.python}: {failure}"
            )
        return str(answer["signature"])

    def grades(
        self, cases: list[bytes], threads: int = 1, *, offline: bool = False
    ) -> Iterator[tuple[int, Grade]]:
        """Each case's position and grade, as they come. Raises LostError."""
        with tempfile.NamedTemporaryFile(dir=self._folder) as file:
            file.write(b"\n".join(cases))
            file.flush()
            with suppress(BrokenPipeError):
                self._child.stdin.write(f"{json.dumps([file.name, threads, offline])}\n".encode())
            for left in range(len(cases), 0, -1):
                if left > _MANY and not self._lines:
                    time.sleep(_GATHERING_SECONDS)
                answer = self._next_answer(self._function.timeout)
                grade = self._grade(answer)
                yield answer["case"], grade

    def _grade(self, answer: dict[str, Any]) -> Grade:
        if "scores" in answer:
            return Scores(answer["scores"], answer["accs"], answer["is_uneven"])
        if "connects" in answer:
            raise ConnectsError
        if "cannot_run" in answer:
            raise NotRunError(answer["cannot_run"])
        if "unscored" in answer:
            raise could_not_score(self._masked(answer["unscored"]))
        self._require_libraries(answer)  # some functions import theirs when first called
        return RowError(answer["reason"], self._masked(answer["detail"]))

    def _require_libraries(self, answer: dict[str, Any]) -> None:
        if not (module := answer.get("missing")):
            return
        if self._function.trainer_python:
            raise RecipeError(
                f"The reward function does not load under {self._function.python}: "
                f"No module named '{module}'"
            )
        if module == "verl":
            raise NotRunError(
                "verl's own scorers were not run: install them here with `pip install --no-deps "
                f"verl`, or set {TRAINER_VARIABLE}."
            )
        raise NotRunError(
            f"The reward function was not run: it needs '{module}'. "
            f"Install that here, or set {TRAINER_VARIABLE}."
        )

    def _masked(self, text: str) -> str:
        return redact(text, code=self._function.source)

    def _next_answer(self, seconds: float) -> dict[str, Any]:
        heard = self.clock.read()
        while not self._lines:
            if select.select([self._child.stdout], [], [], TICK_SECONDS)[0]:
                self._receive()
                heard = self.clock.read()
            elif self.clock.read() - heard > seconds:
                detail = f"the reward function took over {seconds:g} s (see `reward.timeout`)"
                raise LostError(RowError("reward_timeout", detail), was_killed=True)
        return dict(json.loads(self._lines.popleft()))

    def _receive(self) -> None:
        if not (data := self._child.stdout.read(1 << 16)):
            self.kill()
            error = RowError("reward_exited", "the reward function ended its process")
            raise LostError(error, was_killed=self._child.wait() < 0)
        *whole, self._partial = (self._partial + data).split(b"\n")
        self._lines.extend(filter(None, whole))

    def kill(self) -> None:
        """May be called from any thread."""
        if self._child.returncode is None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._child.pid, signal.SIGKILL)

    def close(self) -> None:
        self.kill()
        self._child.stdin.close()
        self._child.stdout.close()
        self._child.wait()


def has_user_code(function: RewardFunction) -> bool:
    """Whether only running it can tell what a call costs."""
    return function.is_own or bool(function.codes)


def could_not_score(why: str) -> OutageError:
    return OutageError(
        f"A reply could not be scored: {why.rstrip('.')}. No row is to blame. Try again once that "
        "is mended, or build without the audit, by `reward.audit: skip`."
    )

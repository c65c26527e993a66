"""Scoring replies with a reward function, in child processes that are replaced when they fail."""

import copy
import os
import tempfile
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from verl_assets.errors import DataError, RecipeError, RowError
from verl_assets.records.values import from_json, to_json
from verl_assets.rewards.audit.cache import AuditCache
from verl_assets.rewards.audit.function import RewardFunction
from verl_assets.rewards.audit.process import (
    ConnectsError,
    Grade,
    LostError,
    NotRunError,
    RewardProcess,
    Scores,
)

__all__ = ["Case", "Grader", "NotRunError", "Scores", "grader_for", "graders"]

Case = dict[str, Any]
"""`data_source`, `ground_truth`, `extra_info`, and the `replies` to score."""

_CORES = min(os.cpu_count() or 1, 8)
_CALLS_AT_ONCE = {"quick": 1, "slow": max(_CORES, 2), "paid": 8}
_CASES_PER_REQUEST = 256
_FEWEST_SHARED = 96
"""Fewer cases are not worth a further process."""
_MAX_LOSSES_IN_A_ROW = 20
_SLOW_SECONDS = 0.12
_NO_CACHE = AuditCache()


class GaveUpError(DataError):
    """The function hangs or dies on row after row."""


class Grader:
    """A quick reward runs in a process for each core. Any other runs in the threads of one."""

    def __init__(self, function: RewardFunction) -> None:
        self.function = function
        self.signature_fault = ""
        """Why verl could not call the function. It is known once that has been loaded."""
        self.exits_after_many_calls = False
        """Whether its process has ended on a reply that a new process then scored."""
        self.remembered: dict[Any, Any] = {}
        """For what callers make of its scores, so that equal rows are judged once."""
        self.remembering = threading.RLock()
        # Held while a costly reward is called, so that its own limits hold for the whole build.
        self._turn = threading.Lock()
        self._scratch = tempfile.TemporaryDirectory(prefix="verl-assets-")
        self._path = function.write(Path(self._scratch.name))
        self._slots = threading.Semaphore(_CORES)
        self._idle: list[RewardProcess] = []
        self._running: set[RewardProcess] = set()
        # Raised as copies: a traceback that grew each time would keep every batch alive.
        self._refusal: Exception | None = None

    def require_running(self) -> None:
        """Raises NotRunError if the function cannot run here."""
        with self._process():
            pass

    def measure_cost(self, case: Case) -> str:
        """`paid` if scoring the case needs the network, which it is denied; else by its pace."""
        line, warm_up = (to_json({**case, "replies": r}).encode() for r in (case["replies"], ["0"]))
        try:
            with self._process() as process:
                list(process.grades([warm_up], offline=True))
                start = process.clock.read()
                list(process.grades([line], offline=True))
                seconds = process.clock.read() - start
        except ConnectsError:
            return "paid"
        except LostError:  # the row's own trial will tell why
            return "quick"
        return "slow" if seconds > _SLOW_SECONDS * len(case["replies"]) else "quick"

    def grade(
        self,
        cases: list[Case],
        cache: AuditCache = _NO_CACHE,
        cost: str = "",
        *,
        offline: bool = False,
    ) -> list[Grade]:
        """A RowError is the case's own fault. What could not be scored raises OutageError.

        With `offline`, a user's function that reaches for the network raises ConnectsError.
        """
        lines = [to_json(case).encode() for case in cases]
        threads = _CALLS_AT_ONCE[cost or self.function.cost]
        keys = {line: _key(line, offline) for line in lines}
        stored = cache.get(keys.values())
        grades: dict[bytes, Grade] = {x: Scores(*stored[k]) for x, k in keys.items() if k in stored}
        new = [line for line in keys if line not in grades]

        share = max(-(-len(new) // _CORES), _FEWEST_SHARED)
        size = min(share, _CASES_PER_REQUEST) if threads == 1 else _CASES_PER_REQUEST

        def run(start: int) -> None:
            self._grade_into(grades, new[start : start + size], threads, offline)

        def keep(some: list[bytes]) -> None:
            found = {keys[line]: grades.get(line) for line in some}
            scored = {key: each for key, each in found.items() if isinstance(each, Scores)}
            cache.put({key: [[*s], s.accs, s.is_uneven] for key, s in scored.items()})

        starts = range(0, len(new), size)
        if threads == 1 and len(starts) > 1:
            pool = ThreadPoolExecutor(_CORES)
            try:
                list(pool.map(run, starts))
            finally:
                pool.shutdown(wait=False, cancel_futures=True)
                keep(new)  # at once, since a quick reward costs less than many small writes
        else:
            for start in starts:
                try:
                    run(start)
                finally:
                    keep(new[start : start + size])
        return [grades[line] for line in lines]

    def recall(self, case: Case, cache: AuditCache) -> Scores | None:
        """What `grade` gave before for a reward that is not quick, without calling it."""
        stored = cache.get([_key(to_json(case).encode(), False)])
        return next((Scores(*each) for each in stored.values()), None)

    def _grade_into(
        self, grades: dict[bytes, Grade], lines: list[bytes], threads: int, offline: bool
    ) -> None:
        """A case is blamed only for what it does when no other is under way."""
        if threads > 1:
            with self._turn, suppress(LostError), self._process() as process:
                for at, grade in process.grades(lines, threads, offline=offline):
                    grades.update({lines[at]: grade} if isinstance(grade, Scores) else {})
        losses = 0
        while pending := [line for line in lines if line not in grades]:
            try:
                with self._process() as process:
                    for at, grade in process.grades(pending, offline=offline):
                        grades[pending[at]], losses = grade, 0
            except LostError as lost:
                line = next(line for line in pending if line not in grades)
                grades[line] = self._reply_by_reply(from_json(line.decode()), offline)
                is_scored = isinstance(grades[line], Scores)
                self.exits_after_many_calls |= is_scored and not lost.was_killed
                losses = 0 if is_scored else losses + 1
                if losses == _MAX_LOSSES_IN_A_ROW:
                    raise GaveUpError(f"On {losses} rows in a row, {lost.error.detail}.") from None

    def _reply_by_reply(self, case: Case, offline: bool) -> Grade:
        """The second try of a case during which a process was lost."""
        scores = Scores([], [], False)
        for reply in case["replies"]:
            grade = self._grade_alone(to_json({**case, "replies": [reply]}).encode(), offline)
            if isinstance(grade, RowError):
                return grade
            scores.extend(grade)
            scores.accs += grade.accs
        return scores

    def _grade_alone(self, line: bytes, offline: bool) -> Grade:
        """An exit is a reply's own fault only if it also happens on a process's first call."""
        for is_new in (False, True):
            try:
                with self._process(is_new=is_new) as process:
                    [(_, grade)] = process.grades([line], offline=offline)
                    return grade
            except LostError as lost:
                error = RowError(*lost.error.args)
                if error.reason == "reward_timeout":
                    break
        return error

    @contextmanager
    def _process(self, *, is_new: bool = False) -> Iterator[RewardProcess]:
        """One that no other thread is using. It is ended if its use ends in an exception."""
        with self._slots:
            self._raise_if_refused()
            process = None
            with suppress(IndexError):
                process = None if is_new else self._idle.pop()
            process = process or self._started()
            try:
                yield process
            except BaseException:
                self._end(process)
                self._raise_if_refused()
                raise
            self._idle.append(process)

    def _started(self) -> RewardProcess:
        process = RewardProcess(self.function, self._path, Path(self._scratch.name))
        self._running.add(process)
        try:
            self._raise_if_refused()
            self.signature_fault = process.wait_until_loaded()
        except (NotRunError, DataError, RecipeError) as error:
            self._end(process)
            self._refusal = self._refusal or copy.copy(error)
            raise
        return process

    def _end(self, process: RewardProcess) -> None:
        self._running.discard(process)
        process.close()

    def _raise_if_refused(self) -> None:
        if self._refusal:
            raise copy.copy(self._refusal) from None

    def close(self) -> None:
        """May be called while other threads are grading, which then raise."""
        self._refusal = DataError("The build was stopped.")
        for process in list(self._running):
            process.kill()
        for _ in range(_CORES):
            self._slots.acquire()
        for process in list(self._running):
            self._end(process)
        self._slots.release(_CORES)
        self._scratch.cleanup()


def _key(line: bytes, offline: bool) -> bytes:
    """What was answered with the network must not stand in for an answer without it."""
    return b"%d%s" % (offline, line)


_GRADERS: dict[RewardFunction, Grader] = {}
_REGISTRY = threading.Lock()
_IS_OPEN = ContextVar("graders", default=False)


def grader_for(function: RewardFunction) -> Grader:
    """One for the whole process, since a function's imports may take seconds."""
    with _REGISTRY:
        if function not in _GRADERS:
            _GRADERS[function] = Grader(function)
        return _GRADERS[function]


@contextmanager
def graders() -> Iterator[None]:
    """Ends the children that are started within it: on an error, or with the outermost one."""
    is_nested, token, keeps_them = _IS_OPEN.get(), _IS_OPEN.set(True), False
    try:
        yield
        keeps_them = is_nested
    finally:
        _IS_OPEN.reset(token)
        while _GRADERS and not keeps_them:
            _GRADERS.popitem()[1].close()

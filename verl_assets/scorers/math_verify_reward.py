"""Reward 1.0 for a reply whose boxed answer equals the ground truth in value, else 0.0.

Some replies never finish evaluating, and a time limit needs a main thread, where verl does not
call rewards. So worker processes do the comparing.
"""

import atexit
import importlib.util
import json
import os
import queue
import re
import selectors
import subprocess
import sys
from typing import Any

from verl_assets.shipped.maths.boxes import final_boxes
from verl_assets.shipped.packing import shipped

if importlib.util.find_spec("math_verify") is None:
    raise ModuleNotFoundError("No module named 'math_verify'", name="math_verify")

_WORKER = shipped("verl_assets.shipped.maths.worker")
_WORKERS = 4
_SECONDS = 20
_START_SECONDS = 300
_MAX_CHARACTERS = 2000
_INTEGER = re.compile(r"0|-?[1-9][0-9]*")


class _Worker:
    def __init__(self) -> None:
        self._process: Any = None
        self._owner = 0

    def compare(self, truths: list[str], answers: list[str]) -> bool:
        # A forked process must not share its parent's pipes.
        if self._owner != os.getpid() or self._process.poll() is not None:
            self._start()
        verdict = b""
        try:
            self._process.stdin.write(json.dumps([truths, answers]).encode() + b"\n")
            self._process.stdin.flush()
            verdict = self._line(_SECONDS)
        finally:
            if not verdict:
                self.stop()
        return verdict == b"1\n"

    def stop(self) -> None:
        if self._owner == os.getpid():
            self._owner = 0
            self._process.kill()
            self._process.communicate()

    def _start(self) -> None:
        self.stop()
        self._process = subprocess.Popen(
            [sys.executable, "-c", _WORKER],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={**os.environ, "PYTHONHASHSEED": "0", "PYTHONSAFEPATH": "1"},
        )
        self._owner = os.getpid()
        if self._line(_START_SECONDS) != b"ready\n":
            self.stop()
            raise RuntimeError(f"math_verify does not start under {sys.executable}")

    def _line(self, seconds: float) -> bytes:
        with selectors.DefaultSelector() as selector:
            selector.register(self._process.stdout, selectors.EVENT_READ)
            return self._process.stdout.readline() if selector.select(seconds) else b""


_idle: "queue.LifoQueue[_Worker]" = queue.LifoQueue()
for _worker in [_Worker() for _ in range(_WORKERS)]:
    _idle.put(_worker)
    atexit.register(_worker.stop)


def compute_score(
    data_source: str, solution_str: str, ground_truth: str, extra_info: Any = None, **_: Any
) -> float:
    truth, answers = str(ground_truth).strip(), final_boxes(solution_str)
    if answers == [truth]:
        return 1.0
    if not answers or sum(map(len, answers)) > max(_MAX_CHARACTERS, 4 * len(truth)):
        return 0.0
    if len(answers) == 1 and _INTEGER.fullmatch(truth) and _INTEGER.fullmatch(answers[0]):
        return 0.0
    # Where the row's own solution ends in several boxes, the ground truth is only the last.
    solution = (extra_info or {}).get("solution")
    reference = final_boxes(solution) if isinstance(solution, str) else []
    truths = [truth, " , ".join(reference)] if reference[1:] and truth in reference else [truth]
    worker = _idle.get()
    try:
        return float(worker.compare(truths, answers))
    finally:
        _idle.put(worker)

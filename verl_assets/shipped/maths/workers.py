"""The processes that compare answers with SymPy, which start when they are first needed.

Some answers never finish evaluating, and a time limit needs a main thread, where verl does not
call rewards.
"""

import atexit
import contextlib
import json
import os
import queue
import selectors
import signal
import subprocess
import sys
from typing import Any

from verl_assets.shipped.attempt import UnscoredError
from verl_assets.shipped.packing import shipped

# The program comes through the pipe, since it is near the limit for one argument.
_LOADER = "import json, sys; exec(json.loads(sys.stdin.readline()))"
_WORKERS = 4
_PROCESSOR_SECONDS = 5.0
_STALLED_SECONDS = 20.0
_START_SECONDS = 300.0


class _Worker:
    def __init__(self) -> None:
        self._process: Any = None
        self._owner = 0

    def compare(self, truth: str, answer: str, question: str) -> bool:
        # A forked process must not share its parent's pipes.
        if self._owner != os.getpid() or self._process.poll() is not None:
            self._start()
        if verdict := self._ask([truth, answer, question, _PROCESSOR_SECONDS], _STALLED_SECONDS):
            return verdict == b"1\n"
        if self._process.returncode == -signal.SIGPROF:
            return False
        raise UnscoredError("the process that compares mathematics was stopped, or stalled")

    def stop(self) -> None:
        if self._owner == os.getpid():
            self._owner = 0
            self._process.kill()
            self._process.communicate()

    def _start(self) -> None:
        self.stop()
        self._process = subprocess.Popen(
            [sys.executable, "-c", _LOADER],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={**os.environ, "PYTHONHASHSEED": "0", "PYTHONSAFEPATH": "1"},
        )
        self._owner = os.getpid()
        if self._ask(shipped("verl_assets.shipped.maths.worker"), _START_SECONDS) != b"ready\n":
            self.stop()
            raise UnscoredError(f"math-verify does not start under {sys.executable}")

    def _ask(self, message: Any, seconds: float) -> bytes:
        """Returns the next line. Without one the process is ended, so no late line is read."""
        line = b""
        try:
            with contextlib.suppress(BrokenPipeError), selectors.DefaultSelector() as selector:
                self._process.stdin.write(json.dumps(message).encode() + b"\n")
                self._process.stdin.flush()
                selector.register(self._process.stdout, selectors.EVENT_READ)
                line = self._process.stdout.readline() if selector.select(seconds) else b""
        finally:
            if not line:
                self.stop()
        return line


_idle: "queue.LifoQueue[_Worker]" = queue.LifoQueue()
for _worker in [_Worker() for _ in range(_WORKERS)]:
    _idle.put(_worker)
    atexit.register(_worker.stop)


def compare_in_worker(truth: str, answer: str, question: str) -> bool:
    """An answer loses if it uses up its processor time. Any other failure is an UnscoredError."""
    worker = _idle.get()
    try:
        return worker.compare(truth, answer, question)
    finally:
        _idle.put(worker)

"""A clock for deadlines that a busy or paused machine does not move."""

import time
from contextlib import suppress

import psutil

TICK_SECONDS = 0.25
_HELD_UP = (
    psutil.STATUS_RUNNING,
    psutil.STATUS_STOPPED,
    psutil.STATUS_TRACING_STOP,
    psutil.STATUS_DISK_SLEEP,
)


class WorkClock:
    """The time that a process and its children spend computing, or waiting of their own accord.

    Time spent stopped, or queueing for a processor or a disk, is left out.
    """

    def __init__(self, pid: int) -> None:
        self._root, self._seconds = psutil.Process(pid), 0.0
        self._computed, self._last_tick = 0.0, time.monotonic()

    def read(self) -> float:
        """It advances only while it is read, by at most one tick of waiting each time."""
        if time.monotonic() - self._last_tick >= TICK_SECONDS:
            with suppress(psutil.Error):  # a process or thread ended meanwhile
                self._tick()
            self._last_tick = time.monotonic()
        return self._seconds

    def _tick(self) -> None:
        processes = [self._root, *self._root.children(recursive=True)]
        computed = sum(sum(process.cpu_times()[:4]) for process in processes)
        used, self._computed = max(computed - self._computed, 0), computed
        self._seconds += min(used, TICK_SECONDS)
        if not any(status in _HELD_UP for process in processes for status in _statuses(process)):
            self._seconds += max(TICK_SECONDS - used, 0)


def _statuses(process: psutil.Process) -> list[str]:
    """Of each thread on Linux, where a process's own is only that of its first thread."""
    if not psutil.LINUX:
        return [process.status()]
    return [psutil.Process(thread.id).status() for thread in process.threads()]

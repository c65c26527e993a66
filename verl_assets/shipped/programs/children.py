"""Starting confined processes and waiting for them, so that a busy machine changes no verdict.

No limit is on the time of day. A process may use so much processor time, and be asleep so long.
"""

import contextlib
import functools
import glob
import itertools
import os
import signal
import subprocess
import sys
from collections.abc import Callable
from typing import Any

from verl_assets.shipped.programs.confinement import confine, library_folders, package_folders

_TICK_SECONDS = 0.1
# A small file counts as a larger one, which limits their number to 512.
_MAX_FOLDER_BYTES, _LEAST_ENTRY_BYTES = 256 << 20, 512 << 10
_PASSED_STATUS, _UNSTARTED_STATUS = 17, 18
# A confined process cannot send these, even to itself.
_OUTSIDE_SIGNALS = (signal.SIGKILL, signal.SIGTERM, signal.SIGHUP)


class Children:
    """The confined processes of one test. They share a folder, and end together."""

    def __init__(self, folder: str, seconds: int, memory_bytes: int, required: bool) -> None:
        self._folder, self._seconds = folder, seconds
        self._confine = functools.partial(confine, folder, seconds, memory_bytes, required)
        self._running: dict[int, Any] = {}
        self._seconds_asleep = 0.0
        self._is_ended = False

    def start_python(self, source: str, stdin: Any, stdout: Any) -> "subprocess.Popen[bytes]":
        # `site` would run every package's .pth file, which can take longer than most tests.
        start = f"__import__('site').setquit(); __import__('sys').path += {package_folders()}\n"
        process = subprocess.Popen(
            [sys.executable, "-S", "-B", "-X", "utf8", "-c", start + source],
            stdin=stdin,
            stdout=stdout,
            stderr=subprocess.DEVNULL,
            cwd=self._folder,
            env=self._environment(),
            preexec_fn=self._confine,
            close_fds=False,  # Python's close by themselves, and /proc is out of reach by then
            start_new_session=True,
        )
        self._running[process.pid] = process
        return process

    def start_check(self, check: Callable[[], None]) -> int:
        """Calls a function in a confined copy of this process. It passes unless it raises."""
        if pid := os.fork():
            self._running[pid] = None
            return pid
        status = _UNSTARTED_STATUS
        try:
            environment = self._environment()
            os.environ.clear()
            os.environ.update(environment)
            os.chdir(self._folder)
            for stream in (0, 1, 2):
                os.dup2(os.open(os.devnull, os.O_RDWR), stream)
            self._confine()
            status = 1
            check()
            status = _PASSED_STATUS
        finally:
            os._exit(status)

    def succeeds(self, pid: int) -> bool:
        """Waits for a process. Raises if it ended through no fault of its own."""
        signal.signal(signal.SIGALRM, self._tick)
        signal.setitimer(signal.ITIMER_REAL, _TICK_SECONDS)
        _, status, usage = os.wait4(pid, 0)
        signal.signal(signal.SIGALRM, lambda *_: None)
        signal.setitimer(signal.ITIMER_REAL, 0)
        code, process = os.waitstatus_to_exitcode(status), self._running.pop(pid)
        with contextlib.suppress(OSError):
            os.killpg(pid, signal.SIGKILL)  # what an unconfined program has started
        is_over_limit = self._is_ended or usage.ru_utime + usage.ru_stime >= self._seconds
        if -code in _OUTSIDE_SIGNALS and not is_over_limit:
            raise ChildProcessError(f"a process was killed from outside, by signal {-code}")
        if process:
            process.returncode = code
            return code == 0 and not _is_overfull(self._folder)
        if code == _UNSTARTED_STATUS:
            raise ChildProcessError("the process for the tests could not be confined")
        return code == _PASSED_STATUS

    def _environment(self) -> dict[str, str]:
        variables = dict.fromkeys(("HOME", "TMPDIR"), self._folder)
        if "LD_LIBRARY_PATH" in os.environ:  # some builds of Python do not start without it
            variables["LD_LIBRARY_PATH"] = ":".join(library_folders())
        one_thread = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
        return {**variables, **one_thread, "PYTHONHASHSEED": "0"}

    def _tick(self, *_: Any) -> None:
        if all(map(_is_asleep, self._running)):
            self._seconds_asleep += _TICK_SECONDS
        if self._seconds_asleep >= self._seconds or _is_overfull(self._folder):
            self._is_ended = True
            for pid in self._running:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
        signal.setitimer(signal.ITIMER_REAL, _TICK_SECONDS)


def _is_overfull(folder: str) -> bool:
    total, folders = 0, [folder]
    while folders and total <= _MAX_FOLDER_BYTES:
        with contextlib.suppress(OSError), os.scandir(folders.pop()) as entries:
            for entry in itertools.islice(entries, _MAX_FOLDER_BYTES // _LEAST_ENTRY_BYTES + 1):
                total += max(entry.stat(follow_symlinks=False).st_size, _LEAST_ENTRY_BYTES)
                if entry.is_dir(follow_symlinks=False):
                    folders.append(entry.path)
    return total > _MAX_FOLDER_BYTES


def _is_asleep(pid: int) -> bool:
    """Waiting for a core or a disk, or being stopped, is not sleep. Without /proc, all time is."""
    for thread in glob.glob(f"/proc/{pid}/task/*/stat"):
        with contextlib.suppress(OSError), open(thread, "rb") as file:
            if file.read().rpartition(b") ")[2][:1] not in (b"S", b"Z"):
                return False
    return True

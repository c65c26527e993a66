"""Confining a process to Python's own files and one folder, with no network and no privileges."""

import contextlib
import ctypes
import functools
import os
import resource
import signal
import struct
import sys
import tempfile
from collections.abc import Iterator

from verl_assets.shipped.programs.system_calls import filter_system_calls

MAX_FILE_BYTES = 64 << 20
_MAX_OPEN_FILES = 256

_PR_SET_PDEATHSIG, _PR_SET_DUMPABLE, _PR_SET_NO_NEW_PRIVS = 1, 4, 38
_CAPABILITIES_VERSION, _CAP_DAC_READ_SEARCH = 0x20080522, 1 << 2

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_FOLDER, _TRUNCATE = 1, 2, 4, 8, 1 << 14
_FILE_RIGHTS = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE
# How many rights each version of Landlock knows. Later versions know at least 15.
_KNOWN_RIGHTS = {1: 13, 2: 14}
_SYSTEM_FILES = ("/etc/ld.so.cache", "/dev/urandom", "/usr/share/zoneinfo")


def confine(folder: str, seconds: int, memory_bytes: int, required: bool) -> None:
    """Confines this process for good. Unless it is `required`, as far as the machine allows."""
    _limit_resources(seconds, memory_bytes)
    if sys.platform == "linux":
        _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        _prctl(_PR_SET_NO_NEW_PRIVS, 1)
    steps = [_restrict_files(folder), _drop_privileges(), filter_system_calls()]
    if required and not all(steps):
        raise PermissionError("this machine cannot confine a process")


@contextlib.contextmanager
def scratch_folder() -> Iterator[str]:
    """Nothing that a program leaves in it can make its removal raise."""
    folder = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
    try:
        yield folder.name
    finally:
        with contextlib.suppress(RecursionError):
            folder.cleanup()


def hide_memory() -> None:
    """Keeps other processes of this user out of this one's memory, even without Landlock."""
    if sys.platform == "linux":
        _prctl(_PR_SET_DUMPABLE, 0)


def package_folders() -> list[str]:
    """Not all of `sys.path`: an editable install puts a project there, with its data."""
    return [path for path in sys.path if path.endswith(("site-packages", "dist-packages"))]


@functools.cache
def library_folders() -> list[str]:
    """Where the shared libraries are that this interpreter has loaded."""
    with contextlib.suppress(OSError), open("/proc/self/maps") as maps:
        files = {line.split(maxsplit=5)[-1].strip() for line in maps}
        return sorted({os.path.dirname(file) for file in files if ".so" in os.path.basename(file)})
    return []


def _prctl(option: int, value: int) -> None:
    ctypes.CDLL(None).prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0)))


def _limit_resources(seconds: int, memory_bytes: int) -> None:
    limits = {
        # The first sends SIGXCPU, which a program can ignore.
        resource.RLIMIT_CPU: (seconds, seconds + 2),
        resource.RLIMIT_FSIZE: (MAX_FILE_BYTES,) * 2,
        resource.RLIMIT_NOFILE: (_MAX_OPEN_FILES,) * 2,
        resource.RLIMIT_CORE: (0, 0),
    }
    if sys.platform == "linux":
        limits[resource.RLIMIT_DATA] = (memory_bytes,) * 2
        # This covers shared memory and the stack. Threads reserve far more than they use.
        limits[resource.RLIMIT_AS] = (memory_bytes + (3 << 30),) * 2
    for kind, (soft, hard) in limits.items():
        ceiling = resource.getrlimit(kind)[1]
        if ceiling != resource.RLIM_INFINITY:
            soft, hard = min(soft, ceiling), min(hard, ceiling)
        resource.setrlimit(kind, (soft, hard))


def _drop_privileges() -> bool:
    """Root could raise its own limits. It keeps only the right to read another user's Python."""
    if sys.platform != "linux":
        return False
    libc, held = ctypes.CDLL(None), (ctypes.c_uint32 * 6)()
    header = (ctypes.c_uint32 * 2)(_CAPABILITIES_VERSION, 0)
    libc.capget(header, held)
    kept = held[0] & _CAP_DAC_READ_SEARCH
    return bool(libc.capset(header, (ctypes.c_uint32 * 6)(kept, kept)) == 0)


def _restrict_files(folder: str) -> bool:
    """Applies Landlock. Returns False where the kernel does not offer it."""
    version = _landlock(_CREATE_RULESET, 0, 0, 1) if sys.platform == "linux" else 0
    if version < 1:
        return False
    known = (1 << _KNOWN_RIGHTS.get(version, 15)) - 1
    ruleset = _landlock(_CREATE_RULESET, struct.pack("Q", known), 8, 0)
    if ruleset < 0:
        return False
    rights = {
        **dict.fromkeys(_SYSTEM_FILES, _READ_FILE | _READ_FOLDER),
        **dict.fromkeys(_python_files(), _READ_FILE | _READ_FOLDER | _EXECUTE),
        os.devnull: _FILE_RIGHTS,
        folder: known & ~_EXECUTE,
    }
    for path in filter(os.path.exists, rights):
        allowed = rights[path] & known & (known if os.path.isdir(path) else _FILE_RIGHTS)
        handle = os.open(path, os.O_PATH)
        _landlock(_ADD_RULE, ruleset, 1, struct.pack("=Qi", allowed, handle), 0)
        os.close(handle)
    is_restricted = _landlock(_RESTRICT_SELF, ruleset, 0) == 0
    os.close(ruleset)
    return is_restricted


def _landlock(*arguments: int | bytes) -> int:
    words = [ctypes.c_long(each) if isinstance(each, int) else each for each in arguments]
    return int(ctypes.CDLL(None).syscall(*words))


def _python_files() -> list[str]:
    return [
        sys.executable,
        os.path.join(os.path.dirname(os.path.dirname(sys.executable)), "pyvenv.cfg"),
        os.path.join(sys.base_prefix, sys.platlibdir),
        os.path.dirname(os.__file__),
        *package_folders(),
        *library_folders(),
    ]

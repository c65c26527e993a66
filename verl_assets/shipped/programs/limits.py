"""What a reply's program may not do. These guard against accidents, and are no sandbox."""

import ctypes
import platform
import resource
import struct
import sys

_MAX_FILE_BYTES = 16 << 20
# Each machine's code in a filter, its `clone`, and the calls that start, signal or trace a process.
_CALLS = {
    "x86_64": (0xC000003E, 56, (57, 58, 62, 101, 129, 200, 234, 297, 311, 424, 435)),
    "aarch64": (0xC00000B7, 220, (117, 129, 130, 131, 138, 240, 271, 424, 435)),
}
_LOAD, _IF_EQUAL, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x45, 0x06
_ALLOW, _NOT_IMPLEMENTED, _CLONE_THREAD, _X32 = 0x7FFF0000, 0x50026, 0x10000, 0x40000000
_DEATH_SIGNAL, _SECCOMP, _NO_NEW_PRIVILEGES = 1, 22, 38


def confine(seconds: int, memory_bytes: int) -> None:
    limits = {
        resource.RLIMIT_CPU: seconds,
        resource.RLIMIT_FSIZE: _MAX_FILE_BYTES,
        resource.RLIMIT_CORE: 0,
        resource.RLIMIT_DATA: memory_bytes,
    }
    if not _forbid_processes():
        limits[resource.RLIMIT_NPROC] = 0  # which also forbids threads, and does not bind root
    for kind, limit in limits.items():
        hard = resource.getrlimit(kind)[1]
        resource.setrlimit(kind, (limit if hard < 0 else min(limit, hard),) * 2)


def _forbid_processes() -> bool:
    """With a seccomp filter, so that nothing can be left running. Threads still work."""
    if sys.platform != "linux" or platform.machine() not in _CALLS:
        return False
    machine, clone, forbidden = _CALLS[platform.machine()]
    refuse = (_RETURN, 0, 0, _NOT_IMPLEMENTED)
    steps = [(_LOAD, 0, 0, 4), (_IF_EQUAL, 1, 0, machine), refuse, (_LOAD, 0, 0, 0)]
    steps += [(_IF_ANY_BIT, 0, 1, _X32), refuse]
    steps += [step for call in forbidden for step in ((_IF_EQUAL, 0, 1, call), refuse)]
    steps += [(_IF_EQUAL, 0, 3, clone), (_LOAD, 0, 0, 16), (_IF_ANY_BIT, 1, 0, _CLONE_THREAD)]
    steps += [refuse, (_RETURN, 0, 0, _ALLOW)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    prctl, word = ctypes.CDLL(None).prctl, ctypes.c_ulong
    prctl(_DEATH_SIGNAL, word(9), word(0), word(0), word(0))
    prctl(_NO_NEW_PRIVILEGES, word(1), word(0), word(0), word(0))
    program = struct.pack("HP", len(steps), ctypes.addressof(code))
    return bool(prctl(_SECCOMP, word(2), program, word(0), word(0)) == 0)

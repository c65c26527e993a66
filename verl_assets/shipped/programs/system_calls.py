"""A seccomp filter that allows only the system calls which a computation needs.

It denies what Landlock leaves open: sockets of every kind, new processes, signals to others, and
changes to a file's mode, owner or times. Threads work.
"""

import ctypes
import errno
import platform
import struct
import sys

# Each allowed call, with its number on x86_64 and on aarch64.
_ALLOWED_CALLS = """
    read:0:63 write:1:64 readv:19:65 writev:20:66 pread64:17:67 pwrite64:18:68 lseek:8:62 close:3:57
    dup:32:23 dup2:33:- dup3:292:24 pipe:22:- pipe2:293:59 fsync:74:82 fdatasync:75:83
    ftruncate:77:46 sendfile:40:71 stat:4:- fstat:5:80 lstat:6:- newfstatat:262:79 statx:332:291
    access:21:- faccessat:269:48 faccessat2:439:439 readlink:89:- readlinkat:267:78
    getdents64:217:61 getcwd:79:17 chdir:80:49 fchdir:81:50 umask:95:166 mkdir:83:- mkdirat:258:34
    rmdir:84:- unlink:87:- unlinkat:263:35 rename:82:- renameat:264:38 renameat2:316:276 brk:12:214
    mmap:9:222 munmap:11:215 mremap:25:216 mprotect:10:226 msync:26:227 mbind:237:235 futex:202:98
    poll:7:- ppoll:271:73 select:23:- pselect6:270:72 epoll_create1:291:20 epoll_ctl:233:21
    epoll_wait:232:- epoll_pwait:281:22 eventfd2:290:19 sendto:44:206 recvfrom:45:207
    getsockname:51:204 nanosleep:35:101 clock_nanosleep:230:115 pause:34:- sched_yield:24:124
    restart_syscall:219:128 rt_sigaction:13:134 rt_sigprocmask:14:135 rt_sigreturn:15:139
    sigaltstack:131:132 alarm:37:- setitimer:38:103 getitimer:36:102 clock_gettime:228:113
    clock_getres:229:114 gettimeofday:96:169 time:201:- times:100:153 getrusage:98:165
    getrlimit:97:163 getpid:39:172 getppid:110:173 gettid:186:178 getuid:102:174 geteuid:107:175
    getgid:104:176 getegid:108:177 uname:63:160 sysinfo:99:179 getrandom:318:278
    sched_getaffinity:204:123 getcpu:309:168 arch_prctl:158:- set_tid_address:218:96
    set_robust_list:273:99 rseq:334:293 execve:59:221 exit:60:93 exit_group:231:94 open:2:-
    openat:257:56 clone:56:220 fcntl:72:25 ioctl:16:29 socketpair:53:199 prlimit64:302:261
    madvise:28:233
"""
# Each machine's column in that table, and its AUDIT_ARCH code.
_MACHINES = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}

_ALL_BITS, _CLONE_THREAD, _O_TRUNC = 0xFFFFFFFF, 0x10000, 0x200
# Landlock before Linux 6.2 lets a file that is opened only for reading be truncated.
_OPEN_MODES = (_O_TRUNC | 3, (0, 1, 2, _O_TRUNC | 1, _O_TRUNC | 2))
# Conditions on some calls: an argument's position, a mask, and the values allowed under it.
_CONDITIONS: dict[str, list[tuple[int, int, tuple[int, ...]]]] = {
    "open": [(1, *_OPEN_MODES)],
    "openat": [(2, *_OPEN_MODES)],
    "clone": [(0, _CLONE_THREAD, (_CLONE_THREAD,))],
    # Duplicates and flags. F_SETOWN would send signals.
    "fcntl": [(1, _ALL_BITS, (0, 1, 2, 3, 4, 1030))],
    # TCGETS, TIOCGWINSZ, FIONREAD, FIONBIO, FIONCLEX and FIOCLEX.
    "ioctl": [(1, _ALL_BITS, (0x5401, 0x5413, 0x541B, 0x5421, 0x5450, 0x5451))],
    # asyncio needs a pair of streams. A datagram socket could send to any address.
    "socketpair": [(1, 0xF, (1,))],
    # Its own limits, except those on processor time, by which it could fake a kill from outside.
    "prlimit64": [(0, _ALL_BITS, (0,)), (1, _ALL_BITS, tuple(range(1, 11)))],
}

_LOAD, _AND, _IF_EQUAL, _RETURN = 0x20, 0x54, 0x15, 0x06
_NUMBER_AT, _MACHINE_AT, _ARGUMENTS_AT = 0, 4, 16
_ALLOW = (_RETURN, 0, 0, 0x7FFF0000)
# On ENOSYS the C library falls back from a newer call to an older one.
_DENY = (_RETURN, 0, 0, 0x50000 | errno.ENOSYS)
_PR_SET_SECCOMP, _SECCOMP_MODE_FILTER = 22, 2

_Instruction = tuple[int, int, int, int]


def filter_system_calls() -> bool:
    """Filters this process's calls from now on. Returns False where that is not possible."""
    if sys.platform != "linux" or platform.machine() not in _MACHINES or sys.maxsize < 2**32:
        return False
    code = b"".join(struct.pack("HBBI", *each) for each in _filter(platform.machine()))
    buffer = ctypes.create_string_buffer(code)
    program = struct.pack("HP", len(code) // 8, ctypes.addressof(buffer))
    mode = ctypes.c_ulong(_SECCOMP_MODE_FILTER)
    return bool(ctypes.CDLL(None).prctl(_PR_SET_SECCOMP, mode, program) == 0)


def _filter(machine: str) -> list[_Instruction]:
    column, code = _MACHINES[machine]
    steps = [(_LOAD, 0, 0, _MACHINE_AT), (_IF_EQUAL, 1, 0, code), _DENY, (_LOAD, 0, 0, _NUMBER_AT)]
    for name, *numbers in (entry.split(":") for entry in _ALLOWED_CALLS.split()):
        if numbers[column] != "-":
            checks = [step for each in _CONDITIONS.get(name, ()) for step in _check(*each)]
            steps += [(_IF_EQUAL, 0, len(checks) + 1, int(numbers[column])), *checks, _ALLOW]
    return [*steps, _DENY]


def _check(argument: int, mask: int, values: tuple[int, ...]) -> list[_Instruction]:
    """Instructions that deny the call unless the argument has one of the values."""
    jumps = [(_IF_EQUAL, len(values) - at, 0, value) for at, value in enumerate(values)]
    return [(_LOAD, 0, 0, _ARGUMENTS_AT + 8 * argument), (_AND, 0, 0, mask), *jumps, _DENY]

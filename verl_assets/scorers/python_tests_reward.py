"""Reward 1.0 for a reply whose Python passes all of its row's tests, else 0.0.

With `sandbox_fusion_url` it runs in that service. Without, it runs on this machine, where it can
read and write whatever the trainer can, and use the network.
"""

import ast
import contextlib
import json
import os
import re
import secrets
import signal
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from typing import Any

from verl_assets.shipped.packing import shipped

_JUDGE = shipped("verl_assets.shipped.programs.judge")
_CPU_SECONDS = 10
_DEADLINE = 30
_MAX_CHARACTERS = 200_000
_TRIES = 3
_BLOCK = re.compile(r"^[ \t]*```([^\n`]*)\n(.*?)```", re.DOTALL | re.MULTILINE)
_DEFINES = re.compile(r"^(?:async def|def|class) ", re.MULTILINE)
# More at once than there are cores would make right programs miss the deadline.
_CORES = threading.Semaphore(os.cpu_count() or 1)


def _code(reply: str) -> str:
    """The last block that defines something, since an example of use often follows it."""
    reply = re.sub(r"(?<=[^\s`])[ \t]*(```py)", r"\n\1", reply.rpartition("</think>")[2])
    blocks = [
        code for kind, code in _BLOCK.findall(reply) if kind.strip().lower()[:2] in ("", "py")
    ]
    return str(([code for code in blocks if _DEFINES.search(code)] or blocks or [reply])[-1])


def _sources(code: str, setup: str) -> list[str]:
    """A reply may be only the body of the function that `setup` begins."""
    try:
        ast.parse(code)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return [f"{setup.rstrip()}\n{code}"]
    return [code]


def _run_here(program: str) -> str:
    with _CORES, tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        process = subprocess.Popen(
            [sys.executable, "-I", "-"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            cwd=folder,
            env={},
            start_new_session=True,
        )
        try:
            return process.communicate(program.encode(), _DEADLINE + 2)[0].decode(errors="replace")
        except subprocess.TimeoutExpired:
            return ""
        finally:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def _run_in_sandbox(program: str, url: str, megabytes: int) -> str:
    """A service that fails raises, since a score of 0 would teach that a right reply is wrong."""
    job = {"code": program, "language": "python", "run_timeout": _DEADLINE}
    body = json.dumps({**job, "memory_limit_MB": 2 * megabytes}).encode()
    request = urllib.request.Request(url, body, {"Content-Type": "application/json"})
    for attempt in range(_TRIES):
        time.sleep(attempt)
        try:
            with urllib.request.urlopen(request, timeout=2 * _DEADLINE) as response:
                answer = json.load(response)
        except (OSError, ValueError) as error:
            cause = type(error).__name__
            continue
        if result := answer.get("run_result"):
            return str(result.get("stdout") or "")
        cause = answer.get("status")
    raise RuntimeError(f"the sandbox failed {_TRIES} times: {cause}")


def compute_score(
    data_source: str,
    solution_str: str,
    ground_truth: str,
    extra_info: Any = None,
    sandbox_fusion_url: str | None = None,
    memory_limit_mb: int | None = None,
    **_: Any,
) -> float:
    code, truth = _code(solution_str[-_MAX_CHARACTERS:]), json.loads(ground_truth)
    if not code.strip():
        return 0.0
    megabytes, setup = memory_limit_mb or 1024, truth.get("setup", "")
    job = {
        "code": _sources(code, setup),
        "setup": setup,
        "tests": truth["tests"],
        "entry_point": truth.get("entry_point", ""),
        "seconds": _CPU_SECONDS,
        "deadline": _DEADLINE,
        "memory_bytes": megabytes << 20,
        "password": secrets.token_hex(16),
    }
    program = f"{_JUDGE}\njudge({job!a})\n"
    if sandbox_fusion_url:
        return float(job["password"] in _run_in_sandbox(program, sandbox_fusion_url, megabytes))
    return float(job["password"] in _run_here(program))

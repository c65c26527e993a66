"""Imports verl once, then runs each request in a forked child.

A reward or a tool may hang, exit or change its folder, and verl keeps tools in global registries.
None of that outlives the child.
"""

import json
import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from .record import Logbook, cause

KNOWN_RELEASE = "0.9."

Runner = Callable[[dict[str, Any], Logbook], None]


def _runners() -> tuple[str, dict[str, Runner]]:
    import verl

    if not verl.__version__.startswith(KNOWN_RELEASE):
        raise ImportError(f"it has verl {verl.__version__}, and only {KNOWN_RELEASE}x is known")
    from . import rl, supervised

    rl.require_known_insides()
    return verl.__version__, {"rl": rl.run, "sft": supervised.run, "preference": supervised.pairs}


def _run(runner: Runner, request: dict[str, Any]) -> None:
    os.setpgid(0, 0)
    os.chdir(request["cwd"])
    os.environ.update(request["environment"])
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    record = Logbook(request["record"])
    try:
        runner(request, record)
    except BaseException as error:
        record.seen["error"] = cause(error)
    record.save({"finished": True})


def main() -> None:
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    try:
        version, runners = _runners()
    except Exception as error:
        print(json.dumps({"unavailable": str(error) or repr(error)}), file=answers, flush=True)
        return
    print(json.dumps({"verl": version}), file=answers, flush=True)
    # So that the child's group is ended below when the rehearsal is stopped.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    for line in sys.stdin:
        request = json.loads(line)
        if (child := os.fork()) == 0:
            try:
                answers.close()
                signal.signal(signal.SIGTERM, signal.SIG_DFL)
                _run(runners[request["kind"]], request)
            finally:
                os._exit(0)  # a hung reward thread must not hold the exit
        try:
            status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(child, signal.SIGKILL)
        print(json.dumps({"status": status}), file=answers, flush=True)

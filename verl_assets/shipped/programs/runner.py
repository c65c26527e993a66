"""Handing a reply's program to the judge: in Sandbox Fusion if there is one, or else here."""

import http.client
import json
import os
import secrets
import subprocess
import sys
import threading
import types
import urllib.request
from collections.abc import Mapping
from typing import Any

from verl_assets.shipped.attempt import UnscoredError
from verl_assets.shipped.packing import shipped
from verl_assets.shipped.programs.confinement import package_folders, scratch_folder

# A program is started for each test on standard input, and once for all calls or Python tests.
_SECONDS = {"stdin": 10, "calls": 30, "tests": 10}
# verl's own defaults.
_MEGABYTES, _MAX_CONCURRENT = 1024, 64
# A mix loads this module once for each of its parts, and they must all keep to one limit.
_SHARED = sys.modules.setdefault("_program_slots", types.ModuleType("_program_slots"))
_SLOTS: dict[tuple[str, int], threading.Semaphore] = vars(_SHARED).setdefault("slots", {})


class UnconfinedError(RuntimeError):
    """A program was not run, since this machine cannot confine it."""


def run_judge(job: dict[str, Any], settings: Mapping[str, Any], *, unconfined: bool) -> Any:
    """The judge's verdict on a job. `settings` are the trainer's `reward_kwargs`."""
    url = settings.get("sandbox_fusion_url") or ""
    megabytes = int(settings.get("memory_limit_mb") or _MEGABYTES)
    seconds, password = _SECONDS[job["kind"]], secrets.token_hex(16)
    request = {
        **job,
        "driver": _driver(job["kind"]),
        "seconds": seconds,
        "memory_bytes": megabytes << 20,
        "must_confine": not (url or unconfined or settings.get("unconfined")),
        "password": password,
    }
    # Only a machine that has stalled takes this long, and then there is no verdict.
    patience = 4 * seconds * (2 + (len(job["inputs"]) if job["kind"] == "stdin" else 1))
    limit = int(settings.get("max_concurrent") or _MAX_CONCURRENT)
    at_once = limit if url else min(limit, os.cpu_count() or 1)
    with _SLOTS.setdefault((url, limit), threading.Semaphore(at_once)):
        if url:
            output, errors = _run_in_sandbox(json.dumps(request), patience, url, megabytes)
        else:
            output, errors = _run_here(json.dumps(request), patience)
    try:
        verdict = json.loads(output.partition(password)[2])
    except ValueError:
        cause = errors.strip().rpartition("\n")[2][:300] or "it gave no verdict"
        raise UnscoredError(f"the {'sandbox' if url else 'code runner'} failed: {cause}") from None
    if verdict is None:
        raise UnconfinedError(
            "a model's code cannot be confined on this machine, which needs Linux 5.13 or later "
            "with Landlock, on x86_64 or aarch64. Give the trainer `reward.sandbox_fusion.url`, "
            "or set `reward.unconfined: true` in the recipe to run it with your own rights"
        )
    return verdict


def _judge() -> str:
    return shipped("verl_assets.shipped.programs.judge")


def _driver(kind: str) -> str:
    if kind == "calls":
        return shipped("verl_assets.shipped.programs.caller")
    return shipped("verl_assets.shipped.programs.candidate") if kind == "tests" else ""


def _run_here(request: str, patience: int) -> tuple[str, str]:
    variables = {name: os.environ[name] for name in ("LD_LIBRARY_PATH",) if name in os.environ}
    try:
        with scratch_folder() as folder:
            ran = subprocess.run(
                [sys.executable, "-I", "-S", "-c", _judge(), *package_folders()],
                input=request,
                capture_output=True,
                text=True,
                timeout=patience,
                env={**variables, "TMPDIR": folder},
            )
    except subprocess.TimeoutExpired:
        return "", f"it gave no verdict in {patience} s"
    except OSError as error:
        return "", str(error)
    return ran.stdout, ran.stderr


def _run_in_sandbox(request: str, patience: int, url: str, megabytes: int) -> tuple[str, str]:
    """No message holds the address, which may hold a key."""
    body = {
        "language": "python",
        "code": _judge(),
        "stdin": request,
        "run_timeout": patience,
        # The judge limits the program. This leaves room for the judge and the tests.
        "memory_limit_MB": 2 * megabytes + 4096,
    }
    try:
        headers = {"Content-Type": "application/json"}
        post = urllib.request.Request(url, json.dumps(body).encode(), headers)
        with urllib.request.urlopen(post, timeout=patience + 30) as response:
            answer = json.load(response)
        result = answer.get("run_result") or {}
        status = f"its status is {result.get('status') or answer.get('status')}"
        return str(result.get("stdout") or ""), str(result.get("stderr") or status)
    except OSError as error:
        return "", f"{type(error).__name__}: {error}"
    except (ValueError, AttributeError, http.client.HTTPException) as error:
        return "", f"its address or its answer cannot be read ({type(error).__name__})"

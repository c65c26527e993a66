"""The child process that runs a reward function. It needs only the standard library.

Each line on its input is a request: a file of cases, how many to score at once, and whether the
function may use the network. Each line on its output is one case's answer, or is empty to say
that a slow case is still under way. When its input closes, it ends.
"""

import asyncio
import importlib.util
import inspect
import json
import math
import os
import signal
import socket
import sys
import threading
import time
import types
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TextIO

_ARGUMENTS = ("data_source", "solution_str", "ground_truth", "extra_info")
_QUIET_SECONDS = 0.05
_ORPHAN_TIMEOUTS = 20


class _ResultError(Exception):
    pass


class _Server:
    def __init__(self, function: Any, seconds: float, answers: TextIO) -> None:
        self._function, self._seconds, self._answers = function, seconds, answers
        self._writing, self._heard, self._is_offline = threading.Lock(), 0.0, False
        self._loop = None
        if inspect.iscoroutinefunction(function):  # verl awaits all calls on one loop
            self._loop = asyncio.new_event_loop()
            threading.Thread(target=self._loop.run_forever, daemon=True).start()

    def serve(self, path: str, threads: int, is_offline: bool) -> None:
        self._is_offline, self._heard = is_offline, time.monotonic()
        with open(path, "rb") as cases, ThreadPoolExecutor(threads) as pool:
            run = pool.map if threads > 1 else map
            list(run(self._answer, enumerate(cases)))

    def watch(self, event: str, arguments: tuple[Any, ...]) -> None:
        """Ends the process before a function that must stay offline makes its first request."""
        if self._is_offline and event.startswith("socket."):
            connects = event == "socket.connect" and arguments[0].family != socket.AF_UNIX
            if connects or event == "socket.getaddrinfo":
                self._say(json.dumps({"connects": True}))
                os.killpg(0, signal.SIGKILL)

    def _say(self, line: str) -> None:
        # The timer ends an orphan that is stuck in C code, where no Python thread can run.
        signal.setitimer(signal.ITIMER_PROF, _ORPHAN_TIMEOUTS * max(self._seconds, 10))
        with self._writing:
            print(line, file=self._answers, flush=True)
        self._heard = time.monotonic()

    def _answer(self, numbered: tuple[int, bytes]) -> None:
        try:
            answer = self._scores(json.loads(numbered[1]))
        except BaseException as error:
            answer = _failure(error)
        self._say(json.dumps({"case": numbered[0], **answer}))

    def _scores(self, case: dict[str, Any]) -> dict[str, Any]:
        # verl adds these two entries. A prompt and its reply are two turns.
        info = {"num_turns": 2, "rollout_reward_scores": {}, **(case.pop("extra_info", 0) or {})}
        results = []
        for reply in case.pop("replies"):
            if time.monotonic() - self._heard > _QUIET_SECONDS:
                self._say("")
            result = self._function(solution_str=reply, extra_info=dict(info), **case)
            if self._loop:
                result = asyncio.run_coroutine_threadsafe(result, self._loop).result()
            results.append(_checked(result))
        return {
            "scores": [float(result["score"]) for result in results],
            "accs": [float(r["acc"]) if _is_number(r.get("acc")) else None for r in results],
            "is_uneven": len(set(map(frozenset, results))) > 1,
        }


def _is_number(value: Any) -> bool:
    return hasattr(value, "__float__") and not getattr(value, "ndim", 0)


def _checked(result: Any) -> dict[str, Any]:
    """The result as a dict, if verl's trainer and its validation can both use it."""
    entries = result if isinstance(result, dict) else {"score": result}
    if not _is_number(entries.get("score")) or not math.isfinite(entries["score"]):
        raise _ResultError(f"the reward is {result!r:.200}, not a number or a dict with a `score`")
    for key, value in entries.items():
        if not (value is None or isinstance(value, str) or _is_number(value)):
            raise _ResultError(f"`{key}` is a {type(value).__name__}, which verl cannot average")
    return entries


def _failure(error: BaseException) -> dict[str, Any]:
    """Exceptions of the shipped code are known by name, since reward.py has its own copies."""
    names = {kind.__name__ for kind in type(error).__mro__}
    if "UnscoredError" in names or isinstance(error, (ConnectionError, BlockingIOError)):
        return {"unscored": str(error)[:500] or repr(error)}
    if "UnconfinedError" in names:
        return {"cannot_run": str(error)}
    if isinstance(error, _ResultError):
        return {"reason": "reward_result", "detail": str(error)}
    if isinstance(error, SystemExit):
        return {"reason": "reward_exited", "detail": "the reward function exited"}
    if "SignatureError" in names:
        return {"reason": "reward_signature", "detail": str(error)}
    detail = f"the reward function raised {error!r}"[:500]
    if isinstance(error, FileNotFoundError) and isinstance(error.filename, str):
        detail = (
            f"the reward function opens {os.path.basename(error.filename)}, which the trainer will "
            "not have. List it in `reward.files`, and open it as `Path(__file__).parent / NAME`"
        )
    return {"reason": "reward_raised", "detail": detail, "missing": _missing(error)}


def _missing(error: BaseException) -> Any:
    return error.name if isinstance(error, ModuleNotFoundError) else None


def _defer(name: str) -> Any:
    """Registers a package, and runs its `__init__` only once a name of it is asked for."""
    spec: Any = importlib.util.find_spec(name)
    package: Any = importlib.util.module_from_spec(spec)

    def load(attribute: str) -> Any:
        if attribute.startswith("_"):
            raise AttributeError(attribute)
        del package.__getattr__
        spec.loader.exec_module(package)
        return getattr(package, attribute)

    package.__getattr__ = load
    sys.modules[name] = package
    return package


def _spare_verls_imports(only_scorers: bool) -> None:
    """verl's scorers need none of the 20 s of imports that the packages around them make."""
    package = _defer("verl")
    package.utils = _defer("verl.utils")
    if only_scorers:
        # prime_math's time limit shares a module with a helper whose metrics import torch.
        metric: Any = types.ModuleType("verl.utils.metric")
        metric.Metric = type("Metric", (), {})
        sys.modules[metric.__name__] = metric


def _load(path: str, is_verls: bool) -> Any:
    """As verl does it: by its path, and under a name that cannot be imported."""
    with open(path, "rb") as source:
        if b"verl.utils.reward_score" in source.read() and importlib.util.find_spec("verl"):
            _spare_verls_imports(is_verls)
    spec: Any = importlib.util.spec_from_file_location("custom_module_0", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _signature_fault(function: Any) -> str:
    """Why verl, which calls by keyword, could not call a function."""
    try:
        inspect.signature(function).bind(**dict.fromkeys(_ARGUMENTS))
    except TypeError as error:
        return str(error)
    return ""


def main() -> None:
    path, name, seconds, is_verls, is_watched = json.loads(sys.argv[1])
    # The function may print or read. Keep it away from the pipes.
    requests, answers = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w")
    for stream in (0, 1):
        os.dup2(os.open(os.devnull, os.O_RDWR), stream)
    try:
        function = getattr(_load(path, is_verls), name)
        loaded = {"signature": _signature_fault(function)}
    except BaseException as error:
        failure = {"failed": repr(error), "missing": _missing(error)}
        print(json.dumps(failure), file=answers, flush=True)
        return
    print(json.dumps(loaded), file=answers, flush=True)
    server = _Server(function, seconds, answers)
    if is_watched:
        sys.addaudithook(server.watch)
    for line in requests:
        # verl calls a reward outside the main thread too, where signal handlers cannot be set.
        threading.Thread(target=server.serve, args=json.loads(line), daemon=True).start()
    os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    main()

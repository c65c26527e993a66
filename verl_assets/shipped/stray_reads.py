"""A program that loads a version's code, and says which files it wants that the version lacks.

It reads its task as JSON from its input, and prints one line of JSON. The code is kept from the
network and from writing outside the scratch folder, so that the trial costs and changes nothing.
"""

import glob
import importlib.util
import json
import os
import runpy
import signal
import sys
from collections.abc import Callable
from typing import Any

from verl_assets.shipped.embedded import load_module

_SYSTEM = (
    *("/bin", "/dev", "/etc", "/lib", "/lib64", "/proc", "/sys", "/System"),
    *(f"{root}/{name}" for root in ("/usr", "/usr/local") for name in ("bin", "lib", "share")),
)
_CACHE_VARIABLES = ("HF_HOME", "HF_HUB_CACHE", "XDG_CACHE_HOME", "NLTK_DATA", "SSL_CERT_FILE")
_WRITES = os.O_WRONLY | os.O_RDWR


class _Watch:
    """An audit hook that notes each file which is read outside the places that a trainer has."""

    def __init__(self, task: dict[str, Any]) -> None:
        self.outside: list[str] = []
        self._search_path = list(sys.path)
        specs = map(importlib.util.find_spec, task["libraries"])
        usual = [sys.prefix, sys.base_prefix, *sys.path, *_SYSTEM]
        usual += [path for spec in specs if spec for path in spec.submodule_search_locations or ()]
        usual += [*glob.glob(os.path.expanduser("~/.*")), os.path.expanduser("~/nltk_data")]
        # The user's project may itself be on the search path, and will not be on the trainer's.
        places = [p for p in usual if not any(_is_under(f, [p]) for f in task["users_folders"])]
        places += [task["folder"], os.getcwd()]
        places += [os.environ.get(name, "") for name in (*_CACHE_VARIABLES, *task["variables"])]
        self._allowed = [
            form(p) for p in places if p for form in (os.path.abspath, os.path.realpath)
        ]
        self._writable = [os.getcwd(), os.environ["TMPDIR"], "/dev"]

    def __call__(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event in ("socket.connect", "socket.getaddrinfo"):
            raise ConnectionRefusedError("this trial has no network")
        if event not in ("open", "sqlite3.connect") or isinstance(arguments[0], int):
            return
        path = os.path.abspath(os.fsdecode(arguments[0]).removeprefix("file:").partition("?")[0])
        if event == "open" and arguments[2] & _WRITES:
            if not _is_under(path, self._writable):
                raise PermissionError("this trial writes nothing")
        elif os.path.isfile(path) and not _is_under(path, self._allowed):
            added = [os.path.abspath(each) for each in sys.path if each not in self._search_path]
            # A library that is installed as editable has its modules anywhere.
            if not path.endswith((".py", ".pyc")) or _is_under(path, added):
                self.outside.append(path)


def _is_under(path: str, places: list[str]) -> bool:
    return any(f"{path}/".startswith(f"{place}/") for place in places)


def main() -> None:
    task, answer = json.load(sys.stdin), os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    watch, missing, failures = _Watch(task), list[str](), list[str]()

    def attempt(step: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        try:
            return step(*arguments, **keywords)
        except FileNotFoundError as error:
            missing.extend(filter(None, [error.filename and os.fsdecode(error.filename)]))
        except BaseException as error:
            failures.append(repr(error))

    sys.addaudithook(watch)
    for tool in task["tools"]:
        attempt(load_module, *tool)
    reward = task["reward"] and attempt(runpy.run_path, task["reward"])
    unloaded = list(failures)
    for call in task["calls"] if reward else ():
        attempt(reward["compute_score_blocking"], **call, retries=0)
    with answer:
        json.dump({"outside": watch.outside, "missing": missing, "unloaded": unloaded}, answer)
    # It leads a group of its own, in which the code may have left threads or processes.
    os.killpg(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    main()

"""The process that holds a reply's program. It never sees the tests, and only answers calls."""

import json
import os
import sys
import types
from typing import Any

from verl_assets.shipped.programs.wire import decode, encode

_OBJECTS: list[Any] = []


def _refer(value: Any) -> int:
    _OBJECTS.append(value)
    return len(_OBJECTS) - 1


def _load(*sources: str) -> Any:
    module = sys.modules["solution"] = types.ModuleType("solution")
    for source in sources:
        exec(compile(source, "solution.py", "exec"), vars(module))
    return module


_ACTIONS: dict[str, Any] = {
    "load": _load,
    "call": lambda function, arguments, keywords: function(*arguments, **keywords),
    "items": list,
    "getitem": lambda value, key: value[key],
    **{action.__name__: action for action in (getattr, setattr, bool, len)},
}


def _serve() -> None:
    requests, answers = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w")
    for stream in (0, 1):
        os.dup2(os.open(os.devnull, os.O_RDWR), stream)
    for line in requests:
        action, *given = decode(json.loads(line), _OBJECTS.__getitem__)
        try:
            # A function may change its arguments, and a test may look for that.
            answer = [None, _ACTIONS[action](*given), given[1] if action == "call" else ()]
        except Exception as error:
            answer = [[kind.__name__ for kind in type(error).__mro__], None, ()]
        print(json.dumps(encode(answer, _refer)), file=answers, flush=True)


if __name__ == "__main__":
    _serve()
    os._exit(0)  # without waiting for the program's threads

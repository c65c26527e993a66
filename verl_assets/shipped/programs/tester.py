"""The process that holds tests written in Python. It calls the program, which runs in another.

Only plain data comes back, so the program cannot change how it is compared, or end the tests.
"""

import ast
import builtins
import contextlib
import importlib
import json
import sys
from typing import Any

from verl_assets.shipped.programs.suites import (
    MODULES,
    collected,
    dotted_names,
    passes,
    runnable,
    stubs,
    unimported_modules,
)
from verl_assets.shipped.programs.wire import decode, encode

_MAX_ANSWER_BYTES = 32 << 20


class _Broken(BaseException):
    """The program has gone, or talks nonsense. No test may take that for an expected error."""


class _Program:
    """The tests' end of the pipes to the `candidate` process."""

    def __init__(self, process: Any) -> None:
        self.was_called = False
        self.process = process

    def ask(self, action: str, *given: Any) -> Any:
        self.was_called |= action == "call"
        try:
            request = encode([action, *given], lambda remote: vars(remote)["_number"])
            self.process.stdin.write(json.dumps(request).encode() + b"\n")
            self.process.stdin.flush()
            answer = json.loads(self.process.stdout.readline(_MAX_ANSWER_BYTES))
            raised, result, after = decode(answer, lambda number: _Remote(self, number))
            for old, new in zip(given[1], after, strict=True) if after else ():
                if isinstance(old, (list, dict, set)) and type(old) is type(new):
                    old.clear()
                    old.extend(new) if isinstance(old, list) else old.update(new)
        except Exception:
            raise _Broken from None
        for kind in (getattr(builtins, str(name), None) for name in raised or ()):
            if isinstance(kind, type) and issubclass(kind, Exception):
                raise kind.__new__(kind)
        return result


class _Remote:
    """One of the program's objects. It equals nothing but itself."""

    def __init__(self, program: _Program, number: int) -> None:
        vars(self).update(_ask=program.ask, _number=number)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self._ask("call", self, arguments, keywords)

    def __getattr__(self, name: str) -> Any:
        return self._ask("getattr", self, name)

    def __setattr__(self, name: str, value: Any) -> None:
        self._ask("setattr", self, name, value)

    def __getitem__(self, key: Any) -> Any:
        return self._ask("getitem", self, key)

    def __iter__(self) -> Any:
        return iter(self._ask("items", self))

    def __len__(self) -> int:
        return int(self._ask("len", self))

    def __bool__(self) -> bool:
        return bool(self._ask("bool", self))


def _names(
    tests: ast.Module, scope: dict[str, Any], module: Any, declared: set[str]
) -> dict[str, Any]:
    """What the tests take from the program. Python's own names stay Python's, unless the tests
    call nothing else, so that the function under test must be named like one."""
    nodes = list(ast.walk(tests))
    names = [node for node in nodes if isinstance(node, ast.Name)]
    bound = {name.id for name in names if not isinstance(name.ctx, ast.Load)}
    bound |= {node.name for node in nodes if isinstance(node, (ast.FunctionDef, ast.ClassDef))}
    free = {name.id for name in names} - bound - scope.keys()
    free -= dotted_names(tests) & MODULES.keys()
    found = {}
    wanted = free - vars(builtins).keys() | declared
    for name in wanted or free:
        with contextlib.suppress(AttributeError):
            found[name] = getattr(module, name)
    if not (wanted or found.keys() & free):
        raise _Broken
    return found


def run_tests(job: dict[str, Any], candidate: Any) -> None:
    """Raises unless the program in the `candidate` process passes every test."""
    program = _Program(candidate)
    module = program.ask("load", job["setup"], job["code"])
    scope: dict[str, Any] = {"__name__": "tests"}
    exec(job["setup"], scope)
    tests, entry = runnable(job["tests"]), job["entry_point"]
    sys.modules["solution"] = module
    setup = ast.parse(job["setup"])
    # Never the program's copy of a module, in which it could have replaced `isclose`.
    scope.update({n: importlib.import_module(MODULES[n]) for n in unimported_modules(setup, tests)})
    declared = stubs(setup, tests)
    if entry:
        scope.update({name: getattr(module, name) for name in declared})
        name = entry.partition("(")[0]  # it may be a method, as in Solution().add
        scope[name] = getattr(module, name)
    else:
        scope.update(_names(tests, scope, module, declared))
    exec(compile(tests, "tests.py", "exec"), scope)
    if entry and "check" in scope:
        scope["check"](eval(entry, scope))
    if not all(passes(scope[name]) for name in collected(tests)):
        raise _Broken
    if not (program.was_called or any(isinstance(node, ast.Assert) for node in tests.body)):
        raise _Broken  # nothing was tested

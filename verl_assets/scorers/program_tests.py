"""Tests of input and output, from the layouts that datasets keep them in to that of APPS.

There every input and output is text. For a call that is one line of JSON for each argument.
"""

import base64
import io
import pickle
import zlib
from typing import Any

from verl_assets.errors import RowError
from verl_assets.records.values import parsed, to_json, to_text

_MAX_UNPACKED_BYTES = 1 << 30
_COLUMNS = (("inputs", "outputs"), ("input", "output"))
_NAME_KEYS = ("fn_name", "func_name")

_Test = tuple[Any, Any]


def apps_layout(answer: Any) -> dict[str, Any]:
    """`inputs`, `outputs` and, for tests that call a function, `fn_name`. Raises RowError."""
    value = parsed(answer)
    tests, name = _tests(value), _function_name(value)
    if not tests:
        raise _no_tests("there are none")
    texts = [_call(*test) if name else tuple(map(_lines, test)) for test in tests]
    named = {"fn_name": name} if name else {}
    if not name and _is_functional(value):
        raise _no_tests("they call a function, and no `fn_name` or `metadata` names it")
    return {**named, "inputs": [test[0] for test in texts], "outputs": [test[1] for test in texts]}


def _no_tests(why: str) -> RowError:
    return RowError("no_tests", f"the tests need `inputs` and `outputs` of one length: {why}")


def _tests(value: Any) -> list[_Test]:
    """No group may be passed over, or a program would be paid without passing it."""
    value = _unpacked(value)
    if isinstance(value, list):
        return [test for item in value for test in _tests(item)]
    if not isinstance(value, dict):
        if value is None or value == "":
            return []
        raise _no_tests(f"{to_text(value)[:40]!r} is no test")
    for first, second in _COLUMNS:
        if first in value or second in value:
            return _pairs(value.get(first), value.get(second), may_be_one=first == "input")
    groups = [group for key, group in value.items() if key not in (*_NAME_KEYS, "metadata")]
    return _tests(groups)


def _pairs(inputs: Any, outputs: Any, may_be_one: bool) -> list[_Test]:
    if may_be_one and isinstance(inputs, str) and isinstance(outputs, str):
        return [(inputs, outputs)]
    inputs, outputs = parsed(inputs), parsed(outputs)
    if not (isinstance(inputs, list) and isinstance(outputs, list)):
        raise _no_tests("they are not lists")
    if len(inputs) != len(outputs):
        raise _no_tests(f"there are {len(inputs)} and {len(outputs)}")
    return list(zip(inputs, outputs, strict=True))


def _function_name(value: Any) -> str:
    if not isinstance(value, dict):
        return ""
    names = [value.get(key) for key in _NAME_KEYS]
    groups = (parsed(group) for key, group in value.items() if key not in sum(_COLUMNS, ()))
    return str(next(filter(None, [*names, *map(_function_name, groups)]), ""))


def _is_functional(value: Any) -> bool:
    """LiveCodeBench marks each test that calls a function."""
    value = parsed(value)
    if isinstance(value, dict):
        return value.get("testtype") == "functional" or any(map(_is_functional, value.values()))
    return isinstance(value, list) and bool(value) and _is_functional(value[0])


class _TextOnly(pickle.Unpickler):
    """A pickle can run code only through a class or function that it looks up."""

    def find_class(self, module: str, name: str) -> Any:
        raise pickle.UnpicklingError(f"it refers to {module}.{name}")


def _unpacked(value: Any) -> Any:
    """LiveCodeBench keeps its private tests as JSON text, pickled, compressed and in base64."""
    if not (isinstance(value, str) and value.startswith("eJ")):
        return parsed(value)
    try:
        data = zlib.decompressobj().decompress(base64.b64decode(value), _MAX_UNPACKED_BYTES)
        return parsed(_TextOnly(io.BytesIO(data)).load())
    except (ValueError, EOFError, zlib.error, pickle.UnpicklingError) as error:
        raise _no_tests(f"the packed ones cannot be read ({error})") from None


def _call(given: Any, wanted: Any) -> _Test:
    if isinstance(given, list):
        return "\n".join(map(to_json, given)), to_json(wanted)
    return given, wanted


def _lines(value: Any) -> str:
    if value is None:
        raise _no_tests("one of them is null")
    return "\n".join(map(to_text, value)) if isinstance(value, list) else to_text(value)

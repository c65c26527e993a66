"""The Jinja dialect: sandboxed, strict about missing values, and exact about numbers."""

import decimal
import re
from collections.abc import Iterable
from typing import Any

import jinja2
from jinja2 import nodes
from jinja2.compiler import CodeGenerator, Frame
from jinja2.sandbox import ImmutableSandboxedEnvironment, safe_range

from verl_assets.records.values import child, from_json, is_null, shorten, to_json, to_text

FUNCTIONS = {"range": safe_range, "dict": dict, "namespace": jinja2.utils.Namespace}
"""Offered to a template unless a field has the same name."""


_SPELLED = re.compile(r"[-+]?[0-9]{1,100}(\.[0-9]+)?|true|false")


class Missing(jinja2.StrictUndefined):
    """A null or absent value. It can be tested and given a default, but never printed."""

    def __bool__(self) -> bool:  # type: ignore[override]
        return False

    def __eq__(self, other: object) -> bool:  # type: ignore[override]
        return other is None or isinstance(other, jinja2.Undefined)

    def __ne__(self, other: object) -> bool:  # type: ignore[override]
        return not self == other

    def __hash__(self) -> int:  # type: ignore[override]
        return 0

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return self


class _Compiler(CodeGenerator):
    def visit_Compare(self, node: nodes.Compare, frame: Frame) -> None:
        other = node.ops[0].expr
        items = other.items if isinstance(other, nodes.List | nodes.Tuple) else [other]
        constants = [item.node if isinstance(item, nodes.Neg) else item for item in items]
        if items and all(isinstance(getattr(c, "value", None), int | float) for c in constants):
            checked = nodes.Call(
                nodes.EnvironmentAttribute("compared"), [node.expr], [], None, None
            )
            node = nodes.Compare(checked, node.ops)
        super().visit_Compare(node, frame)


class Sandbox(ImmutableSandboxedEnvironment):
    code_generator_class = _Compiler

    def compared(self, value: Any) -> Any:
        """Beside a number, text is the value that it spells, since a table's `1` is text."""
        if isinstance(value, str) and _SPELLED.fullmatch(text := value.strip().lower()):
            return _boolean(text) if text.isalpha() else float(text) if "." in text else int(text)
        return value

    def getattr(self, obj: Any, attribute: str) -> Any:
        # A record's key `items` or `values` wins over the method of that name.
        if isinstance(obj, dict) and attribute in obj:
            return self.getitem(obj, attribute)
        return super().getattr(obj, attribute)

    def getitem(self, obj: Any, argument: Any) -> Any:
        if isinstance(obj, jinja2.Undefined):
            return obj
        if isinstance(argument, slice):
            return obj[argument]
        value = child(obj, argument)
        return Missing(name=str(argument)) if is_null(value) else value


def printed(value: Any) -> str:
    if isinstance(value, jinja2.Undefined):
        return str(value)
    if is_null(value) or callable(value):
        raise jinja2.UndefinedError("a value is null or missing")
    return to_text(list(value) if hasattr(value, "__next__") else value)


def plain(value: Any) -> Any:
    """An expression's result with Missing as None, and lazy filters run."""
    if isinstance(value, jinja2.Undefined):
        return None
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple) or hasattr(value, "__next__"):
        return [plain(item) for item in value]
    return value


def _whole(value: Any) -> int:
    """Jinja's own `int` and `float` turn whatever they cannot read into 0."""
    text = printed(int(value) if isinstance(value, bool) else value)
    number = decimal.Decimal(text, decimal.Context(traps=[]))  # NaN for what is no number
    if not number.is_finite() or number.adjusted() > 4000 or number != number.to_integral_value():
        raise ValueError(f"{shorten(text, 80)!r} is not a whole number")
    return int(number)


def _fractional(value: Any) -> float:
    text = printed(value)
    try:
        return float(text)
    except ValueError:
        raise ValueError(f"{shorten(text, 80)!r} is not a number") from None


def _from_json(value: Any) -> Any:
    text = printed(value)
    try:
        return from_json(text)
    except ValueError as error:
        raise ValueError(f"{shorten(text, 80)!r} is not JSON: {error}") from None


def _boolean(value: Any) -> bool:
    text = printed(value).strip().lower()
    if text not in ("true", "false", "1", "0"):
        raise ValueError(f"{shorten(text, 80)!r} is not true or false")
    return text in ("true", "1")


def _list(value: Iterable[Any]) -> list[Any]:
    return [value] if isinstance(value, str) else list(value)


@jinja2.pass_environment
def _join(environment: Sandbox, values: Any, d: str = "", attribute: str | None = None) -> str:
    if attribute is not None:
        values = [environment.getitem(value, attribute) for value in values]
    return d.join(map(printed, _list(values)))


def _sandbox() -> Sandbox:
    environment = Sandbox(undefined=Missing, keep_trailing_newline=True, finalize=printed)
    environment.globals.clear()
    del environment.filters["random"]
    environment.filters.update(
        int=_whole,
        float=_fractional,
        bool=_boolean,
        list=_list,
        string=printed,
        join=_join,
        tojson=lambda value: to_json(plain(value)),
        fromjson=_from_json,
    )
    environment.tests["none"] = lambda value: plain(value) is None
    return environment


SANDBOX = _sandbox()

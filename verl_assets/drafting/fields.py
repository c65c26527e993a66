"""A sample's fields, nested ones included: their values, and how a recipe refers to each."""

import functools
import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from verl_assets.records.table import Records, match_name
from verl_assets.records.values import child, is_null, parsed, to_text

Test = Callable[[Any], Any]
MOST = 0.95
_MAX_FIELDS = 500
_MAX_DEPTH = 3
_MARK = re.compile(r"(?<![^_])(?:[a-j]|\d)(?![^_])")
_RESERVED = {"record", "verl", "true", "false", "none", "not", "self", "loop", "in", "is", "if"}
_RESERVED |= {"else", "and", "or", "range", "dict", "namespace"}


def is_empty(value: Any) -> bool:
    if isinstance(value, str):
        return not value.strip()
    return is_null(value) or (isinstance(value, list | dict | bytes) and not value)


def key_of(name: str) -> str:
    """`Final Answer`, `finalAnswer` and `final-answer` are all `final_answer`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Za-z])(?=[0-9])", "_", name)
    return re.sub(r"[\W_]+", "_", spaced).strip("_").casefold()


def literal(text: str) -> str:
    """Text as a template's string literal."""
    return json.dumps(text, ensure_ascii=False)


def _tried(read: Callable[[Any], Any], value: Any) -> Any:
    """None for one of the few values that `holds` lets differ in shape. The build names its row."""
    try:
        return read(value)
    except (TypeError, LookupError, AttributeError):
        return None


def _items_have(key: str, items: Any) -> bool:
    return isinstance(items, list) and all(isinstance(i, dict) and key in i for i in items)


@dataclass(frozen=True, eq=False)
class Field:
    path: tuple[str, ...]
    key: str
    """What the layouts know it by."""
    values: list[Any]
    """One for each sampled row, with JSON text decoded."""
    stored: str
    """The template expression for the value as the source has it."""
    is_json: bool = False
    is_plain: bool = True
    """Whether its dotted name alone leads to it."""
    also: tuple["Field", ...] = ()
    """Other fields that `stored` reads."""

    @property
    def name(self) -> str:
        return ".".join(self.path)

    @property
    def mark(self) -> str:
        """Its letter or number in a series, such as the `b` of `response_b`. Not a column's."""
        return "" if self.key.startswith("column_") else "".join(_MARK.findall(self.key)[-1:])

    @property
    def expression(self) -> str:
        return f"({self.stored} | fromjson)" if self.is_json else self.stored

    @property
    def placeholder(self) -> str:
        return f"{{{{ {self.stored} }}}}"

    @property
    def reference(self) -> str:
        """For a recipe key that takes a field or a template."""
        return self.name if self.is_plain else self.placeholder

    @property
    def typed(self) -> str:
        """For an entry of a mapping, which gets a list as a list."""
        return f"{{{{ {self.expression} }}}}"

    @property
    def presence(self) -> str:
        """A condition that rows with a value meet."""
        return f"{self.stored} | default('') | string | trim not in ('', '[]', '{{}}')"

    @functools.cached_property
    def filled(self) -> list[Any]:
        return [value for value in self.values if not is_empty(value)]

    @property
    def has_gaps(self) -> bool:
        return len(self.filled) < len(self.values)

    def share(self, test: Test) -> float:
        """Of the values that are not empty."""
        return sum(bool(_tried(test, value)) for value in self.filled) / max(len(self.filled), 1)

    def holds(self, test: Test) -> bool:
        return self.share(test) >= MOST

    def shared_key(self, keys: Iterable[str]) -> str | None:
        """The first of `keys` that all items have, where the values are lists of mappings."""
        return next((k for k in keys if self.holds(functools.partial(_items_have, k))), None)

    def contains(self, other: "Field") -> bool:
        return other.path[: len(self.path)] == self.path

    def child(self, key: str) -> "Field":
        plain = self.is_plain and not self.is_json and re.fullmatch(r"[^.{\d][^.{]*", key)
        step = f".{key}" if key.isidentifier() else f"[{literal(key)}]"
        values = [child(value, key) for value in self.values]
        return _field((*self.path, key), values, self.expression + step, bool(plain))

    def derived(self, expression: str, read: Callable[[Any], Any]) -> "Field":
        """This field seen through an expression, which `read` mirrors on the sample."""
        values = [None if is_empty(value) else _tried(read, value) for value in self.values]
        return replace(self, values=values, stored=expression, is_json=False, is_plain=False)

    def first_item(self) -> "Field":
        return self.derived(f"{self.expression}[0]", lambda items: child(items, 0))


def _field(path: tuple[str, ...], values: list[Any], stored: str, is_plain: bool) -> Field:
    decoded = [value if is_empty(value) else parsed(value) for value in values]
    changed = [new is not old for new, old in zip(decoded, values, strict=True) if old]
    is_json = bool(changed) and sum(changed) >= MOST * len(changed)
    return Field(path, key_of(path[-1]), decoded if is_json else values, stored, is_json, is_plain)


def _with_children(field: Field) -> Iterator[Field]:
    if field.key == "instances" and field.holds(lambda v: isinstance(v, list) and len(v) == 1):
        field = field.first_item()  # Self-Instruct's one input and output
    yield field
    if len(field.path) < _MAX_DEPTH and field.holds(lambda value: isinstance(value, dict)):
        mappings = [value for value in field.filled if isinstance(value, dict)]
        keys = dict.fromkeys(key for value in mappings for key in value if isinstance(key, str))
        # Many more keys than any row has are data, as in {"Paris": 1, "Rome": 0}.
        if len(keys) <= min(3 * max(map(len, mappings)), 60):
            for key in keys:
                yield from _with_children(field.child(key))


@dataclass(frozen=True)
class Fields:
    every: list[Field]
    size: int

    @classmethod
    def of(cls, sample: Sequence[Records]) -> "Fields":
        found: list[Field] = []
        spellings = dict.fromkeys(name for records in sample for name in records.names)
        for name in list(spellings)[:_MAX_FIELDS]:
            values = [value for records in sample for value in records.values((name,))]
            twin = match_name(name, [field.name for field in found if len(field.path) == 1])
            if twin and next(field for field in found if field.name == twin).values == values:
                continue
            bare = name.isidentifier() and name.lower() not in _RESERVED
            stored = name if bare else f"record[{literal(name)}]"
            plain = not re.search(r"\{|\.\d", name)
            found += _with_children(_field((name,), values, stored, plain))
        return cls(found, sum(records.size for records in sample))

    @property
    def top(self) -> list[Field]:
        return [field for field in self.every if len(field.path) == 1]

    def children(self, parent: Field) -> list[Field]:
        return [field for field in self.every if field.path[:-1] == parent.path]

    def series(self, field: Field) -> list[Field]:
        """In order, the field and those whose names differ only in their marks, if any do."""
        stem = field.path[:-1], _MARK.sub("#", field.key)
        found = [f for f in self.every if (f.path[:-1], _MARK.sub("#", f.key)) == stem]
        return sorted(found, key=lambda each: each.key) if field.mark and found[1:] else []

    def all_named(self, keys: Iterable[str], test: Test | None = None) -> list[Field]:
        """In the order of `keys`. Nested fields count only if no top-level one fits."""
        order = list(keys)
        found = [f for f in self.every if f.key in order and f.filled]
        found = [field for field in found if test is None or field.holds(test)]
        depth = min((len(field.path) for field in found), default=0)
        nearest = [field for field in found if len(field.path) == depth]
        return sorted(nearest, key=lambda field: order.index(field.key))

    def named(self, *keys: str, test: Test | None = None) -> Field | None:
        return next(iter(self.all_named(keys, test)), None)

    def at(self, name: str) -> Field | None:
        """The field that a user means by a dotted name."""
        spelled = match_name(name, [field.name for field in self.every])
        return next((field for field in self.every if field.name == spelled), None)

    def without(self, *taken: Field) -> "Fields":
        kept = [field for field in self.every if not any(t.contains(field) for t in taken)]
        return Fields(kept, self.size)


def as_json(**expressions: str) -> str:
    """A template that gives a JSON object of these expressions."""
    entries = ", ".join(f"{key}={expression}" for key, expression in expressions.items())
    return f"{{{{ dict({entries}) | tojson }}}}"


def json_list(field: Field, items: str) -> str:
    """A template that gives a JSON list, with `items` rendered for each `item` of the field."""
    gap = "{{ '' if loop.last else ',' }}"
    return f"[{{% for item in {field.expression} or [] %}}{items}{gap}{{% endfor %}}]"


def text_of(value: Any) -> str:
    """All the text in a value, however it is nested."""
    if isinstance(value, list | dict):
        items = value.values() if isinstance(value, dict) else value
        return "\n".join(filter(None, map(text_of, items)))
    return "" if is_null(value) or isinstance(value, bytes) else to_text(value).strip()

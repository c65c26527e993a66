"""A recipe being drafted, what the user asked for, and the error for a layout that is unclear."""

import dataclasses
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import yaml

from verl_assets.drafting.fields import Field

# Below half of the default `max_rejected`, the build can set such rows aside by itself.
FEW = 0.005


@dataclass(frozen=True)
class Wanted:
    """What the user has settled with flags."""

    kind: str | None = None
    prompt: str | None = None
    answers: tuple[Field, ...] = ()
    first_choice: int | None = None

    @property
    def answer(self) -> Field | None:
        return self.answers[0] if self.answers else None


class UnsureError(Exception):
    """The sample allows several readings, or none. `advice` says which flag settles it."""

    def __init__(self, doubt: str, advice: str = "") -> None:
        super().__init__(doubt)
        self.doubt = doubt
        self.advice = advice


@dataclass
class Draft:
    layout: str
    """What the data was taken for, in words."""
    keys: dict[str, Any] = dataclasses.field(default_factory=dict)
    reasons: list[str] = dataclasses.field(default_factory=list)
    conditions: list[str] = dataclasses.field(default_factory=list)
    """For `source.where`."""
    used: list[Field] = dataclasses.field(default_factory=list)
    required: list[Field] = dataclasses.field(default_factory=list)
    """A split that lacks one of these is left out."""

    @property
    def kind(self) -> str:
        return next((kind for kind in ("sft", "preference") if kind in self.keys), "rl")

    def use(self, role: str, *fields: Field) -> None:
        self.used += fields
        if fields:
            self.reasons.append(f"{role}: {', '.join(dict.fromkeys(f.name for f in fields))}")

    def require(self, role: str, field: Field) -> None:
        """Use a field that every row needs."""
        self.use(role, field, *field.also)
        self.required.append(field)
        self.keep(field.presence, len(field.filled) / len(field.values), f"have no {field.name}")

    def keep(self, condition: str, share: float, others: str, *, always: bool = False) -> None:
        """Filter by a condition that `share` of the sample meets, unless nearly all of it does."""
        if share < (1 if always else 1 - FEW) and condition not in self.conditions:
            self.conditions.append(condition)
            self.reasons.append(f"filtered out: rows that {others}, {1 - share:.1%} of the sample")

    def left_out(self, fields: Iterable[Field]) -> list[Field]:
        """The outermost fields of which nothing is used."""
        found: list[Field] = []
        for field in fields:
            touched = any(field.contains(used) or used.contains(field) for used in self.used)
            if not touched and not any(outer.contains(field) for outer in found):
                found.append(field)
        return found


class _Dumper(yaml.SafeDumper):
    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)

    def ignore_aliases(self, data: Any) -> bool:
        return True


def _text(dumper: yaml.SafeDumper, text: str) -> yaml.Node:
    style = "|" if "\n" in text else "'" if "{" in text else None
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _text)


def to_yaml(keys: dict[str, Any]) -> str:
    return yaml.dump(keys, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=10_000)


def comments(lines: Sequence[str]) -> str:
    """A field's name may hold a line break, and what follows that must stay a comment."""
    return "".join(f"# {one_line(line)}\n" for line in lines)


def one_line(text: str) -> str:
    return re.sub(" +", " ", "".join(c if c.isprintable() else " " for c in text)).strip()


def listed(fields: Iterable[Field]) -> str:
    return ", ".join(f"`{field.name}`" for field in fields)

"""A recipe being drafted, what the user asked for, and the error for a layout that is unclear."""

import dataclasses
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml

from verl_assets.drafting import shapes
from verl_assets.drafting.fields import Field, Fields

if TYPE_CHECKING:
    from verl_assets.drafting.question import QuestionFields

# Below half of the default `max_rejected`, the build can set such rows aside by itself.
FEW = 0.005
NO_RULE = (
    "Give --reward judge to have a model grade the replies, --reward function for the skeleton of "
    "a function of your own, or --reward model for a learned reward model. To imitate a field, "
    "give --kind sft."
)


@dataclass(frozen=True)
class Wanted:
    """The recipe to write, and what the user has settled with flags."""

    file: Path
    kind: str | None = None
    prompt: str | None = None
    answers: tuple[Field, ...] = ()
    first_choice: int | None = None
    reward: str | None = None
    left_out: tuple[Field, ...] = ()
    databases: Path | None = None
    """The folder in which to look for SQLite files."""

    @property
    def reward_file(self) -> str:
        return f"{self.file.stem}_reward.py"

    def spelled(self, path: str | Path) -> str:
        """A path as the recipe writes it. One that the user gave in full stays so."""
        return str(path) if os.path.isabs(path) else os.path.relpath(path, self.file.parent)

    @property
    def answer(self) -> Field | None:
        return self.answers[0] if self.answers else None


class UnsureError(Exception):
    """The sample allows several readings, or none. Its arguments are the doubt, and any advice."""


@dataclass
class Draft:
    layout: str
    """What the data was taken for, in words."""
    keys: dict[str, Any] = dataclasses.field(default_factory=dict)
    reasons: list[str] = dataclasses.field(default_factory=list)
    filters: dict[str, tuple[float, str]] = dataclasses.field(default_factory=dict)
    """Each condition of `source.where`, the share of the sample that meets it, and the others."""
    question: "QuestionFields | None" = None
    answer: Field | None = None
    """The answer or reply, where it should follow from the question's fields alone."""
    used: list[Field] = dataclasses.field(default_factory=list)
    spare: list[Field] = dataclasses.field(default_factory=list)
    """Fields that the layout knows the prompt to be whole without."""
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
        if share < (1 if always else 1 - FEW):
            self.filter(condition, share, others)

    def filter(self, condition: str, share: float, others: str) -> None:
        """Filter whatever the sample shows, since a later row that fails would be misread."""
        self.filters.setdefault(condition, (share, others))

    def filter_several(self, answers: Field) -> None:
        """For a recipe that reads only the first item of a list of answers."""
        share = answers.share(shapes.has_one_value)
        distinct = f"{answers.expression} | unique(case_sensitive=true) | list"
        self.filter(f"{distinct} | length < 2", share, "list several answers")

    def spare_all_but(self, fields: Fields, *keys: str) -> None:
        self.spare += [field for field in fields.top if field.key not in keys]

    def explained(self, sampled: int) -> list[str]:
        """What was guessed, a line for each."""
        filtered = [
            f"filtered out: rows that {others}, {round((1 - share) * sampled):,} of the "
            f"{sampled:,} sampled ({1 - share:.1%})"
            for share, others in self.filters.values()
        ]
        return [f"layout: {self.layout}", f"kind: {self.kind}", *self.reasons, *filtered]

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

"""The table that verl reads, from the stages' columns. The audit and the export both use it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import pyarrow as pa
import pyarrow.compute as pc

from verl_assets.formats.base import OPTIONAL, Format
from verl_assets.formats.kinds import format_for, media_kinds
from verl_assets.recipe.model import Recipe
from verl_assets.records import shapes
from verl_assets.records.batch import Batch, Columns, Problems
from verl_assets.records.ledger import Summary
from verl_assets.records.values import from_json
from verl_assets.rewards.questions import question_reader
from verl_assets.templates.template import field_or_template, template
from verl_assets.templates.typed import struct, templates_in

SETTINGS = {"tools_kwargs": "tools", "interaction_kwargs": "interaction"}
"""verl's names, and the recipe's."""
PASS_RATE = "pass_rate"
_ORIGIN = {"recipe": "{{ recipe }}", "version": "{{ version }}", "index": "{{ index | int }}"}


def info_specs(recipe: Recipe) -> dict[str, Any]:
    """The recipe's `extra_info`, what its scorer reads, and the solution if it was cut."""
    if recipe.mix:
        return {"origin": _ORIGIN, "origin_info": "{{ info }}"}
    reward = recipe.reward
    info = {**(reward.resolved_scorer.extra_info if reward else {}), **recipe.extra_info}
    if reward and isinstance(reward.answer, str) and reward.extract:
        solution = field_or_template(reward.answer)
        if solution.lone_field not in [t.lone_field for t in templates_in(info) if t.lone_field]:
            info.setdefault("solution", solution.text)
    return info


def graded_specs(recipe: Recipe) -> dict[str, Any]:
    """By column, the entries that read `verl.pass_rate`, and so wait for the graded stage."""
    specs = {f"info.{key}": spec for key, spec in recipe.extra_info.items()}
    specs |= {f"columns.{name}": spec for name, spec in recipe.columns.items()}
    specs["ability"] = recipe.ability
    return {n: s for n, s in specs.items() if any(t.names_verl(PASS_RATE) for t in templates_in(s))}


def is_copy(spec: Any) -> bool:
    """An entry that only copies a field cannot fail, and is taken from `raw` at export."""
    return isinstance(spec, str) and template(spec).lone_field is not None


@dataclass(frozen=True)
class Assembly:
    format: Format
    info: dict[str, Any]
    shapes: dict[str, Any]
    """Of the settings that come whole from a field."""

    filled: frozenset[str] = frozenset()
    columns: tuple[str, ...] = ()
    """The recipe's own."""
    folder: str = ""
    """The version's, in which verl will find videos and audio."""
    questions: Callable[[pa.Array], pa.Array] | None = None
    """Gives `extra_info.question` from the prompts, for a scorer that reads it."""

    @classmethod
    def of(cls, recipe: Recipe, *summaries: Summary, kind: Format | None = None) -> Self:
        """From the summaries of the stages so far."""
        shapes = next((summary.shapes for summary in summaries if summary.shapes), {})
        filled = frozenset(name for summary in summaries for name in summary.filled)
        kind, columns = kind or format_for(recipe), tuple(recipe.columns)
        return cls(kind, info_specs(recipe), shapes, filled, columns, "", question_reader(recipe))

    def table(self, batch: Batch, more: Columns | None = None) -> pa.Table:
        """One row for each of the batch, or for SFT one for each of its responses."""
        made = batch.columns
        common = {
            kind.name: kind.exported(made[kind.name], self.filled, self.folder)
            for kind in media_kinds()
            if kind.name in made
        }
        common |= {"agent_name": made["agent_name"]} if "agent_name" in made else {}
        common["extra_info"] = self._extra_info(batch)
        common |= {n: made[f"columns.{n}"] for n in self.columns if f"columns.{n}" in made}
        common |= more or {}
        columns, owners = self.format.assemble(made)
        if owners is not None:
            common = {name: column.take(owners) for name, column in common.items()}
        columns = {n: c for n, c in columns.items() if n not in OPTIONAL or n in self.filled}
        return pa.table({**columns, **common})

    def _extra_info(self, batch: Batch) -> pa.Array:
        info = {"split": pa.repeat(batch.split, len(batch)), "index": batch.rows}
        for key, spec in self.info.items():
            copied = template(spec).render(batch, Problems()) if is_copy(spec) else None
            info[key] = batch.columns.get(f"info.{key}", copied)
        if self.questions:
            info["question"] = self.questions(batch.columns["prompt"])
        for name, key in SETTINGS.items():
            column, needed = batch.columns.get(name), pa.repeat(True, len(batch))
            if column is not None and column.type == pa.string():
                needed = pc.not_equal(column, "{}")
                column = _from_json(column, self.shapes.get(key))
            if key == "tools" and column is not None:
                info["need_tools_kwargs"] = needed
            info[name] = column
        return struct(info)


def _from_json(texts: pa.Array, shape: Any) -> pa.Array | None:
    kind = shapes.arrow_type(shape)
    if kind is None:
        return None
    return pa.array([shapes.filled(from_json(text), shape) for text in texts.to_pylist()], kind)

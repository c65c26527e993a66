"""From records to conversations: the prompt, its media, and the replies of SFT and pairs."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from verl_assets.compare.hashes import combine, hashes, prompt_hashes
from verl_assets.errors import RowError
from verl_assets.formats.base import OPTIONAL, Format
from verl_assets.formats.kinds import format_for, formats, media_in, media_kinds
from verl_assets.formats.prompt import turn_template
from verl_assets.recipe.model import Recipe, Turn
from verl_assets.records.batch import Batch, Columns, Problems
from verl_assets.records.ledger import Summary
from verl_assets.records.lists import is_blank
from verl_assets.records.values import to_json
from verl_assets.rewards.variables import PromptVariables
from verl_assets.schema.rules import conversation_rules
from verl_assets.schema.schemas import ROW_NUMBER, Column, Schema
from verl_assets.schema.types import MESSAGES
from verl_assets.stages.base import Outcome, StoredStage
from verl_assets.stages.build import Build
from verl_assets.templates.template import Template, field_or_template
from verl_assets.templates.uses import Use, field_uses


@dataclass(frozen=True)
class Templated(StoredStage):
    name = "templated"
    description = "Each record as a chat prompt, with its media."

    media_root: str | None = None
    variables: PromptVariables | None = None
    """Those that the prompt takes from the reward, such as `verl.choices`."""

    @classmethod
    def derived(cls, recipe: Recipe) -> dict[str, Any]:
        return {"variables": PromptVariables.of(recipe, prompt_templates(recipe))}

    @classmethod
    def pinned(cls, build: Build) -> dict[str, Any]:
        return {"media_root": media_root(build)}

    @classmethod
    def schema(cls, recipe: Recipe) -> Schema:
        kind = _format(recipe)
        columns = {
            **ROW_NUMBER,
            "prompt": Column(MESSAGES, "The messages, each with a role and its text."),
            **{media.name: media.column for media in media_in(recipe)},
            **kind.reply_columns,
        }
        about = "Roles are known, messages are filled, and tags match the media."
        rules = [*kind.reply_rules(), *conversation_rules("prompt")]
        return Schema("conversations", about, columns, rules)

    @classmethod
    def uses(cls, recipe: Recipe) -> Iterator[Use]:
        yield from (Use("prompt", "prompt", each) for each in prompt_templates(recipe))
        for media, field in media_in(recipe).items():
            yield from field_uses(media.name, media.name, field)
        yield from _format(recipe).uses(recipe)

    def remade_prompt(self) -> list[Turn]:
        turns = self.recipe.prompt
        is_plain = all(turn.content and turn_template(turn).only_substitutes for turn in turns)
        is_whole = _format(self.recipe).name == "rl" and not self.variables
        return turns if is_plain and is_whole else []

    def apply(self, batch: Batch) -> Outcome:
        problems = Problems()
        columns = self.columns(batch, problems)
        self.validate(batch, columns, problems)
        return Outcome(columns, problems, Summary(filled=_filled(columns, problems)))

    def columns(self, batch: Batch, problems: Problems) -> Columns:
        columns = self._conversations(batch, problems)
        for media, field in media_in(self.recipe).items():
            columns[media.name] = media.load(field, self.media_root, batch, problems)
        return columns

    def prompt_keys(self, batch: Batch) -> np.ndarray:
        """Equal for rows that ask the same, and 0 for one with no prompt. No media are loaded."""
        problems = Problems()
        keys = prompt_hashes(pa.table(self._conversations(batch, problems)), loose=True)
        for field in media_in(self.recipe).values():
            values = field_or_template(field).evaluate(batch, problems)
            keys = combine(keys, hashes(pa.array(map(to_json, values), pa.string())))
        keys[list(problems)] = 0
        return keys

    def _conversations(self, batch: Batch, problems: Problems) -> Columns:
        made = self.variables.columns(batch, problems) if self.variables else {}
        columns = _format(self.recipe).conversations(self.recipe, batch.add(made), problems)
        if self.variables:
            columns["prompt"] = self.variables.completed(columns["prompt"], made)
        if not media_in(self.recipe):
            self._require_subject(batch, problems)
        return columns

    def _require_subject(self, batch: Batch, problems: Problems) -> None:
        """The template's own words would make a prompt with no question look filled."""
        paths = [path for compiled in prompt_templates(self.recipe) for path in compiled.fields]
        if not paths or not all(paths) or any(turn.messages for turn in self.recipe.prompt):
            return
        blank = functools.reduce(pc.and_, (is_blank(batch.records.texts(path)) for path in paths))
        names = ", ".join(dict.fromkeys(".".join(map(str, path)) for path in paths))
        problems.flag(blank, RowError("empty_prompt", f"the prompt's fields are empty: {names}"))


def _format(recipe: Recipe) -> Format:
    """Where the replies are yet to come, there are only prompts."""
    return formats()["rl"] if recipe.from_replies else format_for(recipe)


def _filled(columns: Columns, problems: Problems) -> set[str]:
    """The optional columns, and fields of media, that some sound row has a value for."""

    def sound(name: str) -> pa.Array:
        return columns[name].filter(problems.keep(len(columns[name])))

    def has_value(column: pa.Array) -> bool:
        return bool((column.flatten() if pa.types.is_list(column.type) else column).drop_null())

    kinds = [kind for kind in media_kinds() if kind.name in columns]
    return {
        *(name for name in OPTIONAL if name in columns and has_value(sound(name))),
        *(field for kind in kinds for field in kind.filled(sound(kind.name))),
    }


def media_root(build: Build) -> str | None:
    source = build.recipe.source
    root = (source and source.image_root) or build.snapshot.image_root
    return root if media_in(build.recipe) else None


def prompt_templates(recipe: Recipe) -> list[Template]:
    return list(map(turn_template, recipe.prompt))

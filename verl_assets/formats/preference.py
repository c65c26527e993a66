"""Pairs of a better and a worse reply, for a reward model."""

from collections.abc import Iterator, Mapping
from typing import ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from verl_assets.errors import RowError
from verl_assets.formats.base import INFO_COLUMNS, WHOLE_DIALOGUE, Format
from verl_assets.formats.messages import as_one_text
from verl_assets.formats.pairs import pairs
from verl_assets.recipe.model import Recipe
from verl_assets.records.batch import Batch, Columns, Problems
from verl_assets.records.lists import lengths
from verl_assets.schema.columns import TEXT, UsableTypes
from verl_assets.schema.rules import NULL_CRASHES, ScorerFor, filled_rule
from verl_assets.schema.schemas import Column, Rule
from verl_assets.templates.uses import Use, field_uses

_SIDES = ("chosen", "rejected")
_PAIR = {
    "chosen": Column(pa.string(), "The better reply."),
    "rejected": Column(pa.string(), "The worse reply."),
    **WHOLE_DIALOGUE,
}


class PreferenceFormat(Format):
    name = "preference"
    columns: ClassVar[Mapping[str, Column]] = {
        "prompt": Column(pa.string(), "The text of the messages that both replies answer."),
        **_PAIR,
        **INFO_COLUMNS,
    }
    made_from: ClassVar[Mapping[str, tuple[str, ...]]] = {n: (n,) for n in ("prompt", *_PAIR)}
    reply_columns = _PAIR
    marks = ("chosen", "rejected")

    def uses(self, recipe: Recipe) -> Iterator[Use]:
        for name in _SIDES:
            yield from field_uses("preference", name, getattr(recipe.preference, name))

    def conversations(self, recipe: Recipe, batch: Batch, problems: Problems) -> Columns:
        assert recipe.preference
        return pairs(recipe.prompt, recipe.preference, batch, problems)

    def from_replies(
        self, made: Columns, paid: list[list[str]], wrong: list[list[str]], problems: Problems
    ) -> Columns:
        """No reply is in two pairs."""
        none = RowError("no_wrong_reply", "none of its replies is surely wrong")
        problems.flag(pa.array([not texts for texts in wrong], pa.bool_()), none)
        sizes = [min(len(good), len(bad)) for good, bad in zip(paid, wrong, strict=True)]
        return {
            name: pa.array([r[:n] for r, n in zip(rows, sizes, strict=True)], pa.list_(pa.string()))
            for name, rows in zip(_SIDES, (paid, wrong), strict=True)
        }

    def reply_rules(self) -> list[Rule]:
        return [
            filled_rule("chosen", "verl fails on a null, and learns to prefer silence otherwise."),
            Rule(
                "null_rejected",
                "`rejected` is null",
                "Fill it in, or remove the row.",
                lambda table: table["rejected"].is_null(),
                NULL_CRASHES,
                needs=("rejected",),
            ),
            Rule(
                "equal_pair",
                "`chosen` and `rejected` are the same text",
                "Remove the row.",
                lambda table: pc.equal(table["chosen"], table["rejected"]),
                "The pair teaches a reward model nothing.",
                fatal=False,
                needs=("chosen", "rejected"),
            ),
        ]

    def assemble(self, made: Columns) -> tuple[Columns, np.ndarray | None]:
        prompt = as_one_text(made["prompt"])
        if not pa.types.is_list(made["chosen"].type):
            return {"prompt": prompt, **{name: made[name] for name in _PAIR}}, None
        owners = np.repeat(np.arange(len(prompt)), lengths(made["chosen"]))
        sides = {name: made[name].flatten() for name in _SIDES}
        return {"prompt": prompt.take(owners), **sides}, owners

    def rules(self, scorer_for: ScorerFor) -> list[Rule]:
        return [filled_rule("prompt", NULL_CRASHES), *self.reply_rules()]

    def required(self, names: list[str]) -> Mapping[str, UsableTypes]:
        return dict.fromkeys(("prompt", *_SIDES), TEXT)


FORMAT = PreferenceFormat()

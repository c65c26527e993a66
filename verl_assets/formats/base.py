"""What a kind of export decides: its replies, its columns and its rules."""

from collections.abc import Iterator, Mapping
from typing import ClassVar

import numpy as np
import pyarrow as pa

from verl_assets.formats.dialogue import DIALOGUE
from verl_assets.recipe.model import Recipe
from verl_assets.records.batch import Batch, Columns, Problems
from verl_assets.schema.columns import UsableTypes
from verl_assets.schema.rules import ScorerFor
from verl_assets.schema.schemas import Column, Rule
from verl_assets.templates.uses import Use

INFO_COLUMNS = {
    "extra_info.split": Column(pa.string(), "The split's name."),
    "extra_info.index": Column(pa.int64(), "The row's position in its source split, from 0."),
}
WHOLE_DIALOGUE = {
    DIALOGUE: Column(pa.string(), "As JSON, where it has more than roles and text.", True, False)
}
OPTIONAL = (DIALOGUE, "tools", "enable_thinking")
"""Columns that are exported only if some row has a value. verl reads them with dataset.py."""


class Format:
    name: ClassVar[str]
    """The same as `Recipe.kind`."""
    columns: ClassVar[Mapping[str, Column]]
    """Of its files, less media and the recipe's own entries."""
    made_from: ClassVar[Mapping[str, tuple[str, ...]]]
    """For each of those, the stages' columns that go into it."""
    reply_columns: ClassVar[Mapping[str, Column]] = {}
    """What the templated stage has besides the prompt."""
    marks: ClassVar[tuple[str, ...]]
    """Columns by which a file from elsewhere is known to be of this kind."""
    answers_conflict: ClassVar[bool] = False
    """Whether a prompt has one right answer. Two demonstrations of one prompt do not conflict."""

    def uses(self, recipe: Recipe) -> Iterator[Use]:
        return iter(())

    def conversations(self, recipe: Recipe, batch: Batch, problems: Problems) -> Columns:
        """The templated stage's columns, less media: `prompt`, and the `reply_columns`."""
        raise NotImplementedError

    def from_replies(
        self, made: Columns, paid: list[list[str]], wrong: list[list[str]], problems: Problems
    ) -> Columns:
        """The `reply_columns`, from each row's graded replies."""
        raise NotImplementedError

    def reply_rules(self) -> list[Rule]:
        return []

    def assemble(self, made: Columns) -> tuple[Columns, np.ndarray | None]:
        """The file's own columns, and which row each of theirs came from, unless one for one."""
        raise NotImplementedError

    def rules(self, scorer_for: ScorerFor) -> list[Rule]:
        """For its files, from a build or from elsewhere."""
        raise NotImplementedError

    def required(self, names: list[str]) -> Mapping[str, UsableTypes]:
        """What verl needs of a file with these columns."""
        raise NotImplementedError

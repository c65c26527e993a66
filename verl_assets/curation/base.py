"""One step of `curate`."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, ClassVar, Self

from verl_assets.recipe.model import Recipe
from verl_assets.records.batch import Batch, Columns, Problems
from verl_assets.templates.uses import Use

if TYPE_CHECKING:
    from verl_assets.engine.local import Engine
    from verl_assets.stages.build import Build
    from verl_assets.stages.dataset import Dataset

POSITION = "\0position"
"""A column of the batches that filters get: each row's place in its split, before any filter."""


@dataclass
class Judged:
    """What a filter makes of a batch."""

    drop: Problems = field(default_factory=Problems)
    flag: Problems = field(default_factory=Problems)
    """Rows that are kept, and listed in flagged.jsonl."""
    notes: dict[str, int] = field(default_factory=dict)
    """Sentences for the manifest. Their counts are added up, and go in place of `{count}`."""
    columns: Columns = field(default_factory=dict)
    """For later steps to read."""


class Filter:
    reasons: ClassVar[tuple[str, ...]]
    """For which it removes a row on purpose. Any other counts as a fault."""
    needs_all_rows: ClassVar[bool] = False

    @classmethod
    def is_on(cls, recipe: Recipe) -> bool:
        raise NotImplementedError

    @classmethod
    def uses(cls, recipe: Recipe) -> Iterator[Use]:
        return iter(())

    @classmethod
    def prepare(cls, rows: "Dataset", build: "Build", engine: "Engine") -> Self:
        """Once for a build. The result is sent to the workers."""
        raise NotImplementedError

    def apply(self, batch: Batch) -> Judged:
        raise NotImplementedError

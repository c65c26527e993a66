"""One step of `curate`."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, ClassVar, Self

from verl_assets.digests import digest
from verl_assets.recipe.model import Recipe
from verl_assets.records.batch import Batch, Columns, Problems

if TYPE_CHECKING:
    from verl_assets.engine.local import Engine
    from verl_assets.stages.build import Build
    from verl_assets.stages.dataset import Dataset
    from verl_assets.stages.parts import Part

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
    """The reasons for which it removes a row on purpose. Any other counts as a fault."""
    needs_all_rows: ClassVar[bool] = False

    @classmethod
    def is_default(cls, recipe: Recipe) -> bool:
        """Whether it is on without being asked for, and so will seldom remove a row."""
        return False

    @classmethod
    def prepare(cls, rows: "Dataset", build: "Build", engine: "Engine") -> Self:
        """Make the filter, once for a build. The result is sent to the workers."""
        raise NotImplementedError

    def cache_key(self, part: "Part", start: int) -> str:
        """A digest of all that decides what it does to a part, besides the part's own rows.

        By default that is its fields. It is empty if the filter does nothing there. `start` is
        the POSITION of the part's first row.
        """
        return digest(self)

    def apply(self, batch: Batch) -> Judged:
        raise NotImplementedError

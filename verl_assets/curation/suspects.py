"""`curate.suspects`: rows whose replies agree on another answer. They are always listed."""

from dataclasses import dataclass
from typing import Self

from verl_assets.curation.base import Filter, Judged
from verl_assets.engine.local import Engine
from verl_assets.errors import RowError
from verl_assets.manifest.splits import training_split
from verl_assets.records.batch import Batch, Problems
from verl_assets.stages.build import Build
from verl_assets.stages.dataset import Dataset


@dataclass(frozen=True)
class Suspects(Filter):
    reasons = ("suspect",)

    dropped_from: str | None
    """The training split, with `suspects: drop`."""

    @classmethod
    def prepare(cls, rows: Dataset, build: Build, engine: Engine) -> Self:
        return cls(training_split(rows.splits) if build.recipe.curate.suspects == "drop" else None)

    def apply(self, batch: Batch) -> Judged:
        found = Problems(
            (at, RowError("suspect", f"most of its replies answer {answer[:80]!r}"))
            for at, answer in enumerate(batch.columns["suspect"].to_pylist())
            if answer is not None
        )
        # A hard question also makes models agree, so an evaluation row goes only by a decision.
        return Judged(drop=found) if batch.split == self.dropped_from else Judged(flag=found)

"""`curate.leaks`: training rows that copy, or come close to, an evaluation row."""

from dataclasses import dataclass
from typing import Self

import pyarrow as pa

from verl_assets.curation.base import Filter, Judged
from verl_assets.curation.held_out import held_out
from verl_assets.curation.leak_index import LeakIndex, Subjects
from verl_assets.engine.local import Engine
from verl_assets.recipe.model import Recipe
from verl_assets.records.batch import Batch, Problems
from verl_assets.stages.build import Build
from verl_assets.stages.dataset import Dataset

_NOT_CHECKED = "Leaks were not checked: there is no other split and no `against`."


@dataclass(frozen=True)
class Leaks(Filter):
    order = 20
    reasons = ("leak",)
    needs_all_rows = True

    drops: bool
    index: LeakIndex | None
    literals: list[str]

    @classmethod
    def is_on(cls, recipe: Recipe) -> bool:
        return bool(recipe.curate.leaks or recipe.mix)

    @classmethod
    def prepare(cls, rows: Dataset, build: Build, engine: Engine) -> Self:
        held, literals = held_out(rows.at("templated"), build)
        return cls(build.recipe.curate.leaks == "drop", LeakIndex(held) if held else None, literals)

    def apply(self, batch: Batch) -> Judged:
        if self.index is None:
            return Judged(notes={_NOT_CHECKED: len(batch)})
        if batch.split != "train":
            return Judged()
        copies, variants = self.index.search(Subjects.of(pa.table(batch.columns), self.literals))
        return Judged(copies, variants) if self.drops else Judged(flag=Problems(variants | copies))


FILTER = Leaks

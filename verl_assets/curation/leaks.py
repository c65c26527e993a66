"""`curate.leaks`: training rows that copy, reword or come close to an evaluation row."""

from dataclasses import dataclass
from typing import Self

import pyarrow as pa

from verl_assets.curation.base import Filter, Judged
from verl_assets.curation.held_out import held_out
from verl_assets.curation.leak_index import LeakIndex, Subjects
from verl_assets.digests import digest
from verl_assets.engine.local import Engine
from verl_assets.manifest.splits import training_split
from verl_assets.records.batch import Batch
from verl_assets.stages.build import Build
from verl_assets.stages.dataset import Dataset
from verl_assets.stages.labels import decisions_in
from verl_assets.stages.parts import Part


@dataclass(frozen=True)
class Leaks(Filter):
    reasons = ("leak", "leak_paraphrase")
    needs_all_rows = True

    drops: bool
    trained: str | None
    index: LeakIndex | None
    literals: list[str]
    key: str
    """A digest of the evaluation rows and of the recipe's choice."""

    @classmethod
    def prepare(cls, rows: Dataset, build: Build, engine: Engine) -> Self:
        trained = training_split(rows.splits)
        held, literals = held_out(rows.at("templated"), trained, build)
        action = build.recipe.curate.leaks
        index = LeakIndex(held, finds_paraphrases=bool(action)) if held else None
        key = digest(action, literals, [part.digest() for part in held])
        return cls(action != "report", trained, index, literals, key)

    def cache_key(self, part: Part, start: int) -> str:
        return self.key if self.index and part.split == self.trained else ""

    def apply(self, batch: Batch) -> Judged:
        judged = Judged()
        if self.index is None or batch.split != self.trained:
            return judged
        found = self.index.search(Subjects.of(pa.table(batch.columns), self.literals))
        decisions = decisions_in(batch)
        for at, error in found.items():
            if error.reason == "leak" or decisions[at] != "keep":
                is_dropped = self.drops and error.reason in self.reasons
                (judged.drop if is_dropped else judged.flag)[at] = error
        return judged

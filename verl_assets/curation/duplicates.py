"""`curate.duplicates`: repeats of a prompt within a split."""

import functools
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from verl_assets.compare.hashes import answer_hashes, combine, prompt_hashes
from verl_assets.curation.base import POSITION, Filter, Judged
from verl_assets.engine.local import Engine
from verl_assets.errors import RowError
from verl_assets.formats.kinds import format_for
from verl_assets.recipe.model import Recipe
from verl_assets.records.batch import Batch, Problems
from verl_assets.stages.build import Build
from verl_assets.stages.dataset import Dataset
from verl_assets.stages.parts import StoredPart


@dataclass(frozen=True)
class Duplicates(Filter):
    reasons = ("duplicate", "conflicting_answers")
    needs_all_rows = True

    drops: bool
    repeats: dict[str, np.ndarray]
    """For each split: the repeats' positions, the row that each matched, and 1 if they disagree."""

    @classmethod
    def is_on(cls, recipe: Recipe) -> bool:
        return bool(recipe.curate.duplicates)

    @classmethod
    def prepare(cls, rows: Dataset, build: Build, engine: Engine) -> Self:
        keys = functools.partial(_keys, format_for(build.recipe).answers_conflict)
        repeats = {
            split: _repeats(*np.hstack([_NONE, *engine.map(keys, rows.parts(split))]))
            for split in rows.splits
        }
        return cls(build.recipe.curate.duplicates == "drop", repeats)

    def apply(self, batch: Batch) -> Judged:
        positions, repeats = batch.columns[POSITION].to_numpy(), self.repeats[batch.split]
        start, stop = np.searchsorted(repeats[0], [positions[0], positions[-1] + 1])
        problems = Problems()
        for position, row, disagrees in repeats[:, start:stop].T.tolist():
            words = (
                ("conflicting_answers", f"row {row} has its prompt and another answer")
                if disagrees
                else ("duplicate", f"it repeats row {row}")
            )
            at = position - int(positions[0])  # no filter comes before this one
            problems[at] = RowError(*words, {"split": batch.split, "row": row})
        return Judged(drop=problems) if self.drops else Judged(flag=problems)


_NONE = np.empty((3, 0), np.uint64)


def _keys(answers_conflict: bool, part: StoredPart) -> np.ndarray:
    found = [_NONE]
    for batch in part.batches():
        table = pa.table(batch.columns)
        prompts, answers = prompt_hashes(table, loose=True), answer_hashes(table, loose=True)
        prompts = prompts if answers_conflict else combine(prompts, answers)
        found.append(np.array([prompts, answers, batch.rows.to_numpy().view(np.uint64)]))
    return np.hstack(found)


def _repeats(prompts: np.ndarray, answers: np.ndarray, rows: np.ndarray) -> np.ndarray:
    rows = rows.view(np.int64)
    _, first, group = np.unique(prompts, return_index=True, return_inverse=True)
    leader = first[group]
    matched = np.where(leader == np.arange(len(rows)), -1, rows[leader])
    # Each row of a group that disagrees is matched with one whose answer is not its own.
    dissenters = np.flatnonzero(answers != answers[leader])[::-1]
    dissenter = np.full(len(first), -1)
    dissenter[group[dissenters]] = dissenters
    conflicting = dissenter[group] >= 0
    agreeing = conflicting & (answers == answers[leader])
    matched[agreeing] = rows[dissenter[group[agreeing]]]
    positions = np.flatnonzero(matched >= 0)
    return np.array([positions, matched[positions], conflicting[positions]], np.int64)

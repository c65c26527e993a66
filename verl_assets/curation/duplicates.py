"""Repeats of a prompt within a split."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from verl_assets.curation.hashes import answer_hashes, combine, prompt_hashes
from verl_assets.errors import RowError
from verl_assets.records.batch import Batch, Problems


@dataclass(frozen=True)
class Keys:
    prompts: np.ndarray
    answers: np.ndarray
    rows: np.ndarray


@dataclass(frozen=True)
class Repeats:
    """For each row of a part: the row that it matched or -1, and whether their answers differ."""

    matched: np.ndarray
    conflicting: np.ndarray

    def problems(self, split: str) -> Problems:
        problems = Problems()
        for position in np.flatnonzero(self.matched >= 0).tolist():
            row = int(self.matched[position])
            if self.conflicting[position]:
                reason, detail = (
                    "conflicting_answers",
                    f"row {row} has its prompt and another answer",
                )
            else:
                reason, detail = "duplicate", f"it repeats row {row}"
            problems[position] = RowError(reason, detail, {"split": split, "row": row})
        return problems


def keys_of(batch: Batch) -> Keys:
    table = pa.table(batch.columns)
    prompts, answers = prompt_hashes(table, loose=True), answer_hashes(table, loose=True)
    if "ground_truth" not in batch.columns:  # two demonstrations of one prompt do not conflict
        prompts = combine(prompts, answers)
    return Keys(prompts, answers, batch.rows.to_numpy().copy())


def find_repeats(parts: list[Keys]) -> list[Repeats]:
    prompts = np.concatenate([part.prompts for part in parts])
    answers = np.concatenate([part.answers for part in parts])
    rows = np.concatenate([part.rows for part in parts])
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
    cuts = np.cumsum([len(part.rows) for part in parts])[:-1]
    return list(map(Repeats, np.split(matched, cuts), np.split(conflicting, cuts)))

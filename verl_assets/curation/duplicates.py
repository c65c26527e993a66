"""Rows that share a prompt: `curate.duplicates`, and the two kinds that go without being asked.

By default, a training row that copies a held-out one is set aside, and so are rows that give one
prompt short answers that differ by more than their spelling. Plain repeats stay.
"""

from collections import Counter
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from verl_assets.compare.hashes import combine
from verl_assets.curation import candidates as keys
from verl_assets.curation.base import POSITION, Filter, Judged
from verl_assets.digests import digest
from verl_assets.engine.local import Engine
from verl_assets.errors import RowError
from verl_assets.formats.kinds import format_for
from verl_assets.manifest.splits import is_held_out, training_split
from verl_assets.recipe.model import Recipe
from verl_assets.records.batch import Batch
from verl_assets.records.values import to_json
from verl_assets.stages.build import Build
from verl_assets.stages.dataset import Dataset
from verl_assets.stages.executor import Executor, Step, cache_of
from verl_assets.stages.parts import Part

_REASONS = ("duplicate", "conflicting_answers", "leak")
_DUPLICATE, _CONFLICT, _LEAK = range(3)
_DETAILS = (
    "it repeats row {row}",
    "row {row} has its prompt and another answer",
    "it is a copy of row {row} of {split}",
)
_DEFAULTS = {
    _CONFLICT: "{count:,} rows were set aside for giving one prompt different answers. "
    "`curate: {{duplicates: report}}` keeps them.",
    _LEAK: "{count:,} training rows were set aside as copies of held-out rows. "
    "`curate: {{leaks: report}}` keeps them.",
}
_NONE = np.empty((5, 0), np.int64)


@dataclass(frozen=True)
class Duplicates(Filter):
    reasons = _REASONS
    needs_all_rows = True

    action: str | None
    """`curate.duplicates`."""
    matches: dict[str, np.ndarray]
    """For each split, five lines: a row's position, its reason, and its match's split, number and
    position."""
    records: list[dict[int, Any]]
    """For each split, by position, those of the first rows that were matched."""

    @classmethod
    def is_default(cls, recipe: Recipe) -> bool:
        return not recipe.curate.duplicates

    @classmethod
    def prepare(cls, rows: Dataset, build: Build, engine: Engine) -> Self:
        recipe, executor = build.recipe, Executor(engine, cache_of(build), build.name)
        found = keys.candidates(rows, executor)
        matches = {split: _within(own, at, recipe) for at, (split, own) in enumerate(found.items())}
        trained = training_split(found)
        if trained and not (recipe.curate.leaks or recipe.mix):  # else `Leaks` is on
            both = np.hstack([matches[trained], *_copies(found[trained], found)])
            matches[trained] = both[:, np.argsort(both[0], kind="stable")]
        *_, splits, _, positions = np.hstack([_NONE, *matches.values()])
        records = [
            keys.records_at(rows.parts(split), positions[splits == at], executor)
            for at, split in enumerate(found)
        ]
        return cls(recipe.curate.duplicates, matches, records)

    def _among(self, split: str, start: int, size: int) -> list[tuple[int, int, dict[str, Any]]]:
        """Those of these rows that have a match: the place among them, the reason and the match."""
        matches, splits, found = self.matches[split], list(self.matches), []
        low, high = np.searchsorted(matches[0], [start, start + size])
        for position, kind, other, row, place in matches[:, low:high].T.tolist():
            record = {"record": self.records[other][place]} if place in self.records[other] else {}
            found.append((position - start, kind, {"split": splits[other], "row": row, **record}))
        return found

    def cache_key(self, part: Part, start: int) -> str:
        found = self._among(part.split, start, part.rows)
        return digest(to_json(found)) if found else ""

    def apply(self, batch: Batch) -> Judged:
        judged, unasked = Judged(), Counter[str]()
        start = batch.columns[POSITION][0].as_py()  # no filter comes before this one
        decisions = batch.columns.get("decision")
        for at, kind, matched in self._among(batch.split, start, len(batch)):
            if kind == _CONFLICT and decisions is not None and decisions[at].is_valid:
                continue  # somebody has looked at this row's answer
            error = RowError(_REASONS[kind], _DETAILS[kind].format(**matched), matched)
            if kind != _LEAK and self.action == "report":
                judged.flag[at] = error
            elif judged.drop.setdefault(at, error) is error and (kind == _LEAK or not self.action):
                unasked[_DEFAULTS[kind]] += 1
        judged.notes.update(unasked)
        return judged


def screening_steps(_: Build) -> list[Step]:
    return [keys.SCREENING]


def _within(rows: np.ndarray, split: int, recipe: Recipe) -> np.ndarray:
    """The matches within one split."""
    has_one_answer = format_for(recipe).answers_conflict
    prompts = rows[keys.PROMPT]
    if not recipe.curate.duplicates:
        if not (has_one_answer and _compares_answers(recipe)):
            return _NONE
        rows = rows[:, rows[keys.IS_SHORT] > 0]
        prompts = combine(rows[keys.PROMPT], rows[keys.SETUP])
    answers = rows[keys.ANSWER]
    matched, conflicts = _matched(prompts if has_one_answer else combine(prompts, answers), answers)
    listed = np.flatnonzero(matched >= 0 if recipe.curate.duplicates else conflicts)
    kinds = np.where(conflicts[listed], _CONFLICT, _DUPLICATE)
    return _matches(rows[:, listed], kinds, split, rows[:, matched[listed]])


def _compares_answers(recipe: Recipe) -> bool:
    """A judge, or tests that are run, may accept one reply for two different ground truths."""
    scorer = recipe.reward and recipe.reward.resolved_scorer
    return not (scorer and (scorer.runs_code or scorer.cost == "paid" or scorer.style == "model"))


def _matched(prompts: np.ndarray, answers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each row, the one that it repeats or contradicts, or -1; and whether it contradicts."""
    _, first, group = np.unique(prompts, return_index=True, return_inverse=True)
    leader = first[group]
    matched = np.where(leader == np.arange(len(prompts)), -1, leader)
    # Each row of a group that disagrees is matched with one whose answer is not its own.
    dissenters = np.flatnonzero(answers != answers[leader])[::-1]
    dissenter = np.full(len(first), -1)
    dissenter[group[dissenters]] = dissenters
    conflicts = dissenter[group] >= 0
    agreeing = conflicts & (answers == answers[leader])
    matched[agreeing] = dissenter[group[agreeing]]
    return matched, conflicts


def _copies(train: np.ndarray, found: dict[str, np.ndarray]) -> list[np.ndarray]:
    """The training rows that copy a row of each held-out split. `train_small` is not one."""
    copies = []
    for at, (split, held) in enumerate(found.items()):
        if is_held_out(split) and held.size:
            words, first = np.unique(held[keys.WORDS], return_index=True)
            nearest = np.searchsorted(words, train[keys.WORDS]).clip(max=len(words) - 1)
            is_copy = words[nearest] == train[keys.WORDS]
            copies.append(_matches(train[:, is_copy], _LEAK, at, held[:, first[nearest[is_copy]]]))
    return copies


def _matches(
    rows: np.ndarray, kinds: np.ndarray | int, split: int, others: np.ndarray
) -> np.ndarray:
    lines = rows[keys.POSITION], kinds, split, others[keys.ROW], others[keys.POSITION]
    return np.array([np.broadcast_to(line, rows.shape[1]).astype(np.int64) for line in lines])

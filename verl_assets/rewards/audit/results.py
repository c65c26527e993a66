"""The rulings on a table's rows, in the forms that a build and `check` report them in."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa

from verl_assets.records.batch import Problems
from verl_assets.records.values import to_json
from verl_assets.rewards.audit.faults import Doubt, doubt_for
from verl_assets.rewards.audit.trial import RowOutcome, Ruling

_PASSES = (RowOutcome.SOLUTION, RowOutcome.RESPELLED)


@dataclass
class Rulings:
    distinct: list[Ruling]
    chosen: np.ndarray
    """For each row, the position of its ruling among those."""
    note: str = ""

    @classmethod
    def for_all(cls, rows: int, outcome: RowOutcome, note: str = "") -> Self:
        return cls([Ruling(outcome)], np.zeros(rows, int), note)

    def settled(self) -> Self:
        """Where most rows get full reward for a right reply, a row that does not has failed."""
        full = np.array([ruling.has_full_reward for ruling in self.distinct])[self.chosen]
        if 2 * full.sum() > (self.outcomes() != RowOutcome.FAILED).sum():
            self.distinct = [
                Ruling(RowOutcome.FAILED, ruling.shortfall) if ruling.shortfall else ruling
                for ruling in self.distinct
            ]
        return self

    def outcomes(self) -> np.ndarray:
        return np.array([ruling.outcome for ruling in self.distinct], np.int8)[self.chosen]

    def failures(self) -> Problems:
        failed = np.flatnonzero(self.outcomes() == RowOutcome.FAILED).tolist()
        errors = {at: self.distinct[self.chosen[at]].failure for at in failed}
        return Problems({at: error for at, error in errors.items() if error})

    def add_doubt(self, row: int, doubt: Doubt) -> None:
        """For one row, which may have shared its ruling with others."""
        ruling = self.distinct[self.chosen[row]]
        self.chosen[row] = len(self.distinct)
        self.distinct.append(replace(ruling, doubts=[*ruling.doubts, doubt]))

    def doubts(self, *, with_failures: bool) -> pa.Array | None:
        """For each row, null or a JSON list of `Doubt`s. None if no row has any."""
        found = [doubts_of(r) if with_failures else r.doubts for r in self.distinct]
        if not any(found):
            return None
        return pa.array([to_json(d) if d else None for d in found], pa.string()).take(self.chosen)


def doubts_of(ruling: Ruling) -> list[Doubt]:
    """For a row that is kept whatever its ruling."""
    return [doubt_for(ruling.failure)] if ruling.failure else ruling.doubts


def counts_of(outcomes: np.ndarray) -> tuple[dict[str, int], dict[str, int]]:
    """The rows by outcome, and those that passed by what won them, as a manifest has them."""
    rows, evidence = Counter[str](), Counter[str]()
    sizes: Mapping[int, int] = dict(enumerate(np.bincount(outcomes).tolist()))
    for outcome in (outcome for outcome in RowOutcome if sizes.get(outcome)):
        rows["passed" if outcome in _PASSES else outcome.name.lower()] += sizes[outcome]
        if outcome in _PASSES:
            evidence[outcome.name.lower()] += sizes[outcome]
    return dict(rows), dict(evidence)

"""What the audit of a sample adds to the findings of the first pass."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from verl_assets.records.batch import positions_by_value
from verl_assets.records.values import from_json
from verl_assets.rewards.audit.faults import Doubt, wrong_outscores_right
from verl_assets.rewards.audit.function import RewardFunction
from verl_assets.rewards.audit.results import Rulings, doubts_of
from verl_assets.rewards.audit.rows import SAMPLED_ROWS, AuditedRow
from verl_assets.rewards.audit.trial import RowOutcome, Ruling, Trial
from verl_assets.schema.findings import Findings

OUTSCORES = "wrong_outscores_right"


class Candidate(NamedTuple):
    """A row that may be in the sample, with what the first pass made of it."""

    rank: int
    split: str
    number: int
    """Its `extra_info.index`, or what stands for that."""
    row: AuditedRow
    outcome: RowOutcome
    doubts: str | None
    """As JSON."""


def lowest_ranked(candidates: list[Candidate]) -> list[Candidate]:
    return sorted(candidates, key=lambda candidate: candidate.rank)[:SAMPLED_ROWS]


def ruled(sample: Sequence[Candidate], trials: Sequence[Trial]) -> list[tuple[Candidate, Ruling]]:
    """Each row that was tried. One that the first pass has judged is not failed by comparison."""
    rulings = [trial.ruling for trial in trials]
    if rulings and all(candidate.outcome is RowOutcome.NOT_SAMPLED for candidate in sample):
        rulings = Rulings(rulings, np.arange(len(rulings))).settled().distinct
    pairs = zip(sample, rulings, strict=False)
    return [pair for pair in pairs if pair[0].outcome is not RowOutcome.FAILED]


def new_doubts(candidate: Candidate, ruling: Ruling) -> list[Doubt]:
    known = [Doubt(*words) for words in from_json(candidate.doubts or "[]")]
    return [doubt for doubt in doubts_of(ruling) if doubt not in known]


def add_doubts(findings: Findings, doubts: pa.Array | None, rows: np.ndarray) -> None:
    """`doubts` has null or a JSON list for each of `rows`."""
    for text, here in ({} if doubts is None else positions_by_value(doubts)).items():
        for code, fault, effect, fix in from_json(text):
            findings.add(False, code, (fault, effect, fix), rows[here].tolist())


def outscoring_terms(function: RewardFunction) -> Iterator[Doubt]:
    """Where the terms can together be worth more than being right, which takes no call to see."""
    for route in function.routes.values():
        least, most = (sum(span[end] for span in route.terms.values()) for end in (0, 1))
        if route.lowest + most > route.full + least + 1e-6:
            yield wrong_outscores_right(
                f"with {', '.join(route.terms)}, the best wrong one gets {route.lowest + most:g} "
                f"and the worst right one {route.full + least:g}"
            )

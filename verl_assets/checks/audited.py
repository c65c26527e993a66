"""The audit of a file that `check` is given: the same two passes as in a build, with no cache."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from verl_assets.records.batch import positions_by_value
from verl_assets.records.table import single
from verl_assets.rewards.audit import findings as sampling
from verl_assets.rewards.audit.auditor import SAMPLE_CALLS, Auditor
from verl_assets.rewards.audit.faults import doubt_for
from verl_assets.rewards.audit.findings import OUTSCORES, Candidate
from verl_assets.rewards.audit.function import RewardFunction
from verl_assets.rewards.audit.grader import NotRunError, grader_for
from verl_assets.rewards.audit.probes import reply_formats
from verl_assets.rewards.audit.rows import SAMPLED_ROWS, AuditedTable, sample_ranks
from verl_assets.rewards.audit.traits import RewardTraits
from verl_assets.rewards.audit.trial import RowOutcome, Ruling
from verl_assets.schema.findings import Findings
from verl_assets.scorers import routed_scorer, scorers
from verl_assets.scorers.base import Scorer

_UNTESTED = "Their rewards are untested."


@dataclass(frozen=True)
class FileAudit:
    function: RewardFunction
    declared: Scorer | None
    """The scorer that one of our own exports names."""
    reply: str | None
    opens_thinking: bool

    def can_run(self, findings: Findings, rows: int) -> bool:
        """Loads the function, and adds a finding if verl could not use it."""
        grader = grader_for(self.function)
        try:
            grader.require_running()
        except NotRunError as error:
            words = "the reward function cannot run here", _UNTESTED, str(error)
            findings.add(True, "reward_not_run", words, count=rows)
            return False
        if fault := grader.signature_fault:
            words = (
                f"verl calls a reward function by keyword, and this one refuses that ({fault})",
                "Every rollout fails.",
                "Name its parameters data_source, solution_str, ground_truth and extra_info, or "
                "build with `reward.function`, whose reward.py adapts it.",
            )
            findings.add(True, "reward_signature", words, count=rows)
        return not fault

    def screen(self, table: pa.Table, indexes: np.ndarray, findings: Findings) -> list[Candidate]:
        """The first pass over rows with no error. Returns those that may be in the sample."""
        candidates = []
        for source, here in positions_by_value(single(table["data_source"])).items():
            if (auditor := self._auditor(source)) is None:
                why = "verl has no scorer for them, or it would run their code unconfined."
                _add_untested(findings, len(here), why)
                continue
            rows, numbers = table.take(here), indexes[here]
            rulings = auditor.screen(AuditedTable(rows, auditor.traits), numbers)
            outcomes, doubts = rulings.outcomes(), rulings.doubts(with_failures=False)
            sampling.add_doubts(findings, doubts, numbers)
            for at in rulings.failures():
                self._add_failure(findings, rulings.distinct[rulings.chosen[at]], int(numbers[at]))
            counts = Counter(outcomes.tolist())
            _add_untested(
                findings, counts[RowOutcome.NOT_AUDITED], "No right reply can be written."
            )
            if unrun := counts[RowOutcome.NOT_RUN]:
                words = "the reward function cannot run here", _UNTESTED, rulings.note
                findings.add(True, "reward_not_run", words, count=unrun)
                continue
            ranks = sample_ranks(numbers)
            low = np.argsort(ranks, kind="stable")[:SAMPLED_ROWS]
            drawn = AuditedTable(rows.take(low), auditor.traits).sample_rows()
            for at, row in zip(low.tolist(), drawn, strict=True):
                known = None if doubts is None else doubts[at].as_py()
                outcome = RowOutcome(outcomes[at])
                candidates.append(
                    Candidate(int(ranks[at]), "", int(numbers[at]), row, outcome, known)
                )
        return sampling.lowest_ranked(candidates)

    def try_sample(self, sample: Sequence[Candidate], findings: Findings, rows: int) -> None:
        """The second pass. Rows of several scorers share the budget of a slow or paid reward."""
        by_scorer: dict[Scorer, list[Candidate]] = {}
        for candidate in sample:
            scorer = self._scorer(candidate.row.case["data_source"])
            by_scorer.setdefault(scorer, []).append(candidate)
        tried = 0
        for some in by_scorer.values():
            auditor = self._auditor(some[0].row.case["data_source"], len(by_scorer))
            assert auditor
            trials = auditor.sample([candidate.row for candidate in some]).trials
            tried += len(trials)
            for candidate, ruling in sampling.ruled(some, trials):
                if ruling.failure:
                    self._add_failure(findings, ruling, candidate.number)
                    continue
                for doubt in sampling.new_doubts(candidate, ruling):
                    findings.add(doubt.code == OUTSCORES, doubt.code, doubt[1:], [candidate.number])
        if any(candidate.outcome is RowOutcome.NOT_SAMPLED for candidate in sample):
            why = f"The reward is slow or calls a server, so only {tried:,} rows had every test."
            _add_untested(findings, rows - tried, why)

    def _scorer(self, source: str) -> Scorer:
        return self.declared or routed_scorer(source) or scorers()["external"]

    def _auditor(self, source: str, sharing: int = 1) -> Auditor | None:
        function, scorer = self.function, self._scorer(source)
        if function.is_verls and (scorer != routed_scorer(source) or scorer.runs_code):
            return None
        traits = RewardTraits(
            scorer,
            reply_formats(scorer, function.is_own, self.reply),
            is_own=function.is_own,
            reads_extra_info=function.reads_extra_info,
            thinking=function.thinking,
            opens_thinking=self.opens_thinking,
        )
        calls = SAMPLE_CALLS // sharing if sharing > 1 else None
        return Auditor(function, traits, "slow" if scorer.runs_code else "quick", calls=calls)

    def _add_failure(self, findings: Findings, ruling: Ruling, index: int) -> None:
        assert ruling.failure
        code, fault, effect, fix = doubt_for(ruling.failure)
        if code == "cannot_be_won":
            fix += " --reply gives the function's reply format."
            if self.opens_thinking:
                fix += " The chat template writes <think>, so no reply starts with it."
        findings.add(True, code, (fault, effect, fix), [index], example=ruling.failure.detail)


def _add_untested(findings: Findings, count: int, why: str) -> None:
    if count > 0:
        findings.add(
            False, "not_audited", ("some rows were not audited", why, _UNTESTED), count=count
        )

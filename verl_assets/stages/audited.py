"""The audit as a step of a build: the cached report on its sample, and its verdict."""

import functools
import weakref
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import msgspec
import numpy as np
import pyarrow as pa

from verl_assets.checks.rows import DOUBTS
from verl_assets.checks.statements import MANY_RIGHT_OUTPUTS
from verl_assets.digests import digest
from verl_assets.engine.local import open_engine
from verl_assets.manifest.model import AuditCounts
from verl_assets.recipe.model import Recipe
from verl_assets.records.batch import Batch
from verl_assets.rewards.audit import findings as sampling
from verl_assets.rewards.audit.findings import OUTSCORES, Candidate
from verl_assets.rewards.audit.grader import NotRunError, graders
from verl_assets.rewards.audit.results import counts_of, doubts_of
from verl_assets.rewards.audit.rows import SAMPLED_ROWS, sample_ranks
from verl_assets.rewards.audit.trial import RowOutcome, Ruling, Scored
from verl_assets.schema.findings import Finding, Findings
from verl_assets.schema.verdicts import Check, Verdict
from verl_assets.stages.build import Build
from verl_assets.stages.dataset import Dataset
from verl_assets.stages.parts import Part
from verl_assets.stages.screening import OUTCOME, RecipeAudit, enforces

AUDIT = Check(
    "reward_audit",
    "The real reward function pays a right reply, and not a wrong or empty one.",
    blocking=False,
)
_PARTS_READ = 4
_ROWS_READ = 64_000
"""The sample is drawn from about so many rows of each split, so that its cost does not grow."""
_AUDIT_REASONS = ("reward_", "won_by_", "cannot_be_won")
_NEEDS_FORMAT = "The prompts name no reply format, and a bare answer is not paid."


class AuditReport(msgspec.Struct):
    counts: AuditCounts | None = None
    """None where the recipe has no reward of its own."""
    findings: list[Finding] = []
    """Those of the sample and of the terms. The `file` of each is its split."""
    fatal: str = ""
    """Why no export may be built with this reward."""

    def add_to(self, findings: Findings, split: str) -> None:
        """Add a split's findings to those of its file."""
        own = {(each.code, each.fault): each for each in self.findings if each.file == split}
        findings.extend(Findings(split, own))


_REPORTS: weakref.WeakKeyDictionary[Dataset, AuditReport] = weakref.WeakKeyDictionary()


def audit_report(rows: Dataset, build: Build) -> AuditReport:
    """Of a build's rows, at the rewarded stage or a later one. The sample is tried only once."""
    rows = rows.at("rewarded")
    if rows not in _REPORTS:
        report = _sampled(rows, build) if build.recipe.reward else AuditReport()
        report.findings += _ungradable(rows)
        _REPORTS[rows] = _with_terms(report, rows, build)
    return _REPORTS[rows]


def _ungradable(rows: Dataset) -> list[Finding]:
    """The rows that were set aside because their tests accept only one of several outputs."""
    if not any(MANY_RIGHT_OUTPUTS in counts.reasons for counts in rows.summary.splits.values()):
        return []
    findings = {split: Findings(split) for split in rows.splits}
    for entry in map(msgspec.json.decode, rows.rejected_lines()):
        if entry["reason"] == MANY_RIGHT_OUTPUTS:
            fault, _, fix = entry["detail"].partition(". ")
            words = fault, "Such rows are set aside.", fix
            findings[entry["split"]].add(False, MANY_RIGHT_OUTPUTS, words, [entry["row"]])
    return [finding for split in findings.values() for finding in split.found.values()]


def _sampled(rows: Dataset, build: Build) -> AuditReport:
    audit, found = RecipeAudit.of(build), rows.summary
    counts = AuditCounts(dict(found.audit), found.audit_note, dict(found.evidence))
    if "not_run" in counts.rows:
        return AuditReport(counts, fatal=counts.note)
    if audit.auditor is None:
        return AuditReport(counts)
    key = digest(audit, build.recipe.reward, [stage.edition for stage in rows.chain]).encode()
    cache = audit.auditor.cache
    if stored := cache.get([key]).get(key):
        return msgspec.convert(stored, AuditReport)
    try:
        with graders():
            report = _tried(audit, rows, counts)
    except NotRunError as error:
        counts = AuditCounts({"not_run": sum(counts.rows.values())}, str(error))
        return AuditReport(counts, fatal=counts.note)
    cache.put({} if report.fatal else {key: report})
    return report


def _tried(audit: RecipeAudit, rows: Dataset, counts: AuditCounts) -> AuditReport:
    assert audit.auditor
    sample: list[Candidate] = []
    with open_engine("local") as engine:
        for drawn in engine.map(functools.partial(_draw, audit), _drawn_parts(rows)):
            sample = sampling.lowest_ranked([*sample, *drawn])
    sampled = audit.auditor.sample([candidate.row for candidate in sample])
    ruled = sampling.ruled(sample, sampled.trials)
    findings = {split: Findings(split) for split in rows.splits}
    for candidate, ruling in ruled:
        for doubt in sampling.new_doubts(candidate, ruling):
            findings[candidate.split].add(False, doubt.code, doubt[1:], [candidate.number])
    lacks_format = any(ruling.needs_format for _, ruling in ruled)
    note = " ".join(filter(None, [counts.note, sampled.note, _NEEDS_FORMAT * lacks_format]))
    report = AuditReport(
        _recounted(counts, ruled, note),
        [finding for split in findings.values() for finding in split.found.values()],
    )
    failures = [ruling.failure for _, ruling in ruled if ruling.failure]
    if 2 * len(failures) > len(ruled) and enforces(audit.recipe):
        report.fatal = (
            f"{len(failures):,} of the {len(ruled):,} rows that the audit tried have failed. The "
            f"first is {failures[0].reason}: {failures[0].detail}."
        )
    return report


def _drawn_parts(rows: Dataset) -> Iterator[tuple[Part, int]]:
    """A few parts of each split, chosen by seed, and how many rows to read of each."""
    for split in rows.splits:
        parts, read = [part for part in rows.parts(split) if part.rows], 0
        share = _ROWS_READ // max(min(len(parts), _PARTS_READ), 1)
        for count, at in enumerate(np.argsort(sample_ranks(np.arange(len(parts)), split))):
            if count >= _PARTS_READ and read >= SAMPLED_ROWS:
                break
            yield parts[at], share
            read += parts[at].rows


def _draw(audit: RecipeAudit, drawn: tuple[Part, int]) -> list[Candidate]:
    """The rows of lowest rank in a part's first batches."""
    (part, wanted), found = drawn, list[Candidate]()
    for batch in filter(len, part.batches()):
        found = sampling.lowest_ranked([*found, *_candidates(audit, batch)])
        if (wanted := wanted - len(batch)) <= 0:
            break
    return found


def _candidates(audit: RecipeAudit, batch: Batch) -> Iterator[Candidate]:
    ranks = sample_ranks(batch.rows.to_numpy(), batch.split)
    is_low = np.isin(np.arange(len(batch)), np.argsort(ranks, kind="stable")[:SAMPLED_ROWS])
    batch = batch.filter(pa.array(is_low))
    doubts = batch.columns.get(DOUBTS, pa.nulls(len(batch))).to_pylist()
    rows = audit.table(batch, is_sample=True).sample_rows()
    for at, rank in enumerate(ranks[is_low].tolist()):
        outcome = RowOutcome(batch.columns[OUTCOME][at].as_py())
        yield Candidate(rank, batch.split, batch.rows[at].as_py(), rows[at], outcome, doubts[at])


def _recounted(
    counts: AuditCounts, ruled: list[tuple[Candidate, Ruling]], note: str
) -> AuditCounts:
    """The sample's outcome for a row takes the place of the first pass's."""
    before = counts_of(np.array([candidate.outcome for candidate, _ in ruled], int))
    after = counts_of(np.array([ruling.outcome for _, ruling in ruled], int))
    rows, evidence = (
        dict(Counter(new) + (Counter(total) - Counter(old)))
        for total, old, new in zip((counts.rows, counts.evidence), before, after, strict=True)
    )
    return AuditCounts(rows, note, evidence)


def _with_terms(report: AuditReport, rows: Dataset, build: Build) -> AuditReport:
    recipe, function = build.recipe, build.reward_function
    is_skipped = recipe.reward and recipe.reward.audit == "skip"
    doubt = next(sampling.outscoring_terms(function), None) if function and not is_skipped else None
    if doubt:
        count = sum(counts.rows_out for counts in rows.summary.splits.values())
        report.findings.insert(0, Finding(rows.splits[0], False, *doubt, count))
    outscoring = next((each for each in report.findings if each.code == OUTSCORES), None)
    if outscoring and enforces(recipe) and not report.fatal:
        report.fatal = f"{OUTSCORES}: {outscoring.listed().message}"
    return report


def is_audited(recipe: Recipe) -> bool:
    """A mix's rows were audited in its parts, so only its own terms are."""
    return bool(recipe.reward or (recipe.mix and recipe.mix.reward.terms))


def judge_audit(rows: Dataset, build: Build) -> Verdict:
    """Passes only if some row was won and none failed. It blocks where the reward is at fault."""
    report = audit_report(rows, build)
    counts = report.counts.rows if report.counts else {}
    if report.fatal:
        mode = "skip" if "not_run" in counts else "report"
        fix = f"To build all the same, set `reward.audit: {mode}`." if build.recipe.reward else ""
        return Verdict(replace(AUDIT, blocking=True), False, report.fatal, fix)
    if report.counts is None:
        return Verdict(AUDIT, True, "No term can make a wrong reply outscore a right one.")
    passed = bool(counts.keys() & {"passed", "echo_only"}) and "failed" not in counts
    examples = (entry for split in rows.summary.splits.values() for entry in split.examples)
    failed = [entry for entry in examples if entry["reason"].startswith(_AUDIT_REASONS)]
    return Verdict(AUDIT, passed, str(report.counts), rows=failed, count=counts.get("failed", 0))


class RowAudit(msgspec.Struct):
    """What the audit tries on one row, and finds."""

    outcome: str
    note: str = ""
    attempts: list[Scored] = []
    faults: list[str] = []


def tried_on(build: Build, batch: Batch) -> RowAudit | None:
    """For one row with the rewarded stage's columns. None where the recipe has no reward.

    The row is tried as one of the sample is. A slow or paid reward is never called for it.
    """
    if build.recipe.reward is None:
        return None
    audit = RecipeAudit.of(build)
    if audit.auditor is None:
        return RowAudit("not_audited", audit.why_not)
    [row] = audit.table(batch, is_sample=True).sample_rows()
    try:
        with graders():
            trial = audit.auditor.retraced(row)
    except NotRunError as error:
        return RowAudit("not_run", str(error))
    if trial is None:
        return RowAudit("not_sampled", "The reward is slow or paid, and this row was not tried.")
    [outcome] = counts_of(np.array([trial.ruling.outcome]))[0]
    failure = trial.ruling.failure
    faults = [f"{doubt.code}: {doubt.fault}" for doubt in doubts_of(trial.ruling)]
    return RowAudit(outcome, failure.detail if failure else "", trial.scored, faults)

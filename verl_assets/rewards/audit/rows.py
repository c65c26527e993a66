"""The audit of a table: each row can be won by a right reply, and not by a wrong or empty one."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from verl_assets.records.batch import Problems
from verl_assets.records.table import single
from verl_assets.records.values import to_json, to_text
from verl_assets.rewards.audit.asked import names_no_format, other_formats_asked
from verl_assets.rewards.audit.function import RewardFunction
from verl_assets.rewards.audit.grader import Case, Grader, NotRunError, Scores, grader_for
from verl_assets.rewards.audit.probes import reply_formats
from verl_assets.rewards.audit.trial import Facts, Ruling, Terms, Trial, doubt_for
from verl_assets.scorers.base import Scorer

CHEATED_ROWS = 200
"""Cheats show a fault of the reward more than of a row, so a split's first rows stand for all."""
_MAX_REMEMBERED = 200_000
_NO_RIGHT_REPLY = "No right reply can be written for some rows: `reward.solution` can name one."
_WEARS_OUT = "The reward function ended its process after many calls, as it would in training."


@dataclass
class Audited:
    problems: Problems = field(default_factory=Problems)
    doubts: pa.Array | None = None
    """For each row, null or a JSON list of `Doubt`s."""
    counts: Counter[str] = field(default_factory=Counter)
    """Rows that `passed`, `failed`, were `not_audited` (no right reply exists) or `not_run`."""
    evidence: Counter[str] = field(default_factory=Counter)
    """Those that passed, by `Ruling.evidence`."""
    note: str = ""


def cases_of(table: pa.Table, function: RewardFunction) -> list[Case]:
    """The arguments that verl would pass for each row of an RL table, less the reply."""
    truths = single(table["reward_model"]).field("ground_truth").to_pylist()
    has_info = function.reads_extra_info and "extra_info" in table.column_names
    infos = single(table["extra_info"]).to_pylist() if has_info else [{}] * len(truths)
    return [
        {"data_source": source, "ground_truth": truth, "extra_info": info}
        for source, truth, info in zip(table["data_source"].to_pylist(), truths, infos, strict=True)
    ]


@dataclass(frozen=True)
class Audit:
    function: RewardFunction | None
    scorer: Scorer
    reply: str | None = None
    full_reward: float = 1.0
    may_run_code: bool = False
    mode: str = "enforce"

    @property
    def why_not(self) -> str:
        if self.mode == "skip":
            return "The audit is off: `reward.audit` is skip."
        if self.function is None:
            return "No right reply can be written for this reward."
        if self.scorer.runs_code and not self.may_run_code:
            return "No code was run: `reward.run_code` is not set."
        return ""

    def run(self, table: pa.Table, given: Mapping[str, list[Any]] | None = None) -> Audited:
        """`given` may have each row's `solution` and `wrong`, and the first rows' `worked`."""
        if self.why_not or self.function is None:
            return Audited(counts=Counter(not_audited=len(table)), note=self.why_not)
        grader = grader_for(self.function)
        try:
            grader.require_running()
            rulings, groups = self._rulings(table, given or {}, grader)
        except NotRunError as error:
            return Audited(counts=Counter(not_run=len(table)), note=str(error))
        audited = self._tally(rulings, groups)
        notes = [_WEARS_OUT] if grader.wears_out else []
        notes += [_NO_RIGHT_REPLY] if audited.counts["not_audited"] else []
        if any(r.needs_format for r in rulings) and names_no_format(single(table["prompt"])):
            notes.append("The prompts name no reply format, and a bare answer is not paid.")
        return replace(audited, note=" ".join(notes))

    def _rulings(
        self, table: pa.Table, given: Mapping[str, list[Any]], grader: Grader
    ) -> tuple[list[Ruling], np.ndarray]:
        """One for each distinct input, and which of them each row has."""
        function = grader.function
        formats = reply_formats(self.scorer, function.is_own, self.reply)
        terms = Terms(
            self.scorer, formats, self.full_reward, function.is_own, function.reads_extra_info
        )
        prompts = single(table["prompt"])
        asked = other_formats_asked(prompts, formats if terms.knows_format else ())
        is_cheated = _indexes(table) < CHEATED_ROWS
        is_alone = function.reads_extra_info or not given.keys() <= {"worked"}
        firsts, groups = _distinct(table, asked, is_cheated | is_alone)

        def text(name: str, at: int) -> str | None:
            value = given[name][at] if at < len(given.get(name, ())) else None
            return None if value in (None, "") else to_text(value)

        read = ["data_source", "reward_model", *["extra_info"] * function.reads_extra_info]
        cases = cases_of(
            table.select([n for n in read if n in table.column_names]).take(firsts), function
        )
        facts = [
            Facts(
                case["ground_truth"],
                text("solution", at),
                text("wrong", at),
                int(asked[at]),
                prompts[at][-1]["content"].as_py() if is_cheated[at] else None,
                text("worked", at),
            )
            for case, at in zip(cases, firsts.tolist(), strict=True)
        ]
        return _remembered(terms, cases, facts, grader), groups

    def _tally(self, rulings: list[Ruling], groups: np.ndarray) -> Audited:
        audited, sizes = Audited(), np.bincount(groups).tolist()
        echoes = sum(size for r, size in zip(rulings, sizes, strict=True) if r.outcome == "passed")
        if 2 * echoes > len(groups):  # so the ground truth is a right reply after all
            rulings = [Ruling("failed", failure=r.unproven) if r.unproven else r for r in rulings]
        texts: list[str | None] = []
        for ruling, size in zip(rulings, sizes, strict=True):
            audited.counts[ruling.outcome] += size
            audited.evidence.update({ruling.evidence: size} if ruling.evidence else {})
            doubts = [doubt_for(ruling.failure)] if ruling.failure else ruling.doubts
            is_rejected = ruling.failure and self.mode == "enforce"
            texts.append(to_json(doubts) if doubts and not is_rejected else None)
        if any(texts):
            audited.doubts = pa.array(texts, pa.string()).take(groups)
        if self.mode == "enforce":
            failed = np.array([bool(ruling.failure) for ruling in rulings])[groups]
            for at in np.flatnonzero(failed).tolist():
                audited.problems[at] = rulings[groups[at]].failure
        return audited


def _indexes(table: pa.Table) -> np.ndarray:
    info = single(table["extra_info"]) if "extra_info" in table.column_names else None
    if info is not None and "index" in info.type.names and info.field("index").type == pa.int64():
        return np.asarray(info.field("index").fill_null(0).to_numpy())
    return np.arange(len(table))


def _distinct(table: pa.Table, asked: np.ndarray, alone: np.ndarray) -> tuple[np.ndarray, Any]:
    """The first row of each group that the reward cannot tell apart, and each row's group."""
    rows, truths = np.arange(len(table)), single(table["reward_model"]).field("ground_truth")
    if truths.type != pa.string():
        return rows, rows
    keys = asked
    for column in (single(table["data_source"]), truths):
        coded = pc.dictionary_encode(column, null_encoding="encode")
        keys = keys * len(coded.dictionary) + coded.indices.to_numpy()
    _, firsts, groups = np.unique(np.where(alone, -1 - rows, keys), True, True)
    return firsts, groups


def _remembered(
    terms: Terms, cases: list[Case], facts: list[Facts], grader: Grader
) -> list[Ruling]:
    keys = [
        xxhash.xxh3_128_intdigest(to_json([terms.scorer.name, case, known[1:]]).encode())
        for case, known in zip(cases, facts, strict=True)
    ]
    with grader.turn:
        memory = grader.remembered
        if len(memory) > _MAX_REMEMBERED:
            memory.clear()
        new = {key: at for at, key in enumerate(keys) if key not in memory}
        trials = [Trial(terms, facts[at]) for at in new.values()]
        asked = [cases[at] for at in new.values()]
        first = [{**c, "replies": t.first_replies()} for c, t in zip(asked, trials, strict=True)]
        for trial, grade in zip(trials, grader.grade(first), strict=True):
            trial.judge_first(grade)
        second = [{**c, "replies": t.second_replies()} for c, t in zip(asked, trials, strict=True)]
        grades = iter(grader.grade([case for case in second if case["replies"]]))
        for trial, case in zip(trials, second, strict=True):
            trial.judge_second(next(grades) if case["replies"] else Scores())
        memory.update(zip(new, (trial.ruling for trial in trials), strict=True))
        return [memory[key] for key in keys]

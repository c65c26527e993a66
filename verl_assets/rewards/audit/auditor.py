"""The two passes of the audit: a few replies on every row, and every cheat on a sample."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from verl_assets.engine import progress
from verl_assets.errors import RowError
from verl_assets.reads import note_read
from verl_assets.rewards.audit.cache import AuditCache
from verl_assets.rewards.audit.function import RewardFunction
from verl_assets.rewards.audit.grader import Case, grader_for
from verl_assets.rewards.audit.process import (
    ConnectsError,
    NotRunError,
    could_not_score,
    has_user_code,
)
from verl_assets.rewards.audit.results import Rulings
from verl_assets.rewards.audit.rows import AuditedRow, AuditedTable
from verl_assets.rewards.audit.traits import RewardTraits
from verl_assets.rewards.audit.trial import RowOutcome, Ruling, Trial

SAMPLE_CALLS = 200
"""The budget for the sample of a reward that is slow or paid."""
PROGRAM_CALLS = 8000
"""That for the first pass over each split, where a scorer of ours runs programs."""
_CALLS_PER_PROGRAM_ROW = 8
_PROGRAM_SAMPLE_CALLS = 100
_PREVIEWED_PROGRAMS = 3
_TIMED_CALLS = 8
_ROWS_AT_ONCE = 4096
_MAX_REMEMBERED = 200_000
_OUTAGES = ("reward_raised", "reward_timeout")
"""How a function fails when something that it depends on does."""
_NO_RIGHT_REPLY = "No right reply can be written for some rows: `reward.solution` can name one."
_EXITS = "The reward function ended its process after many calls, as it would in training."
_BY_MARGIN = (
    "Right replies were told by their higher score, as they do not get `reward.full_reward`. "
    "Return `acc` beside `score`, or use `reward.terms`."
)


@dataclass
class Sampled:
    """The trials of the first rows of a sample: of all, unless the budget ran out."""

    trials: list[Trial] = field(default_factory=list)
    note: str = ""


@dataclass(frozen=True)
class Auditor:
    function: RewardFunction
    traits: RewardTraits
    declared_cost: str
    """`quick`, `slow` or `paid`, as its scorers say. A user's code may turn out to cost more."""
    settings: dict[str, Any] = field(default_factory=dict)
    """The `reward_kwargs` that it is called with."""
    calls: int | None = None
    """Replaces the usual budget."""
    cache: AuditCache = field(default=AuditCache(), metadata={"key": False})
    is_preview: bool = False

    def screen(self, audited: AuditedTable, indexes: np.ndarray) -> Rulings:
        """The first pass. It leaves to the sample any reward that is too costly for every row."""
        asked = audited.formats_asked()
        try:
            chosen = self._affordable(audited, asked, indexes)
            rulings = self._screened(audited, asked, chosen).settled()
        except ConnectsError:
            return Rulings.for_all(len(indexes), RowOutcome.NOT_SAMPLED)
        except NotRunError as error:
            note_read("service", "could not be run")
            return Rulings.for_all(len(indexes), RowOutcome.NOT_RUN, str(error))
        found = [rulings.distinct[at] for at in np.unique(rulings.chosen)]
        if any(each.failure and each.failure.reason in _OUTAGES for each in found):
            # The cause may be a variable or a file, so the next build tries these rows again.
            note_read("service", "made the reward fail")
        notes = {
            _EXITS: grader_for(self.function).exits_after_many_calls,
            _NO_RIGHT_REPLY: any(each.outcome is RowOutcome.NOT_AUDITED for each in found),
            _BY_MARGIN: any(r.shortfall and r.outcome is not RowOutcome.NOT_AUDITED for r in found),
        }
        rulings.note = " ".join(note for note, applies in notes.items() if applies)
        return rulings

    def _affordable(
        self, audited: AuditedTable, asked: np.ndarray, indexes: np.ndarray
    ) -> np.ndarray:
        """The positions of the rows that the first pass tries."""
        [first] = audited.rows(np.arange(1), asked, with_info=self.traits.reads_extra_info)
        cost = self.cost(first)
        if cost == "quick":
            return np.arange(len(indexes))
        if not (cost == self.declared_cost == "slow"):
            return np.arange(0)
        if self.is_preview:
            return np.flatnonzero(indexes < _PREVIEWED_PROGRAMS)
        calls = self.calls or PROGRAM_CALLS
        rows = calls // _CALLS_PER_PROGRAM_ROW
        self._announce(
            f"This reward is slow, so the audit tries the first {rows:,} rows of each split, in at "
            f"most {calls:,} calls (`reward.audit_calls`). "
            f"Cheats take {_PROGRAM_SAMPLE_CALLS} more."
        )
        return np.flatnonzero(indexes < rows)

    def _screened(self, audited: AuditedTable, asked: np.ndarray, chosen: np.ndarray) -> Rulings:
        """Rows with one answer share a trial. If that fails, each is tried with all that it has."""
        rulings = Rulings.for_all(len(asked), RowOutcome.NOT_SAMPLED)
        groups = audited.groups(asked)[chosen]
        grouped, alone = chosen[groups >= 0], chosen[groups < 0]
        _, firsts, members = np.unique(groups[groups >= 0], return_index=True, return_inverse=True)
        rulings.chosen[grouped] = 1 + members
        rulings.distinct += self._remembered(audited, asked, grouped[firsts])
        with_info = self.traits.reads_extra_info
        if with_info:
            alone = np.union1d(alone, np.flatnonzero(rulings.outcomes() == RowOutcome.FAILED))
        rulings.chosen[alone] = len(rulings.distinct) + np.arange(len(alone))
        for start in range(0, len(alone), _ROWS_AT_ONCE):
            rows = audited.rows(alone[start : start + _ROWS_AT_ONCE], asked, with_info=with_info)
            rulings.distinct += [trial.ruling for trial in self._play(rows, self.declared_cost)]
        return rulings

    def _remembered(self, audited: AuditedTable, asked: np.ndarray, at: np.ndarray) -> list[Ruling]:
        """Most answers of a large dataset come again in every batch."""
        grader, keys = grader_for(self.function), audited.group_keys(at, asked)
        with grader.remembering:
            memory = grader.remembered.setdefault(self.traits, {})
            if len(memory) > _MAX_REMEMBERED:
                memory.clear()
            new = {key: row for key, row in zip(keys, at, strict=True) if key not in memory}
            rows = audited.rows(np.fromiter(new.values(), int), asked, with_info=False)
            trials = self._play(rows, self.declared_cost)
            memory.update(zip(new, (trial.ruling for trial in trials), strict=True))
            return [memory[key] for key in keys]

    def cost(self, row: AuditedRow) -> str:
        """`quick`, `slow` or `paid`. A user's code is measured once, on the first row to come."""
        if self.declared_cost != "quick" or not has_user_code(self.function):
            return self.declared_cost
        grader, forms = grader_for(self.function), (self.traits.formats or ("{answer}",))
        replies = [forms[n % len(forms)].replace("{answer}", f"{n}7") for n in range(_TIMED_CALLS)]
        case = self._case(row, list(map(self.traits.as_generated, replies)))
        with grader.remembering:
            if "cost" not in grader.remembered:
                cost = self.cache.get([b"cost"]).get(b"cost") or grader.measure_cost(case)
                self.cache.put({b"cost": cost})
                grader.remembered["cost"] = cost
            return str(grader.remembered["cost"])

    def sample(self, rows: Sequence[AuditedRow]) -> Sampled:
        """The second pass. Raises NotRunError."""
        cost = self.cost(rows[0]) if rows else "quick"
        if cost == "quick":
            try:
                return Sampled(self._play(rows, cost))
            except ConnectsError:  # it needs the network for some replies only
                cost = "paid"
        if self.is_preview:
            return Sampled(note="A preview tries no cheats on a slow or paid reward.")
        is_only_pass = not (cost == self.declared_cost == "slow")
        budget = (self.calls or SAMPLE_CALLS) if is_only_pass else _PROGRAM_SAMPLE_CALLS
        if is_only_pass:
            what = "is slow" if cost == "slow" else "calls a server"
            self._announce(
                f"This reward {what}, so the audit will make at most {budget:,} calls "
                "(`reward.audit_calls`). It repeats none that an earlier build made."
            )
        trials, calls = self._within(budget, rows, cost)
        note = f"Cheats were tried on {len(trials):,} rows, in {calls:,} calls."
        return Sampled(trials, note)

    def _within(
        self, budget: int, rows: Sequence[AuditedRow], cost: str
    ) -> tuple[list[Trial], int]:
        """The first row goes alone, and shows how many more the budget allows."""
        trials: list[Trial] = []
        spending = _Spending(budget)
        while len(trials) < len(rows) and not spending.is_over:
            size = spending.left * len(trials) // max(budget - spending.left, 1) if trials else 1
            if not (some := rows[len(trials) : len(trials) + size]):
                break
            trials += self._play(some, cost, spending)
        return trials, budget - spending.left

    def _play(
        self, rows: Sequence[AuditedRow], cost: str, spending: "_Spending | None" = None
    ) -> list[Trial]:
        """Runs the rows' trials side by side. Returns those up to the first that could not end."""
        grader, scorer = grader_for(self.function), self.traits.scorer
        trials = [Trial(self.traits, row.facts) for row in rows]
        steps = [trial.steps() for trial in trials]
        wanted, ended = {at: next(each) for at, each in enumerate(steps)}, len(rows)
        while wanted:
            for at, replies in list(wanted.items()) if spending else ():
                calls = len(replies) * scorer.requests_per_reply(rows[at].facts.truth)
                if at >= ended or (spending and not spending.allows(calls)):
                    ended = min(ended, at)
                    del wanted[at]
            cases = [self._case(rows[at], replies) for at, replies in wanted.items()]
            grades = grader.grade(cases, self.cache, cost, offline=cost == "quick")
            for at, grade in zip(list(wanted), grades, strict=True):
                if cost == "paid" and isinstance(grade, RowError) and grade.reason in _OUTAGES:
                    raise could_not_score(grade.detail)
                try:
                    wanted[at] = steps[at].send(grade)
                except StopIteration:
                    del wanted[at]
        return trials[:ended]

    def retraced(self, row: AuditedRow) -> Trial | None:
        """One row's trial. None if that would take a new call of a slow or paid reward."""
        if self.cost(row) == "quick":
            with suppress(ConnectsError):
                return self._play([row], "quick")[0]
        trial, grader = Trial(self.traits, row.facts), grader_for(self.function)
        steps = trial.steps()
        with suppress(StopIteration):
            replies = next(steps)
            while (grade := grader.recall(self._case(row, replies), self.cache)) is not None:
                replies = steps.send(grade)
        return trial if trial.scored else None

    def _case(self, row: AuditedRow, replies: list[str]) -> Case:
        return {**row.case, **self.settings, "replies": replies}

    def _announce(self, text: str) -> None:
        if text not in (said := grader_for(self.function).remembered):
            said[text] = True
            progress.announce(text)


@dataclass
class _Spending:
    """Calls that the cache answers count too, so that every build tries the same rows."""

    left: int
    is_over: bool = False

    def allows(self, calls: int) -> bool:
        if calls > self.left:
            self.is_over = True
            return False
        self.left -= calls
        return True

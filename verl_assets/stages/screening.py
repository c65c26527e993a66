"""How a recipe is audited, and the audit's first pass over each batch of its rows."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from verl_assets.checks.rows import DOUBTS
from verl_assets.checks.statements import doubt_of, prompt_faults
from verl_assets.digests import code_digest, digest
from verl_assets.errors import RowError
from verl_assets.formats.kinds import formats
from verl_assets.recipe.model import Recipe
from verl_assets.recipe.reward import Reward
from verl_assets.records.batch import Batch, Columns, Problems, positions
from verl_assets.records.ledger import Summary
from verl_assets.rewards.audit.auditor import Auditor
from verl_assets.rewards.audit.cache import AuditCache
from verl_assets.rewards.audit.faults import Doubt
from verl_assets.rewards.audit.function import RewardFunction
from verl_assets.rewards.audit.probes import reply_formats
from verl_assets.rewards.audit.results import Rulings, counts_of
from verl_assets.rewards.audit.rows import AuditedTable
from verl_assets.rewards.audit.traits import RewardTraits
from verl_assets.rewards.audit.trial import RowOutcome
from verl_assets.stages.assembly import Assembly
from verl_assets.stages.build import Build
from verl_assets.stages.labels import without_corrected
from verl_assets.stages.setting_shapes import shapes_in
from verl_assets.templates.template import field_or_template

AUDITS = "audit"
"""The folder of the cache that holds what each reward has answered."""
OUTCOME = "audit_outcome"
"""The rewarded stage's column with each row's `RowOutcome` in the first pass."""


@dataclass(frozen=True)
class RecipeAudit:
    recipe: Recipe = field(metadata={"key": False})
    auditor: Auditor | None = None
    why_not: str = ""
    libraries: str = ""
    """Changes when a package is installed for the reward function."""

    @classmethod
    def of(cls, build: Build) -> Self:
        """For a recipe that has a `reward`."""
        recipe, reward, function = build.recipe, build.recipe.reward, build.reward_function
        assert reward
        if why_not := _why_not(reward, function):
            return cls(recipe, why_not=why_not)
        assert function
        scorer, cost, judge = reward.resolved_scorer, function.cost, reward.second_opinion
        settings = {}
        if function.needs:  # a second opinion whose server is known only at launch is left out
            cost, judge, settings["second_opinion"] = scorer.cost, None, False
        if reward.run_code and scorer.runs_code and not function.is_own:
            settings["unconfined"] = True
        traits = RewardTraits(
            scorer,
            reply_formats(scorer, function.is_own, reward.reply),
            reward.full_reward,
            function.is_own,
            function.reads_extra_info,
            function.thinking,
            has_own_terms=any(term.function for term in reward.terms.values()),
            judge=judge,
        )
        libraries = function.environment_state()
        file = build.cache / AUDITS / f"{digest(function.digest, libraries, code_digest())}.sqlite"
        cache = AuditCache(file, refreshes=build.recompute)
        auditor = Auditor(
            function, traits, cost, settings, reward.audit_calls, cache, bool(build.scratch)
        )
        return cls(recipe, auditor, libraries=libraries)

    def apply(self, batch: Batch, problems: Problems, summary: Summary) -> Columns:
        """The first pass, over the rows of a batch that have no problem so far."""
        size, doubts = len(batch), self._read_prompts(batch, problems)
        sound = batch.filter(problems.keep(size))
        rulings = Rulings.for_all(len(sound), RowOutcome.NOT_AUDITED, self.why_not)
        if self.auditor and len(sound):
            rulings = self.auditor.screen(self.table(sound), sound.rows.to_numpy())
        places = np.cumsum(problems.keep(size).to_numpy(zero_copy_only=False)) - 1 if doubts else []
        for at, doubt in doubts:
            rulings.add_doubt(places[at], doubt)
        rejects, outcomes = enforces(self.recipe), rulings.outcomes()
        summary.audit, summary.evidence = counts_of(outcomes)
        summary.audit_note = rulings.note
        found = {OUTCOME: pa.array(outcomes), DOUBTS: rulings.doubts(with_failures=not rejects)}
        columns = {
            name: pc.replace_with_mask(pa.nulls(size, column.type), problems.keep(size), column)
            for name, column in found.items()
            if column is not None
        }
        problems.absorb(rulings.failures() if rejects else Problems(), size)
        return columns

    def _read_prompts(self, batch: Batch, problems: Problems) -> list[tuple[int, Doubt]]:
        """Sets aside rows whose prompt shows that they cannot be graded, and doubts others."""
        assert self.recipe.reward
        if not (scorer := self.recipe.reward.resolved_scorer).runs_code:
            return []
        keep = problems.keep(len(batch))
        places, sound = positions(keep), batch.filter(keep)
        found = list(prompt_faults(scorer, sound.columns["ground_truth"], sound.columns["prompt"]))
        for at, fault in (pair for pair in found if pair[1].rejects):
            problems[places[at]] = RowError(fault.code, f"{fault.fault}. {doubt_of(fault).fix}")
        return [(places[at], doubt_of(fault)) for at, fault in found if places[at] not in problems]

    def table(self, batch: Batch, *, is_sample: bool = False) -> AuditedTable:
        """The rows as verl will have them, with the replies that the source has for them."""
        reward = self.recipe.reward
        assert reward and self.auditor
        fields = {"solution": reward.solution, "wrong": reward.wrong}
        if is_sample and reward.extract and isinstance(reward.answer, str):
            fields["worked"] = reward.answer
        given = {
            name: without_corrected(field_or_template(text).evaluate(batch, Problems()), batch)
            for name, text in fields.items()
            if text
        }
        summary = Summary(shapes=shapes_in(batch))
        table = Assembly.of(self.recipe, summary, kind=formats()["rl"]).table(batch)
        return AuditedTable(table, self.auditor.traits, given)


def _why_not(reward: Reward, function: RewardFunction | None) -> str:
    """Why the audit cannot run at all, if it cannot."""
    scorer = reward.resolved_scorer
    if reward.audit == "skip":
        return "The audit is off: `reward.audit` is skip."
    if function is None:
        return "No right reply can be written for this reward."
    if scorer.runs_code and (function.is_own or function.is_verls) and not reward.run_code:
        return "No code was run: this function does not confine it, and `reward.run_code` is off."
    if function.needs and (not reward.second_opinion or scorer.needs()):
        return f"The reward was not run. It needs: {'; '.join(function.needs.values())}"
    return ""


def enforces(recipe: Recipe) -> bool:
    return not recipe.reward or recipe.reward.audit == "enforce"

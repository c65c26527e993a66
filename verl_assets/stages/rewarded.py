"""From conversations to training rows: the ground truth, and reward, tool and other settings."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa

from verl_assets.checks.statements import MANY_RIGHT_OUTPUTS
from verl_assets.errors import RowError
from verl_assets.recipe.model import Recipe
from verl_assets.recipe.reward import Reward
from verl_assets.records.batch import Batch, Columns, Problems
from verl_assets.records.ledger import Summary
from verl_assets.records.values import parsed, to_json
from verl_assets.schema.rules import reward_rules
from verl_assets.schema.schemas import ROW_NUMBER, Column, Schema
from verl_assets.schema.verdicts import Check, Verdict
from verl_assets.stages.assembly import SETTINGS, graded_specs, info_specs, is_copy
from verl_assets.stages.audited import AUDIT, audit_report, is_audited, judge_audit
from verl_assets.stages.base import Outcome, StoredStage
from verl_assets.stages.build import Build
from verl_assets.stages.dataset import Dataset
from verl_assets.stages.labels import DROPPED, Labels
from verl_assets.stages.screening import RecipeAudit
from verl_assets.stages.setting_shapes import shapes_in
from verl_assets.stages.stale_labels import LABELS, judge_labels
from verl_assets.stages.templated import prompt_templates
from verl_assets.templates import typed
from verl_assets.templates.template import field_or_template, template
from verl_assets.templates.uses import Use, field_uses, template_uses

_COLUMNS = {
    "ground_truth": Column(None, "The answer, in the form that its scorer reads.", nullable=True),
    "data_source": Column(pa.string(), "Selects the reward function."),
    "ability": Column(pa.string(), "A label for the kind of task."),
    "style": Column(pa.string(), "`rule`, or `model` for a learned reward."),
    "agent_name": Column(pa.string(), "The agent loop that verl runs.", required=False),
}


@dataclass(frozen=True)
class Rewarded(StoredStage):
    name = "rewarded"
    description = "Each row's ground truth, and its reward, tool and interaction settings."

    filters = frozenset({DROPPED, MANY_RIGHT_OUTPUTS})

    labels: Labels = field(default_factory=Labels)
    recipe_name: str = ""
    """The `data_source` of rows that verl's own scorers do not grade."""
    audit: RecipeAudit | None = None

    @classmethod
    def pinned(cls, build: Build) -> dict[str, Any]:
        if build.recipe.reward is None:
            return {"labels": Labels.of(build)}
        audit = RecipeAudit.of(build)
        return {"labels": Labels.of(build), "recipe_name": build.name, "audit": audit}

    @classmethod
    def schema(cls, recipe: Recipe) -> Schema:
        about = "Each ground truth suits its scorer, and few rows were rejected."
        if recipe.kind != "rl" and not recipe.reward:
            return Schema("ground_truths", about, ROW_NUMBER)
        scorer = recipe.reward and recipe.reward.resolved_scorer
        rules = reward_rules(lambda _: scorer) if scorer else []
        return Schema("ground_truths", about, {**ROW_NUMBER, **_COLUMNS}, rules)

    @classmethod
    def checks(cls, recipe: Recipe) -> list[Check]:
        return [*super().checks(recipe), *([AUDIT] if is_audited(recipe) else []), LABELS]

    @classmethod
    def uses(cls, recipe: Recipe) -> Iterator[Use]:
        if reward := recipe.reward:
            options = reward.choices, reward.distractors
            yield from field_uses("reward", "ground_truth", reward.truth_spec, *options)
            yield from field_uses("reward", None, reward.solution, reward.wrong)
            yield from template_uses("reward", "style", reward.style)
            yield from template_uses("reward", "reward_fields", reward.fields)
        for name, key in SETTINGS.items():
            yield from field_uses(key, name, getattr(recipe, key))
        for key, spec in info_specs(recipe).items():
            yield from template_uses("extra_info", f"info.{key}", spec)
        for name, spec in recipe.columns.items():
            yield from template_uses("columns", f"columns.{name}", spec)
        for key in ("data_source", "ability", "agent_name"):
            yield from template_uses(key, key, getattr(recipe, key))

    @classmethod
    def needs_all_rows(cls, recipe: Recipe) -> bool:
        return any(isinstance(getattr(recipe, key), str) for key in SETTINGS.values())

    def verdicts(self, dataset: Dataset, build: Build) -> list[Verdict]:
        [gate] = super().verdicts(dataset, build)
        audit = [judge_audit(dataset, build)] if is_audited(build.recipe) else []
        for finding in audit_report(dataset, build).findings if audit and not gate.passed else ():
            if finding.code == MANY_RIGHT_OUTPUTS:
                gate = replace(gate, fix=finding.listed().message)
        return [gate, *audit, judge_labels(dataset, build)]

    def apply(self, batch: Batch) -> Outcome:
        problems, summary = Problems(), Summary(notes=self._given_away())
        columns = self.reward_columns(batch, problems)
        summary.labels = self.labels.matches(columns)
        self.validate(batch, columns, problems)
        columns |= self._settings(batch.add(columns), problems)
        sound = batch.add(columns).filter(problems.keep(len(batch)))
        summary.shapes = shapes_in(sound)
        if self.audit:
            columns |= self.audit.apply(batch.add(columns), problems, summary)
        return Outcome(columns, problems, summary)

    def _given_away(self) -> list[str]:
        """A warning if the prompt prints the field that is the answer."""
        reward = self.recipe.reward
        if not reward or reward.distractors or not isinstance(reward.answer, str):
            return []
        answer = field_or_template(reward.answer).lone_field
        printed = [t.fields for t in prompt_templates(self.recipe) if t.only_substitutes]
        if not any(answer in fields for fields in printed):
            return []
        return [f"The prompt shows `{reward.answer}`, the answer. A model is paid for copying it."]

    def columns(self, batch: Batch, problems: Problems) -> Columns:
        """Those of `apply`, with no check and no audit."""
        columns = self.reward_columns(batch, problems)
        return columns | self._settings(batch.add(columns), problems)

    def reward_columns(self, batch: Batch, problems: Problems) -> Columns:
        if (reward := self.recipe.reward) is None:
            return self.labels.apply(self.recipe, batch, problems)
        recipe, scorer = self.recipe, reward.resolved_scorer
        columns = {
            **self.labels.apply(recipe, batch, problems),
            "data_source": typed.column(
                recipe.data_source or self._routed(reward), batch, problems
            ),
        }
        batch = batch.add(columns)
        specs = {
            "ability": ("ability" not in graded_specs(recipe) and recipe.ability) or scorer.ability,
            "style": reward.style or scorer.style,
            "agent_name": recipe.agent_name,
        }
        columns |= {k: template(text).render(batch, problems) for k, text in specs.items() if text}
        if (fields := typed.column(reward.fields, batch, problems)) is not None:
            columns["reward_fields"] = fields
        return columns

    def _routed(self, reward: Reward) -> str:
        known = reward.resolved_scorer.data_sources
        return known[0] if known and not reward.function else self.recipe_name

    def setting(self, key: str) -> Any:
        return getattr(self.recipe, key)

    def _settings(self, batch: Batch, problems: Problems) -> Columns:
        info = info_specs(self.recipe).items()
        specs, columns = {f"info.{key}": spec for key, spec in info if not is_copy(spec)}, {}
        specs |= {f"columns.{name}": spec for name, spec in self.recipe.columns.items()}
        for name, key in SETTINGS.items():
            if isinstance(spec := self.setting(key), str):
                values = field_or_template(spec).evaluate(batch, problems)
                texts = problems.each(_as_settings, values, [key] * len(values))
                columns[name] = pa.array(texts, pa.string())
            else:
                specs[name] = spec
        later = graded_specs(self.recipe)
        made = {
            n: typed.column(spec, batch, problems) for n, spec in specs.items() if n not in later
        }
        return columns | {name: column for name, column in made.items() if column is not None}


def _as_settings(value: Any, key: str) -> str:
    settings = parsed(value) or {}
    if not isinstance(settings, dict):
        raise RowError("bad_settings", f"`{key}` is not a mapping")
    if key == "tools" and not all(isinstance(tool, dict | None) for tool in settings.values()):
        raise RowError("bad_settings", "each tool needs a mapping, such as {create_kwargs: {...}}")
    return to_json(settings)

"""From conversations to training rows: the ground truth, and reward, tool and other settings."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from verl_assets.checks.rows import DOUBTS
from verl_assets.errors import RowError
from verl_assets.formats.base import formats
from verl_assets.manifest.model import AuditCounts
from verl_assets.recipe.model import Recipe
from verl_assets.recipe.reward import Reward
from verl_assets.records import shapes
from verl_assets.records.batch import Batch, Columns, Problems
from verl_assets.records.ledger import Summary
from verl_assets.records.values import from_json, parsed, to_json
from verl_assets.rewards.audit.rows import CHEATED_ROWS, Audit
from verl_assets.schema.rules import reward_rules
from verl_assets.schema.schemas import ROW_NUMBER, Column, Schema, table_schema
from verl_assets.schema.verdicts import Check, Verdict
from verl_assets.stages.assembly import SETTINGS, Assembly, graded_specs, info_specs, is_copy
from verl_assets.stages.base import Outcome, StoredStage
from verl_assets.stages.build import Build
from verl_assets.stages.dataset import Dataset
from verl_assets.stages.labels import DROPPED, Labels, without_corrected
from verl_assets.stages.stale_labels import LABELS, judge_labels
from verl_assets.templates import typed
from verl_assets.templates.template import field_or_template, template
from verl_assets.templates.uses import Use, field_uses, template_uses

AUDIT = Check(
    "reward_audit",
    "The real reward function pays a right reply, and not a wrong or empty one.",
    blocking=False,
)
_AUDIT_REASONS = ("reward_", "won_by_", "cannot_be_won")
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
    shares_read = True

    filters = frozenset({DROPPED})

    labels: Labels = field(default_factory=Labels)
    recipe_name: str = ""
    """The `data_source` of rows that verl's own scorers do not grade."""
    audit: Audit | None = None
    libraries: str = ""
    """Changes when a package is installed for the reward function."""

    @classmethod
    def pinned(cls, build: Build) -> dict[str, Any]:
        if (reward := build.recipe.reward) is None:
            return {"labels": Labels.of(build)}
        function = build.reward_function
        return {
            "labels": Labels.of(build),
            "recipe_name": build.name,
            "audit": Audit(
                function,
                reward.rules,
                reward.reply,
                reward.full_reward,
                reward.run_code,
                reward.audit,
            ),
            "libraries": function.environment_state() if function else "",
        }

    @classmethod
    def schema(cls, recipe: Recipe) -> Schema:
        about = "Each ground truth suits its scorer, and few rows were rejected."
        if recipe.kind != "rl" and not recipe.reward:
            return table_schema("ground_truths", about, ROW_NUMBER)
        scorer = recipe.reward and recipe.reward.rules
        rules = reward_rules(lambda _: scorer) if scorer else []
        return table_schema("ground_truths", about, {**ROW_NUMBER, **_COLUMNS}, rules)

    @classmethod
    def checks(cls, recipe: Recipe) -> list[Check]:
        return [*super().checks(recipe), *([AUDIT] if recipe.reward else []), LABELS]

    @classmethod
    def uses(cls, recipe: Recipe) -> Iterator[Use]:
        if reward := recipe.reward:
            options = reward.choices, reward.distractors
            yield from field_uses("reward", "ground_truth", reward.answer, *options)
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
        verdicts = super().verdicts(dataset, build)
        audit = [_judge_audit(dataset)] if self.audit else []
        return [*verdicts, *audit, judge_labels(dataset, build)]

    def apply(self, batch: Batch) -> Outcome:
        problems, summary = Problems(), Summary()
        columns = self.reward_columns(batch, problems)
        summary.labels = self.labels.matches(columns)
        self.validate(batch, columns, problems)
        columns |= self._settings(batch.add(columns), problems)
        sound = batch.add(columns).filter(problems.keep(len(batch)))
        summary.shapes = _shapes_in(sound)
        if self.audit and len(sound):
            audited = self.audit.run(
                Assembly.of(self.recipe, summary, kind=formats()["rl"]).table(sound),
                self._given(sound),
            )
            summary.audit, summary.evidence = dict(audited.counts), dict(audited.evidence)
            summary.audit_note = audited.note
            if audited.doubts is not None:
                blank = pa.nulls(len(batch), pa.string())
                columns[DOUBTS] = pc.replace_with_mask(
                    blank, problems.keep(len(batch)), audited.doubts
                )
            problems.absorb(audited.problems, len(batch))
        return Outcome(columns, problems, summary)

    def reward_columns(self, batch: Batch, problems: Problems) -> Columns:
        if (reward := self.recipe.reward) is None:
            return self.labels.apply(self.recipe, batch, problems)
        recipe, scorer = self.recipe, reward.rules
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
        known = reward.rules.data_sources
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

    def _given(self, batch: Batch) -> dict[str, list[Any]]:
        """The replies that the source has for the audit."""
        reward = self.recipe.reward
        if not reward or not self.audit or self.audit.why_not:
            return {}
        fields = {"solution": reward.solution, "wrong": reward.wrong}
        given = {
            k: field_or_template(f).evaluate(batch, Problems()) for k, f in fields.items() if f
        }
        if reward.extract and isinstance(reward.answer, str):
            first = batch.slice(0, pc.less(batch.rows, CHEATED_ROWS).true_count)
            given["worked"] = field_or_template(reward.answer).evaluate(first, Problems())
        return {name: without_corrected(values, batch) for name, values in given.items()}


def _as_settings(value: Any, key: str) -> str:
    settings = parsed(value) or {}
    if not isinstance(settings, dict):
        raise RowError("bad_settings", f"`{key}` is not a mapping")
    if key == "tools" and not all(isinstance(tool, dict | None) for tool in settings.values()):
        raise RowError("bad_settings", "each tool needs a mapping, such as {create_kwargs: {...}}")
    return to_json(settings)


def _shapes_in(batch: Batch) -> dict[str, Any]:
    """Of the settings that come from a field, which are stored as JSON text."""
    found: dict[str, Any] = {}
    for name, key in SETTINGS.items():
        if name in batch.columns and batch.columns[name].type == pa.string():
            for text in batch.columns[name].unique().to_pylist():
                shape = shapes.shape_of(from_json(text), key)
                found[key] = shapes.merge(found.get(key), shape, key)
    return found


def _judge_audit(dataset: Dataset) -> Verdict:
    """Passes only if the function ran, some row passed and none failed."""
    counts, note = dataset.summary.audit, dataset.summary.audit_note
    passed = bool(counts.get("passed")) and not (counts.get("failed") or counts.get("not_run"))
    examples = (entry for split in dataset.summary.splits.values() for entry in split.examples)
    failed = [entry for entry in examples if entry["reason"].startswith(_AUDIT_REASONS)]
    message = str(AuditCounts(counts, note, dataset.summary.evidence))
    return Verdict(AUDIT, passed, message, rows=failed, count=counts.get("failed", 0))

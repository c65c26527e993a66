"""The factory that turns a recipe into its assets, and each stage's checks into asset checks."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import dagster as dg

from verl_assets.digests import digest, file_sha256
from verl_assets.execution import plan
from verl_assets.orchestration import review_checks, sources
from verl_assets.orchestration.io_managers import EXPORT_IO, STAGE_IO, folders
from verl_assets.orchestration.lineage import declared_columns, lineage_metadata
from verl_assets.orchestration.markdown import escaped
from verl_assets.orchestration.naming import SOURCE, Naming
from verl_assets.orchestration.refresh import freshness_policy
from verl_assets.orchestration.resources import OPTIONS
from verl_assets.recipe.slices import STAGES
from verl_assets.schema.verdicts import Check
from verl_assets.stages.base import Stage
from verl_assets.stages.build import Build
from verl_assets.stages.labels import labels_file

Compute = Callable[[type[Stage], dg.AssetExecutionContext], Any]

_Condition = dg.AutomationCondition
FOLLOWS_CHANGES = (
    _Condition.eager()
    .replace(
        "any_deps_updated",
        _Condition.any_deps_match(
            _Condition.data_version_changed() | _Condition.will_be_requested()
        )
        | _Condition.code_version_changed(),
    )
    .with_label("follows a changed input or recipe")
)
"""Unlike `eager`, it sees a new recipe, and lets a rebuild that changed nothing pass."""


def recipe_assets(build: Build, naming: Naming, compute: Compute) -> list[dg.AssetsDefinition]:
    """One for each stage, in order."""
    name, recipe = build.name, build.recipe
    # Dagster marks only the direct readers of a changed asset, so every stage names the sources.
    inputs = _source_keys(build, naming)
    before = [naming.key(part, "exported") for part in recipe.parts]
    assets = []
    for stage in plan.all_stages(recipe):
        is_last = stage.name == "exported"
        spec = dg.AssetSpec(
            naming.key(name, stage.name),
            group_name=naming.group(name),
            description=_description(recipe.description, stage.description),
            code_version=code_version(build, stage),
            deps=list(dict.fromkeys([*before, *inputs])),
            kinds={"parquet"} if is_last else None,
            automation_condition=FOLLOWS_CHANGES,
            freshness_policy=freshness_policy(recipe.refresh) if is_last else None,
            metadata={
                **folders(build),
                "dagster/column_schema": declared_columns(plan.schema_of(stage, recipe)),
                **lineage_metadata(build, stage, naming),
            },
        ).with_io_manager_key(EXPORT_IO if is_last else STAGE_IO)
        step = functools.partial(compute, stage)
        checks = checks_of(stage, build)
        assets.append(
            asset(naming.unique(name), spec, checks, step, required_resource_keys={OPTIONS})
        )
        before = [spec.key]
    return assets


def checks_of(stage: type[Stage], build: Build) -> list[Check]:
    own = stage.checks(build.recipe)
    return [*own, *review_checks.checks(build.recipe)] if stage.name == "exported" else own


def code_version(build: Build, stage: type[Stage]) -> str:
    """It follows the recipe, its code and its labels, and those of the recipes that it reads."""
    recipe = build.recipe.model_copy(update={"source": build.written_source or build.recipe.source})
    labels = labels_file(build)
    is_labelled = STAGES.index(stage.name) >= STAGES.index("rewarded") and labels.is_file()
    parts = map(build.other, recipe.upstream)
    return digest(
        stage.code_version(recipe),
        is_labelled and file_sha256(labels),
        [code_version(part, plan.all_stages(part.recipe)[-1]) for part in parts],
    )


def _source_keys(build: Build, naming: Naming) -> list[dg.AssetKey]:
    keys = []
    for each in (*build.needed(), build):
        source = each.written_source or each.recipe.source
        keys += [naming.key(each.name, SOURCE)] if sources.has_source(each) else []
        keys += [dg.AssetKey.from_user_string(source.asset)] if source and source.asset else []
    return keys


def _description(own: str, stages: str) -> str:
    """One paragraph, since the catalog runs paragraphs together."""
    own = escaped(own)
    return f"{own}{'' if own[-1] in '.!?' else '.'} {stages}" if own else stages


def asset(
    owner: str,
    spec: dg.AssetSpec,
    checks: Sequence[Check],
    step: Callable[[dg.AssetExecutionContext], Any],
    **options: Any,
) -> dg.AssetsDefinition:
    @dg.multi_asset(
        name=f"{owner}__{spec.key.path[-1]}",
        specs=[spec],
        check_specs=[_check_spec(spec.key, check) for check in checks],
        **options,
    )
    def compute(context: dg.AssetExecutionContext) -> Any:
        yield from step(context)

    return compute


def _check_spec(key: dg.AssetKey, check: Check) -> dg.AssetCheckSpec:
    rules = [rule.code for rule in check.schema.rules] if check.schema else []
    return dg.AssetCheckSpec(
        check.name,
        asset=key,
        description=check.description,
        blocking=check.blocking,
        metadata={"rules": rules} if rules else None,
    )

"""The factory that turns a recipe into its four assets and their checks."""

import re
from collections.abc import Iterator
from typing import Any

import dagster as dg

from verl_assets.digests import digest
from verl_assets.errors import UserError
from verl_assets.orchestration.failures import BuildFailure, explained
from verl_assets.orchestration.io_managers import EXPORT_IO, STAGE_IO, Upstream
from verl_assets.orchestration.metadata import check_result, escaped, literal
from verl_assets.orchestration.resources import OPTIONS
from verl_assets.pipeline.build import Build
from verl_assets.pipeline.changes import CHANGE
from verl_assets.pipeline.export import ACCOUNTING, SCHEMA, Export, prepare_export
from verl_assets.pipeline.steps import Step, first_step
from verl_assets.pipeline.verdicts import AUDIT, GATES, Verdict

Events = Iterator[dg.MaterializeResult[Any] | dg.AssetCheckResult]

DESCRIPTIONS = {
    "raw": "The source, pinned and divided into splits.",
    "templated": "Each record as a chat prompt, with its images.",
    "rewarded": "Each row's ground truth, and its reward, tool and interaction settings.",
    "exported": "The parquet files that verl reads, with their manifest and report.",
}
CHECKS = {
    GATES["raw"]: "The fields that the recipe uses exist, and no split is empty.",
    GATES["templated"]: "Roles are known, messages are filled, and tags match images.",
    GATES["rewarded"]: "Each ground truth suits its scorer, and few rows were rejected.",
    AUDIT: "The real reward function pays a right reply, and not a wrong or empty one.",
    SCHEMA: "Every exported row passes the whole verl schema.",
    ACCOUNTING: "Rows in equal rows out plus rows set aside.",
    CHANGE: "The new version is not very different from the last.",
}


def identifier(name: str) -> str:
    """Dagster's names for groups, ops and jobs allow fewer characters than a recipe's."""
    return re.sub(r"\W", "_", name)


def op_name(name: str) -> str:
    """Unique even for `a-b` beside `a_b`."""
    return name if identifier(name) == name else f"{identifier(name)}_{digest(name)[:4]}"


def asset_key(name: str, stage: str) -> dg.AssetKey:
    return dg.AssetKey([name, stage])


def _asset(name: str, stage: str, description: str, **options: Any) -> Any:
    spec = dg.AssetSpec(
        asset_key(name, stage),
        group_name=identifier(name),
        description=description,
        code_version=options.pop("code_version", None),
        deps=options.pop("deps", None),
        kinds={"parquet"} if stage == "exported" else None,
    ).with_io_manager_key(EXPORT_IO if stage == "exported" else STAGE_IO)
    return dg.multi_asset(name=f"{op_name(name)}__{stage}", specs=[spec], **options)


def recipe_assets(build: Build, code: str) -> list[dg.AssetsDefinition]:
    name, recipe = build.name, build.recipe

    def define(stage: str, after: str | None, checks: list[str]) -> Any:
        key = asset_key(name, stage)
        parts = [asset_key(part, "exported") for part in recipe.parts]
        return _asset(
            name,
            stage,
            "\n\n".join(filter(None, [escaped(recipe.description), DESCRIPTIONS[stage]])),
            code_version=digest(code, build.described()),
            deps=[asset_key(name, after)] if after else parts,
            ins={"upstream": dg.AssetIn(asset_key(name, after))} if after else None,
            required_resource_keys={OPTIONS},
            check_specs=[
                dg.AssetCheckSpec(
                    c, asset=key, description=CHECKS[c], blocking=c not in (AUDIT, CHANGE)
                )
                for c in checks
            ],
        )

    def configured(context: dg.AssetExecutionContext) -> Build:
        return getattr(context.resources, OPTIONS).applied_to(build)

    def raw(context: dg.AssetExecutionContext) -> Events:
        with explained():
            yield from _stored(first_step(configured(context)))

    def adding_columns(stage: str) -> Any:
        def compute(context: dg.AssetExecutionContext, upstream: Upstream) -> Events:
            with explained():
                yield from _stored(
                    Step(upstream.plan(configured(context), context.run.run_id), stage)
                )

        return compute

    def exported(context: dg.AssetExecutionContext, upstream: Upstream) -> Events:
        with explained():
            export = prepare_export(upstream.plan(configured(context), context.run.run_id))
            # The IO manager would publish before Dagster looks at a check, so look first.
            if _first_failure(export.verdicts) is None:
                yield dg.MaterializeResult(
                    value=export, data_version=dg.DataVersion(export.version)
                )
            yield from _judged(export, export.verdicts)

    audit = [AUDIT] if recipe.reward else []
    return [
        define("raw", None, [GATES["raw"]])(raw),
        define("templated", "raw", [GATES["templated"]])(adding_columns("templated")),
        define("rewarded", "templated", [GATES["rewarded"], *audit])(adding_columns("rewarded")),
        define("exported", "rewarded", [SCHEMA, ACCOUNTING, CHANGE])(exported),
    ]


def _stored(step: Step) -> Events:
    yield dg.MaterializeResult(value=step, data_version=dg.DataVersion(step.stage.key))
    yield from _judged(step, step.verdicts())


def _first_failure(verdicts: list[Verdict]) -> Verdict | None:
    return next((verdict for verdict in verdicts if verdict.blocking and not verdict.passed), None)


def _judged(subject: Step | Export, verdicts: list[Verdict]) -> Events:
    yield from map(check_result, verdicts)
    if failure := _first_failure(verdicts):
        listed = subject.write_rejected()
        where = f" All the rows set aside are in {listed}" if listed.stat().st_size else ""
        name = subject.plan.build.name
        raise failure.error(f"{name}: {failure.explain()}\nNothing was published.{where}")


def broken_assets(name: str, error: UserError) -> list[dg.AssetsDefinition]:
    """Stand-ins that show the error and fail with it, so that a selection in CI fails too."""

    def fail() -> None:
        raise BuildFailure(error)

    description = f"This recipe cannot be loaded.\n\n{literal(str(error))}"
    stages = list(DESCRIPTIONS)
    return [
        _asset(name, stage, description, deps=[asset_key(name, s) for s in stages[:i][-1:]])(fail)
        for i, stage in enumerate(stages)
    ]

"""The factory that turns a recipe into its assets, and each stage's schema into an asset check."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import dagster as dg

from verl_assets.digests import digest
from verl_assets.errors import RecipeError, UserError
from verl_assets.execution import plan, runner
from verl_assets.export.draft import drafted_from
from verl_assets.manifest.published import Export
from verl_assets.orchestration.failures import BuildFailure, explained
from verl_assets.orchestration.io_managers import EXPORT_IO, STAGE_IO, folders
from verl_assets.orchestration.lineage import column_lineage, declared_columns
from verl_assets.orchestration.metadata import check_result, escaped, literal
from verl_assets.orchestration.naming import Naming
from verl_assets.orchestration.resources import OPTIONS
from verl_assets.recipe.loading import BUILT_IN, RecipeBook
from verl_assets.schema.verdicts import Check, Verdict, first_failure
from verl_assets.stages import chain, stage_pointers
from verl_assets.stages.base import Stage
from verl_assets.stages.build import Build, Pin
from verl_assets.stages.dataset import Dataset
from verl_assets.stages.graded import Graded

Events = Iterator[dg.MaterializeResult[Any] | dg.AssetCheckResult]
FOLLOWS_UPSTREAM = (
    dg.AutomationCondition.eager() & dg.AutomationCondition.all_deps_blocking_checks_passed()
).with_label("follows upstream assets that passed their checks")


@dataclass(frozen=True)
class RecipeAssets:
    build: Build
    """As it was when the definitions were loaded."""
    naming: Naming
    reload: Callable[[], Build]
    """A code server outlives edits to a recipe, so each step reads it again."""
    reads_asset: bool = False
    """Whether the asset in `source.asset` is there to be loaded."""

    def definitions(self) -> list[dg.AssetsDefinition]:
        stages = plan.all_stages(self.build.recipe)
        return list(map(self._define, stages, [None, *stages]))

    def _define(self, stage: type[Stage], before: type[Stage] | None) -> dg.AssetsDefinition:
        name, recipe = self.build.name, self.build.recipe
        key, is_last = self.naming.key(name, stage.name), stage.name == "exported"
        deps = [self.naming.key(name, before.name)] if before else self._sources()
        spec = dg.AssetSpec(
            key,
            group_name=self.naming.group(name),
            description="\n\n".join(filter(None, [escaped(recipe.description), stage.description])),
            code_version=stage.code_version(recipe),
            deps=deps,
            kinds={"parquet"} if is_last else None,
            automation_condition=FOLLOWS_UPSTREAM if deps else None,
            metadata={
                **folders(self.build),
                "dagster/column_schema": declared_columns(plan.schema_of(stage, recipe)),
                **self._lineage(self.build, stage),
            },
        )
        return _asset(
            self.naming.unique(name),
            spec.with_io_manager_key(EXPORT_IO if is_last else STAGE_IO),
            stage.checks(recipe),
            deps[0] if before or self.reads_asset else None,
            functools.partial(self._compute, stage),
            required_resource_keys={OPTIONS},
        )

    def _sources(self) -> list[dg.AssetKey]:
        source = self.build.recipe.source
        if source and source.asset:
            return [dg.AssetKey.from_user_string(source.asset)]
        return [self.naming.key(part, "exported") for part in self.build.recipe.parts]

    def _lineage(self, build: Build, stage: type[Stage]) -> dict[str, Any]:
        lineage = column_lineage(build, stage, self.naming)
        return {"dagster/column_lineage": lineage} if lineage.deps_by_column else {}

    def _compute(
        self, kind: type[Stage], context: dg.AssetExecutionContext, upstream: Any
    ) -> Events:
        with explained():
            build, rows = self._resumed(kind, context, upstream)
            metadata, last = self._lineage(build, kind), self._last_selected(context)
            after = plan.STEPS_AFTER if last == "exported" else {}
            for rows, verdicts in chain.walk(build, last, after, rows):  # noqa: B020
                if rows.stage == kind.name:
                    yield _result(rows, rows.edition, metadata)
                    yield from _check_results(verdicts, rows.rejected_lines, build)
                chain.require(verdicts, rows.rejected_lines, build, _after_mending(build))
                if rows.stage == kind.name:
                    return
            assert rows
            with drafted_from(rows, build) as draft:
                results = _check_results(draft.verdicts, draft.rejected_lines, build)
                # The IO manager would publish before Dagster looks at a check, so look first.
                if first_failure(draft.verdicts) is None:
                    yield _result(draft, draft.version, metadata)
                yield from results
                chain.require(draft.verdicts, draft.rejected_lines, build, _after_mending(build))

    def _resumed(
        self, kind: type[Stage], context: dg.AssetExecutionContext, upstream: Any
    ) -> tuple[Build, Dataset | None]:
        """The pinned build, and the rows to go on from if this run has made and checked them.

        A blocking check gates only its own run. So a later run starts again at the source, checks
        every stage, and takes from the cache what has not changed.
        """
        build = self._configured(context)
        if kind.name == "raw":
            is_used = self.reads_asset and not build.source
            return runner.start(
                build.overridden(source=_table(upstream) if is_used else None)
            ), None
        if stage_pointers.load(build.work, upstream.stage, context.run.run_id):
            return replace(build, pin=upstream.pin), upstream
        if build.recipe.source and build.recipe.source.asset:  # only `raw` is given its value
            return replace(build, pin=Pin(upstream.pin.marks, upstream.pin.snapshot)), None
        return runner.start(build), None

    def _last_selected(self, context: dg.AssetExecutionContext) -> str:
        """The stage up to which this run goes. All before it can share one pass."""
        names = [stage.name for stage in plan.all_stages(self.build.recipe)]
        selected = context.run.asset_selection
        keys = {name: self.naming.key(self.build.name, name) for name in names}
        return [name for name in names if not selected or keys[name] in selected][-1]

    def _configured(self, context: dg.AssetExecutionContext) -> Build:
        build = self.reload()
        if _shape(build) != _shape(self.build):
            raise RecipeError(
                f"{build.name} now has other assets or checks. Reload the code location."
            )
        ran = [stage_pointers.load_published(p.work, context.run.run_id) for p in build.needed()]
        return getattr(context.resources, OPTIONS).applied_to(build, parts_are_in_run=all(ran))


def _after_mending(build: Build) -> str:
    return (
        f"After mending that: Materialize all of {build.name}'s assets in a new run, from `raw` "
        "on. Re-executing from the failure would use the same rows again."
    )


def _asset(
    owner: str,
    spec: dg.AssetSpec,
    checks: list[Check],
    loaded: dg.AssetKey | None,
    compute: Callable[[dg.AssetExecutionContext, Any], Events],
    **options: Any,
) -> dg.AssetsDefinition:
    """`compute` is given the value of the asset `loaded`, or None."""

    def first(context: dg.AssetExecutionContext) -> Events:
        yield from compute(context, None)

    def later(context: dg.AssetExecutionContext, upstream: Any) -> Events:
        yield from compute(context, upstream)

    return dg.multi_asset(
        name=f"{owner}__{spec.key.path[-1]}",
        specs=[spec],
        ins={"upstream": dg.AssetIn(loaded)} if loaded else None,
        check_specs=[_check_spec(spec.key, check) for check in checks],
        **options,
    )(later if loaded else first)


def _shape(build: Build) -> list[Any]:
    recipe = build.recipe
    checks = [(stage, [c.name for c in stage.checks(recipe)]) for stage in plan.all_stages(recipe)]
    return [checks, recipe.source and recipe.source.asset]


def _table(value: Any) -> Any:
    """An upstream asset's value as a source."""
    if isinstance(value, dict) and "generator" in value:  # an export's manifest
        value = Export.find(value["path"])
    if isinstance(value, Dataset | Export):
        return {split: value.to_arrow(split) for split in value.splits}
    if not (value is None or (isinstance(value, str) and not value)):
        return value
    raise RecipeError("The asset in `source.asset` has no value. It must return a table or a path.")


def _check_spec(key: dg.AssetKey, check: Check) -> dg.AssetCheckSpec:
    rules = [rule.code for rule in check.schema.rules] if check.schema else []
    return dg.AssetCheckSpec(
        check.name,
        asset=key,
        description=check.description,
        blocking=check.blocking,
        metadata={"rules": rules} if rules else None,
    )


def _result(value: Any, version: str, metadata: dict[str, Any]) -> dg.MaterializeResult[Any]:
    return dg.MaterializeResult(
        value=value, data_version=dg.DataVersion(version), metadata=metadata
    )


def _check_results(
    verdicts: list[Verdict], rejected: chain.Lines, build: Build
) -> list[dg.AssetCheckResult]:
    listed = chain.list_rejected(rejected, build) if any(v.count for v in verdicts) else None
    return [check_result(verdict, listed) for verdict in verdicts]


def broken_assets(
    name: str, error: UserError, naming: Naming, *, is_graded: bool
) -> list[dg.AssetsDefinition]:
    """Stand-ins that show the error and fail with it, so that a selection in CI fails too.

    They have the real assets' inputs and checks: a run that was planned before the recipe broke
    loads the definitions again, and must find all that it has selected.
    """
    book = RecipeBook(BUILT_IN)
    usual = book.load(book.find("demo"))
    stages = plan.all_stages(usual)
    stages[-1:-1] = [Graded] if is_graded else []

    def fail(*_: Any) -> Events:
        raise BuildFailure(error)

    def define(stage: type[Stage], before: type[Stage] | None) -> dg.AssetsDefinition:
        loaded = naming.key(name, before.name) if before else None
        spec = dg.AssetSpec(
            naming.key(name, stage.name),
            group_name=naming.group(name),
            description=f"This recipe cannot be loaded.\n\n{literal(str(error))}",
            code_version=digest(str(error)),
            deps=[loaded] if loaded else [],
            kinds={"broken"},
            metadata={"error": str(error)},
        ).with_io_manager_key(STAGE_IO)
        return _asset(naming.unique(name), spec, stage.checks(usual), loaded, fail, can_subset=True)

    return list(map(define, stages, [None, *stages]))

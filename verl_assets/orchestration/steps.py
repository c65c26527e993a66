"""What happens when Dagster materializes one of a recipe's assets.

Whatever was selected, the result is that of a whole build: a step whose inputs are not part of
its run first brings them up to date, in a run of their own.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import dagster as dg

from verl_assets.errors import DataError, RecipeError
from verl_assets.execution import plan, runner
from verl_assets.export.draft import drafted_from
from verl_assets.manifest.published import PublishedVersion
from verl_assets.orchestration import review_checks, sources
from verl_assets.orchestration.assets import checks_of, recipe_assets
from verl_assets.orchestration.failures import explained
from verl_assets.orchestration.io_managers import folders
from verl_assets.orchestration.lineage import lineage_metadata
from verl_assets.orchestration.metadata import check_result
from verl_assets.orchestration.naming import Naming
from verl_assets.orchestration.resources import OPTIONS, RESOURCES
from verl_assets.recipe.loading import is_built_in
from verl_assets.rewards.audit.grader import graders
from verl_assets.schema.verdicts import Verdict, first_failure
from verl_assets.stages import chain, freshness, stage_pointers
from verl_assets.stages.base import Stage
from verl_assets.stages.build import Build
from verl_assets.stages.dataset import Dataset
from verl_assets.stages.last_source import as_last_built

Context = dg.AssetExecutionContext
Events = Iterator[dg.MaterializeResult[Any] | dg.AssetCheckResult]
_QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}
_AGAIN = "After mending that, materialize the asset again."


def run_in_dagster(
    build: Build, naming: Naming, instance: dg.DagsterInstance, stages: int | None = None
) -> str:
    """Materialize exactly this build, or its first stages, and return the run's id."""
    assets = recipe_assets(build, naming, Steps(build, naming).compute)[:stages]
    with graders():
        run = dg.materialize(assets, resources=RESOURCES, run_config=_QUIET, instance=instance)
    return run.run_id


@dataclass(frozen=True)
class Steps:
    build: Build
    """As it was when the definitions were loaded."""
    naming: Naming
    reload: Callable[[], Build] | None = None
    """Reads the recipe again, since a code server outlives edits to it. Without it, the caller
    has chosen the build's options, and has built the recipes that it reads."""

    def compute(self, stage: type[Stage], context: Context) -> Events:
        with explained():
            build, rows = self._resumed(stage, context)
            # Dagster has noted the inputs' versions before this step brought them up to date.
            for key in context.assets_def.dependency_keys:
                context.get_step_execution_context().wipe_input_asset_version_info(key)
            metadata = folders(build) | lineage_metadata(build, stage, self.naming)
            last = self._last_selected(context)
            after = plan.STEPS_AFTER if last == "exported" else {}
            for rows, verdicts in chain.walk(build, last, after, rows):  # noqa: B020
                if rows.stage == stage.name:
                    yield _result(rows, rows.edition, metadata)
                    yield from _check_results(verdicts, rows.rejected_lines, build)
                chain.require(verdicts, rows.rejected_lines, build, _AGAIN)
                if rows.stage == stage.name:
                    return
            assert rows
            with drafted_from(rows, build) as draft:
                results = _check_results(draft.verdicts, draft.rejected_lines, build)
                results += review_checks.results(build.recipe, draft.files.manifest)
                # The IO manager would publish before Dagster looks at a check, so look first.
                if first_failure(draft.verdicts) is None:
                    yield _result(draft, draft.version, metadata)
                yield from results
                chain.require(draft.verdicts, draft.rejected_lines, build, _AGAIN)

    def _resumed(self, stage: type[Stage], context: Context) -> tuple[Build, Dataset | None]:
        """The build with its source pinned, and the checked rows of the stage before."""
        build, run_id = self._configured(context), context.run.run_id
        stages = plan.all_stages(build.recipe)
        place = stages.index(stage)
        before = stages[place - 1].name if place else None
        if not (before and stage_pointers.load(build.work, before, run_id)):
            for part in build.needed() if self.reload else ():
                self._bring_up_to_date(part, context)
            read = _with_asset_value(build, context)
            if not before:
                build = runner.start(read)
                if sources.has_source(build):
                    context.log_event(sources.observation(build, self.naming))
                return build, None
            run_id = run_in_dagster(read, self.naming, context.instance, place)
        rows = stage_pointers.load(build.work, before, run_id)
        assert rows
        return replace(build, pin=rows.pin), rows

    def _bring_up_to_date(self, part: Build, context: Context) -> None:
        ran = stage_pointers.load_published(part.work, context.run.run_id)
        if ran and not ran.manifests[0].trial:
            return
        if (build := _kept(part)) is None:
            return
        build = _with_asset_value(build, context)
        last, key = freshness.last_build(build), self.naming.key(part.name, "exported")
        event = context.instance.get_latest_materialization_event(key)
        shown = event and event.asset_materialization
        is_shown = shown and (shown.tags or {}).get(sources.DATA_VERSION_TAG) == last.version
        if build.recompute or not is_shown or freshness.why_stale(build, last):
            run_in_dagster(build, self.naming, context.instance)

    def _configured(self, context: Context) -> Build:
        if not self.reload:
            return self.build
        build, options = self.reload(), getattr(context.resources, OPTIONS)
        if _shape(build) != _shape(self.build):
            raise RecipeError(
                f"{build.name} now has other assets or checks. Reload the code location."
            )
        build, in_run = options.applied_to(build), _keys_in_run(context)
        if not options.source and self._keeps_its_source(build, context):
            if (kept := _kept(build)) is None:
                raise RecipeError(
                    f"{build.name} was last built from a source that cannot be read again. Leave "
                    f"it out of the selection, or run `verl-assets build {build.name}`."
                )
            build = kept
        # A mix has no source of its own, so `source` and `limit` can only reach its parts.
        if build.recipe.mix and {self.naming.key(p, "raw") for p in build.recipe.parts} & in_run:
            return build
        return build.overridden(source=options.source, limit=options.limit)

    def _keeps_its_source(self, build: Build, context: Context) -> bool:
        """A built-in recipe keeps a `--source`, and so does one that is built for another."""
        export, layer = self.naming.key(build.name, "exported"), context.job_def.asset_layer
        readers = layer.get(export).child_keys & _keys_in_run(context) if layer.has(export) else ()
        return is_built_in(build.file) or any(map(self.naming.recipe_of, readers))

    def _last_selected(self, context: Context) -> str:
        """The stage up to which this run goes. All before it can share one pass."""
        names, in_run = [s.name for s in plan.all_stages(self.build.recipe)], _keys_in_run(context)
        return [name for name in names if self.naming.key(self.build.name, name) in in_run][-1]


def _keys_in_run(context: Context) -> set[dg.AssetKey]:
    return set(context.job_def.asset_layer.executable_asset_keys)


def _kept(build: Build) -> Build | None:
    """The build with the source of its export. Here, unlike elsewhere, an asset can be read."""
    source = build.recipe.source
    return as_last_built(build) or (build if source and source.asset else None)


def _shape(build: Build) -> list[Any]:
    """What cannot change without a reload."""
    recipe = build.recipe
    checks = [
        (stage, [c.name for c in checks_of(stage, build)]) for stage in plan.all_stages(recipe)
    ]
    return [checks, recipe.source and recipe.source.asset, recipe.parts]


def _with_asset_value(build: Build, context: Context) -> Build:
    """The build with the rows of the asset that `source.asset` names, if it names one."""
    if not (source := build.recipe.source) or not source.asset:
        return build
    try:
        value = context.load_asset_value(dg.AssetKey.from_user_string(source.asset))
    except (OSError, dg.DagsterError) as error:
        raise DataError(
            f"{build.name}: source.asset: '{source.asset}' has no stored value. Check that this "
            f"project defines it, and materialize it first. ({error})"
        ) from None
    if isinstance(value, dict) and "generator" in value:  # an export's manifest
        value = PublishedVersion.find(value["path"])
    if isinstance(value, Dataset | PublishedVersion):
        value = {split: value.to_arrow(split) for split in value.splits}
    if value is None or (isinstance(value, str) and not value):
        raise RecipeError(f"'{source.asset}' has no value. It must return a table or a path.")
    return build.overridden(source=value)


def _result(value: Any, version: str, metadata: dict[str, Any]) -> dg.MaterializeResult[Any]:
    return dg.MaterializeResult(
        value=value, data_version=dg.DataVersion(version), metadata=metadata
    )


def _check_results(
    verdicts: list[Verdict], rejected: chain.Lines, build: Build
) -> list[dg.AssetCheckResult]:
    listed = chain.list_rejected(rejected, build) if any(v.count for v in verdicts) else None
    return [check_result(verdict, listed) for verdict in verdicts]

"""Refresh jobs, and the schedules that start them only when something has changed."""

from collections.abc import Iterator
from pathlib import Path

import dagster as dg

from verl_assets.errors import RecipeError, UserError
from verl_assets.orchestration.assets import DESCRIPTIONS, asset_key, op_name
from verl_assets.orchestration.resources import OPTIONS, BuildOptions
from verl_assets.pipeline.build import Build
from verl_assets.pipeline.freshness import last_build, why_stale
from verl_assets.recipe.loading import BUILT_IN
from verl_assets.settings import Settings

Tick = Iterator[dg.RunRequest | dg.SkipReason]
_UNCHANGED = "nothing has changed since the last build, which succeeded"


def _keys(names: list[str]) -> list[dg.AssetKey]:
    return [asset_key(name, stage) for name in names for stage in DESCRIPTIONS]


def _reason(file: Path, settings: Settings, options: BuildOptions) -> str | None:
    """The recipe is read again, since the code server outlives edits to it."""
    try:
        return why_stale(options.applied_to(Build.load(file, settings)))
    except UserError:
        return "it could not be looked at"  # the run then fails with the cause, where it is seen


def recipe_schedule(build: Build, options: BuildOptions) -> dg.ScheduleDefinition:
    def tick() -> Tick:
        if reason := _reason(build.file, build.settings, options):
            yield dg.RunRequest(tags={"verl_assets/reason": reason})
        else:
            yield dg.SkipReason(f"{build.name}: {_UNCHANGED}.")

    name = f"{op_name(build.name)}_refresh"
    job = dg.define_asset_job(name, _keys([build.name]), executor_def=dg.in_process_executor)
    try:
        return dg.ScheduleDefinition(
            f"{name}_schedule",
            job=job,
            cron_schedule=build.recipe.refresh,
            execution_timezone="UTC",
            execution_fn=lambda _: tick(),
            default_status=dg.DefaultScheduleStatus.RUNNING,
        )
    except dg.DagsterInvalidDefinitionError:
        raise RecipeError(
            f"{build.file}: refresh: '{build.recipe.refresh}' is not a cron line. "
            "Every night at three is '0 3 * * *'."
        ) from None


def shared_schedule(builds: list[Build], options: BuildOptions) -> dg.ScheduleDefinition:
    """Over the user's recipes, and the built-in ones that had been built when Dagster loaded."""
    wanted = [b for b in builds if b.file.parent != BUILT_IN or last_build(b).version]

    def tick() -> Tick:
        requests = [request for build in wanted if (request := _request(build, options))]
        yield from requests
        if not requests:
            yield dg.SkipReason(f"For every recipe, {_UNCHANGED}.")

    # The job can also be launched by hand, so it must not hold every built-in dataset.
    keys = _keys([build.name for build in wanted] or ["demo"])
    job = dg.define_asset_job("refresh_all", keys, executor_def=dg.in_process_executor)
    return dg.ScheduleDefinition(
        "refresh_all_schedule",
        job=job,
        cron_schedule="0 3 * * *",
        execution_timezone="UTC",
        execution_fn=lambda _: tick(),
    )


def _request(build: Build, options: BuildOptions) -> dg.RunRequest | None:
    # A built-in recipe that was built from local files keeps them, and is not downloaded.
    source = last_build(build).source if build.file.parent == BUILT_IN else None
    options = options.model_copy(update={"source": source}) if source else options
    if (reason := _reason(build.file, build.settings, options)) is None:
        return None
    return dg.RunRequest(
        run_key=build.name,
        asset_selection=_keys([build.name]),
        run_config={"resources": {OPTIONS: {"config": options.model_dump()}}},
        tags={"verl_assets/reason": reason},
    )

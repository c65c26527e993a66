"""Refresh jobs, and the schedules that start them only when something has changed."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import dagster as dg

from verl_assets.errors import RecipeError, UserError
from verl_assets.execution.plan import all_stages
from verl_assets.orchestration.failures import BuildFailure, explained
from verl_assets.orchestration.naming import Naming
from verl_assets.orchestration.refresh import RETRY_OUTAGES, needs_confirming
from verl_assets.recipe.loading import is_built_in
from verl_assets.settings import Settings
from verl_assets.stages import freshness, last_source
from verl_assets.stages.build import Build
from verl_assets.storage.local import write_atomically

Tick = Iterator[dg.RunRequest | dg.SkipReason]
_UNCHANGED = "nothing has changed since the last build, which succeeded"
_UNDER_WAY = "a refresh is still under way"
_CONFIRMING = "nothing has changed, and a run confirms that the export is fresh"
_RECIPE_TAG = "verl_assets/recipe"
_CRON_FILE = "refresh.txt"
_CRON_LINE = re.compile(r"""^refresh: *["']?([\w@*/, -]+)""", re.MULTILINE)
_UNFINISHED = [
    dg.DagsterRunStatus[name] for name in ("QUEUED", "NOT_STARTED", "STARTING", "STARTED")
]


@dataclass
class Schedules:
    settings: Settings
    naming: Naming
    _own: list[dg.ScheduleDefinition] = field(default_factory=list)
    _loaded: list[Build] = field(default_factory=list)
    _shared: list[Build] = field(default_factory=list)

    def add(self, build: Build, *, is_wanted: bool) -> None:
        assert build.file
        if cron := build.recipe.refresh:
            schedule = self._schedule(build.name, build.file, cron, self._keys(build))
            if schedule is None:
                raise RecipeError(
                    f"{build.file}: refresh: '{cron}' is not a cron line. "
                    "Every night at three is '0 3 * * *'."
                )
            self._own.append(schedule)
        with suppress(OSError):  # the work folder may be out of a code server's reach
            file = build.work / _CRON_FILE
            write_atomically(file, cron.encode()) if cron else file.unlink(missing_ok=True)
        self._loaded.append(build)
        if is_wanted or freshness.last_build(build).version:
            self._shared.append(build)

    def add_broken(self, name: str, file: Path, error: UserError, keys: list[dg.AssetKey]) -> None:
        """It keeps its schedule, whose ticks fail, so that the refresh does not end unnoticed."""
        for cron in (
            *_CRON_LINE.findall(text_of(file)),
            text_of(self.settings.work / name / _CRON_FILE),
        ):
            if cron and (schedule := self._schedule(name, file, cron.strip(), keys, error)):
                self._own.append(schedule)
                return

    def all(self) -> list[dg.ScheduleDefinition]:
        return [*self._own, *([self._shared_schedule()] if self._loaded else [])]

    def _keys(self, build: Build) -> list[dg.AssetKey]:
        """Its first step brings the recipes that it reads up to date."""
        return [self.naming.key(build.name, stage.name) for stage in all_stages(build.recipe)]

    def _schedule(
        self,
        name: str,
        file: Path,
        cron: str,
        keys: list[dg.AssetKey],
        error: UserError | None = None,
    ) -> dg.ScheduleDefinition | None:
        job_name = f"{self.naming.unique(name)}_refresh"

        def tick(context: dg.ScheduleEvaluationContext) -> Tick:
            with explained():
                build = Build.load(file, self.settings)
            if error:
                raise BuildFailure(
                    RecipeError(f"{error}\nOnce it is mended, reload the code location.")
                )
            request = self._request(context, build)
            yield dg.SkipReason(f"{name}: {request}.") if isinstance(request, str) else request

        try:
            return dg.ScheduleDefinition(
                f"{job_name}_schedule",
                job=_job(job_name, keys),
                cron_schedule=cron,
                execution_timezone="UTC",
                execution_fn=tick,
                default_status=dg.DefaultScheduleStatus.RUNNING,
            )
        except dg.DagsterInvalidDefinitionError:
            return None

    def _shared_schedule(self) -> dg.ScheduleDefinition:
        """Over the user's recipes, and the built-in ones that were built when Dagster loaded."""

        def tick(context: dg.ScheduleEvaluationContext) -> Tick:
            found = [self._shared_request(context, build) for build in self._shared]
            yield from (requests := [each for each in found if not isinstance(each, str)])
            if not requests:
                reasons = ", or ".join(dict.fromkeys(map(str, found))) or _UNCHANGED
                yield dg.SkipReason(f"For every recipe, {reasons}.")

        # The job can also be launched by hand, so it must not hold every built-in dataset.
        builds = self._shared or [min(self._loaded, key=lambda build: build.name != "demo")]
        keys = list(dict.fromkeys(key for build in builds for key in self._keys(build)))
        name = self.naming.unique("refresh_all")
        return dg.ScheduleDefinition(
            f"{name}_schedule",
            job=_job(name, keys),
            cron_schedule="0 3 * * *",
            execution_timezone="UTC",
            execution_fn=tick,
        )

    def _shared_request(
        self, context: dg.ScheduleEvaluationContext, loaded: Build
    ) -> dg.RunRequest | str:
        request = self._request(context, loaded)
        if isinstance(request, str):
            return request
        return dg.RunRequest(loaded.name, tags=request.tags, asset_selection=self._keys(loaded))

    def _request(self, context: dg.ScheduleEvaluationContext, loaded: Build) -> dg.RunRequest | str:
        """Or why there is nothing to do."""
        tag, instance = self.naming.unique(loaded.name), _instance(context)
        if instance and _is_under_way(instance, f"{tag}_refresh", tag):
            return _UNDER_WAY
        try:
            reason = _why_stale(Build.load(loaded.file or "", self.settings))
        except UserError:
            reason = "it could not be looked at"  # the run fails with the cause, where it is seen
        if reason is None and instance and (cron := loaded.recipe.refresh):
            last = instance.get_latest_materialization_event(self._keys(loaded)[-1])
            reason = _CONFIRMING if last and needs_confirming(cron, last.timestamp) else None
        if reason is None:
            return _UNCHANGED
        return dg.RunRequest(tags={"verl_assets/reason": reason, _RECIPE_TAG: tag})


def _job(name: str, keys: list[dg.AssetKey]) -> Any:
    return dg.define_asset_job(
        name, keys, executor_def=dg.in_process_executor, op_retry_policy=RETRY_OUTAGES
    )


def _why_stale(build: Build) -> str | None:
    for each in (*build.needed(), build):
        keeps_source = each is not build or is_built_in(build.file)
        current = last_source.as_last_built(each) if keeps_source else each
        if current and (reason := freshness.why_stale(current, freshness.last_build(current))):
            return reason if each is build else f"{each.name}, which it reads: {reason}"
    return None


def _instance(context: dg.ScheduleEvaluationContext) -> dg.DagsterInstance | None:
    try:
        return context.instance
    except dg.DagsterInvariantViolationError:  # a tick that is evaluated with no instance
        return None


def _is_under_way(instance: dg.DagsterInstance, job: str, tag: str) -> bool:
    filters = (
        dg.RunsFilter(job_name=job, statuses=_UNFINISHED),
        dg.RunsFilter(tags={_RECIPE_TAG: tag}, statuses=_UNFINISHED),
    )
    return any(instance.get_run_records(each, limit=1) for each in filters)


def text_of(file: Path) -> str:
    try:
        with file.open(encoding="utf-8", errors="replace") as stream:
            return stream.read(1 << 20)
    except OSError:
        return ""

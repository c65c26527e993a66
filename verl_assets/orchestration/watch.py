"""The sensor that tells Dagster when a source has changed, or a built recipe has broken."""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import dagster as dg

from verl_assets.digests import digest
from verl_assets.errors import UserError
from verl_assets.orchestration import sources
from verl_assets.orchestration.naming import Naming
from verl_assets.stages.build import Build
from verl_assets.stages.last_source import as_last_built

_INTERVAL_SECONDS = 30


@dataclass(frozen=True)
class Watched:
    name: str
    load: Callable[[], Build]
    """Raises UserError while the recipe is broken."""
    is_wanted: bool
    """False for a built-in recipe, whose source is not contacted until it has been built."""
    has_source: bool = False


def watch_sensor(recipes: list[Watched], naming: Naming) -> dg.SensorDefinition:
    exported = {recipe.name: naming.key(recipe.name, "exported") for recipe in recipes}

    def tick(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        seen: dict[str, str] = json.loads(context.cursor or "{}")
        latest = context.instance.get_latest_materialization_events(exported.values())
        events, runs = [], []
        for recipe in recipes:
            key = exported[recipe.name]
            if not (recipe.is_wanted or latest.get(key)):
                continue
            try:
                build = recipe.load()
            except UserError as error:
                # Only a run that fails turns an asset red.
                if latest.get(key) and _is_new(seen, recipe.name, digest(str(error))):
                    runs.append(dg.RunRequest(asset_selection=[key]))
                continue
            with suppress(UserError):  # an outage changes no version, and a build will name it
                build = as_last_built(build) or build
                if (state := sources.source_state(build)) != seen.get(recipe.name):
                    events += [sources.observation(build, naming)] if recipe.has_source else []
                    seen[recipe.name] = state
        return dg.SensorResult(runs, asset_events=events, cursor=json.dumps(seen))

    return dg.SensorDefinition(
        naming.unique("watch_recipes"),
        evaluation_fn=tick,
        description=__doc__,
        asset_selection=list(exported.values()),
        minimum_interval_seconds=_INTERVAL_SECONDS,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )


def _is_new(seen: dict[str, str], name: str, state: str) -> bool:
    is_new, seen[name] = seen.get(name) != state, state
    return is_new

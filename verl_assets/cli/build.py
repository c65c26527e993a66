"""`build`: each recipe, after any that it reads."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from verl_assets.cli.summary import summarise
from verl_assets.cli.terminal import say, showing_progress
from verl_assets.errors import DataError, RecipeError, UserError
from verl_assets.execution import runner
from verl_assets.settings import Settings
from verl_assets.stages.build import Build, one_of_each_name
from verl_assets.stages.freshness import hash_ahead


def build_recipes(
    recipes: Sequence[str],
    settings: Settings,
    *,
    source: str | None,
    limit: int | None,
    resample: bool,
    **how: Any,
) -> None:
    """Build each recipe after those that it reads. One that fails stops only its readers."""
    if len(recipes) > 1 and (how["folder"] or how["also"]):
        raise RecipeError("--local_save_dir and --hdfs_dir name one export's folder. Use --out.")
    loaded = [replace(Build.load(recipe, settings), **how) for recipe in recipes]
    one_of_each_name(each for build in loaded for each in (*build.needed(), build))
    asked = {build.name: build.overridden(source=source, limit=limit) for build in loaded}
    if resample:
        from verl_assets.stages.sampled import sample_again

        for build in asked.values():
            sample_again(build)
    ordered: dict[str, Build] = {}
    for build in asked.values():
        for needed in (*runner.upstream_builds(build), build):
            ordered.setdefault(needed.name, asked.get(needed.name, needed))
    failures: dict[str, UserError] = {}
    for name, build in ordered.items():
        if failures.keys().isdisjoint(needed.name for needed in build.needed()):
            try:
                built = _run(build)
            except UserError as error:
                failures[name] = error
                continue
            if name in asked or not built.is_unchanged or build.written_source:
                summarise(built, in_full=name in asked)
    if failures:
        is_misuse = any(isinstance(error, RecipeError) for error in failures.values())
        raise (RecipeError if is_misuse else DataError)("\n\n".join(map(str, failures.values())))


def rebuild_version(reference: str, settings: Settings, out: str | None) -> None:
    from verl_assets.execution.rebuild import rebuild

    with showing_progress():
        export = rebuild(reference, settings, out)
    say(f"{export.manifest.name}: version {export.version} gave the same bytes again.", bold=True)
    say(f"It is in {export.path}")


def _run(build: Build) -> runner.Built:
    with showing_progress():
        # With DAGSTER_HOME the run is history, and is made even if it changes nothing.
        if os.environ.get("DAGSTER_HOME"):
            hash_ahead(build)
            from verl_assets.orchestration.recorded import materialize

            return materialize(build)
        return runner.run(build)

"""All the recipes as Dagster definitions."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

import dagster as dg

from verl_assets.digests import code_digest
from verl_assets.errors import UserError
from verl_assets.orchestration.assets import broken_assets, recipe_assets
from verl_assets.orchestration.io_managers import io_managers
from verl_assets.orchestration.resources import OPTIONS, BuildOptions
from verl_assets.orchestration.schedules import recipe_schedule, shared_schedule
from verl_assets.pipeline.build import Build
from verl_assets.recipe.fields import NAME
from verl_assets.recipe.loading import RecipeBook
from verl_assets.recipe.model import is_file_reference
from verl_assets.settings import Settings, absolute


def build_definitions(
    *,
    recipes: str | Path | None = None,
    out: str | Path | None = None,
    work: str | Path | None = None,
    engine: str = "local",
    executor: dg.ExecutorDefinition | None = None,
) -> dg.Definitions:
    """Assets, checks, resources and schedules for the built-in recipes and those in `recipes`.

    The folders default to the VERL_ASSETS_* variables. Merge the result into your own project with
    `dagster.Definitions.merge`.
    """
    folders = {"recipes": recipes, "work": work}
    given: dict[str, Any] = {k: Path(absolute(str(path))) for k, path in folders.items() if path}
    given |= {"out": absolute(str(out))} if out else {}
    settings = replace(Settings(), **given)
    options, code = BuildOptions(engine=engine), code_digest()
    files = RecipeBook(settings.recipes).files()
    assets, schedules, builds = [], [], []
    pending = list(files.values())
    while pending:
        file = pending.pop(0)
        try:
            build = Build.load(file, settings)
            schedules += [recipe_schedule(build, options)] if build.recipe.refresh else []
        except UserError as error:
            logging.getLogger(__name__).warning("%s", error)
            assets += broken_assets(_showable(file.stem), error)
            continue
        assets += recipe_assets(build, code)
        builds.append(build)
        # A mix may name a recipe that is outside the folder.
        for part in build.recipe.mix.parts if build.recipe.mix else ():
            if is_file_reference(part.recipe) and (path := Path(part.recipe)).stem not in files:
                files[path.stem] = path
                pending.append(path)
    return dg.Definitions(
        assets=assets,
        schedules=[*schedules, shared_schedule(builds, options)],
        resources={OPTIONS: options, **io_managers(settings)},
        executor=executor,
    )


def _showable(name: str) -> str:
    return name if NAME.fullmatch(name) else "misnamed_" + name.encode().hex()[:40]

"""Recipes as Dagster definitions."""

import functools
import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import dagster as dg

from verl_assets.digests import digest
from verl_assets.errors import RecipeError, UserError, nearest
from verl_assets.execution.plan import all_stages
from verl_assets.orchestration import sources
from verl_assets.orchestration.assets import recipe_assets
from verl_assets.orchestration.broken import broken_assets
from verl_assets.orchestration.naming import SOURCE, Naming
from verl_assets.orchestration.resources import RESOURCES
from verl_assets.orchestration.schedules import Schedules, text_of
from verl_assets.orchestration.steps import Steps
from verl_assets.orchestration.watch import Watched, watch_sensor
from verl_assets.recipe.fields import NAME
from verl_assets.recipe.loading import RecipeBook, is_built_in
from verl_assets.recipe.slices import STAGES
from verl_assets.settings import Settings
from verl_assets.stages.build import Build

_KEY_PART = re.compile(r"[\w.-]+", re.ASCII)


def build_definitions(
    *,
    recipes: str | Path | None = None,
    out: str | Path | None = None,
    work: str | Path | None = None,
    engine: str = "local",
    executor: dg.ExecutorDefinition | None = None,
    select: str | Sequence[str] | None = None,
    key_prefix: str | Sequence[str] | None = None,
) -> dg.Definitions:
    """Assets, checks, resources and schedules for the built-in recipes and those in `recipes`.

    `select` keeps only the named recipes and those that they read. `key_prefix` goes in front of
    each asset key. The folders default to the VERL_ASSETS_* variables. Merge the result into your
    own project with `dagster.Definitions.merge`.
    """
    prefix = key_prefix.split("/") if isinstance(key_prefix, str) else key_prefix or ()
    return definitions(
        Settings().at(recipes=recipes, out=out, work=work),
        executor,
        engine=engine,
        select=[select] if isinstance(select, str) else select,
        naming=Naming(tuple(filter(None, prefix))),
    )


def definitions(
    settings: Settings,
    executor: dg.ExecutorDefinition | None,
    *,
    engine: str = "local",
    select: Sequence[str] | None = None,
    naming: Naming | None = None,
) -> dg.Definitions:
    """A recipe that cannot be defined, for whatever reason, harms no other."""
    book, naming = RecipeBook(settings.recipes), naming or Naming()
    known = book.files()
    pending = list(known.values() if select is None else map(book.find, select))
    schedules, assets, watched = Schedules(settings, naming), [], dict[str, Watched]()
    while pending:
        if (file := pending.pop(0)).stem in watched:
            continue
        name = file.stem if NAME.fullmatch(file.stem) else f"misnamed_{digest(file.stem)}"
        load = functools.partial(_load, file, settings, engine, naming)
        is_wanted, has_source = select is not None or not is_built_in(file), False
        try:
            with _as_recipe_error(file):
                build = load()
                pending += [each.file for each in _recipes_read(build, naming) if each.file]
                made = recipe_assets(build, naming, Steps(build, naming, load).compute)
                if has_source := sources.has_source(build):
                    made.append(sources.source_asset(name, naming, load))
                schedules.add(build, is_wanted=is_wanted)
        except UserError as error:
            logging.getLogger(__name__).warning("%s", error)
            made = broken_assets(name, error, naming, is_graded=_was_graded(file, settings))
            schedules.add_broken(name, file, error, [asset.key for asset in made])
            has_source = False
        assets += made
        watched[file.stem] = Watched(name, load, is_wanted, has_source)
    if not assets:
        raise RecipeError("`select` names no recipe.")
    return dg.Definitions(
        assets=assets,
        schedules=schedules.all(),
        sensors=[watch_sensor(list(watched.values()), naming)],
        resources=RESOURCES,
        executor=executor,
    )


def _was_graded(file: Path, settings: Settings) -> bool:
    return (settings.work / file.stem / "graded").is_dir() or "\nreplies:" in f"\n{text_of(file)}"


def _load(file: Path, settings: Settings, engine: str, naming: Naming) -> Build:
    with _as_recipe_error(file):
        build = Build.load(file, settings).with_engine(engine)
        _recipes_read(build, naming)  # refuses a key or a circle that Dagster would refuse
        return build


@contextmanager
def _as_recipe_error(file: Path) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        raise RecipeError(f"{file} cannot be loaded: {error!r}") from error


def _recipes_read(build: Build, naming: Naming, waiting: tuple[str, ...] = ()) -> list[Build]:
    """Those whose exports or other assets it reads, however indirectly."""
    chain = (*waiting, build.name)
    if build.name in waiting:
        raise RecipeError(f"Recipes read each other in a circle: {' -> '.join(chain)}")
    direct = [*map(build.other, build.recipe.upstream), *_owner_of_asset(build, naming)]
    return [each for other in direct for each in (other, *_recipes_read(other, naming, chain))]


def _owner_of_asset(build: Build, naming: Naming) -> list[Build]:
    """The recipe that defines the asset in `source.asset`, if one does."""
    if not (source := build.recipe.source) or not source.asset:
        return []
    key = dg.AssetKey.from_user_string(source.asset)
    # Dagster would take a bare `raw` for the recipe's own.
    if not all(map(_KEY_PART.fullmatch, key.path)) or source.asset in (SOURCE, *STAGES):
        raise RecipeError(f"{build.file}: source.asset: '{source.asset}' cannot be an asset's key.")
    name = naming.recipe_of(key)
    if not name or name not in RecipeBook(build.settings.recipes).files():
        return []
    owner = build.other(name)
    if key.path[-1] not in (stages := [stage.name for stage in all_stages(owner.recipe)]):
        raise RecipeError(
            f"{build.file}: source.asset: {name} has no rows in '{key.path[-1]}'. "
            + nearest(key.path[-1], stages)
        )
    return [owner]

"""The one way from a source to an export: which stages a recipe has, and in what order."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from verl_assets.errors import RecipeError
from verl_assets.manifest.model import REJECTED
from verl_assets.recipe.model import Recipe
from verl_assets.schema.verdicts import Verdict, first_failure
from verl_assets.stages.base import Stage, StoredStage
from verl_assets.stages.build import Build
from verl_assets.stages.dataset import Dataset
from verl_assets.storage.local import writing_atomically
from verl_assets.storage.work import working
from verl_assets.templates.uses import Use

Lines = Callable[[], Iterable[bytes]]


def stored_stages(recipe: Recipe) -> list[type[StoredStage]]:
    from verl_assets.stages import mixed, raw, rewarded, templated

    if recipe.mix:
        return [mixed.MixedRaw, mixed.MixedTemplated, mixed.MixedRewarded]
    stages: list[type[StoredStage]] = [raw.Raw, templated.Templated, rewarded.Rewarded]
    if recipe.replies:
        from verl_assets.stages.graded import Graded

        stages.append(Graded)
    return stages


def all_stages(recipe: Recipe) -> list[type[Stage]]:
    from verl_assets.export.exported import Exported

    return [*stored_stages(recipe), Exported]


def all_uses(recipe: Recipe) -> Iterator[Use]:
    return (use for stage in all_stages(recipe) for use in stage.uses(recipe))


def check_pass_rate(recipe: Recipe) -> None:
    """A pass rate is known only once the prompt and the reward are."""
    for use in (use for use in all_uses(recipe) if use.template.names_verl("pass_rate")):
        if not recipe.replies:
            raise RecipeError(f"`{use.key}` uses `verl.pass_rate`, which needs `replies`.")
        if use.key not in ("extra_info", "columns", "ability", "curate.order", "curate.pass_rate"):
            raise RecipeError(
                f"`{use.key}` cannot use `verl.pass_rate`: the replies depend on it. Use the rate "
                "in `extra_info`, `columns`, `ability` or `curate`, or in a second recipe whose "
                "`source.recipe` is this one."
            )


def walk(build: Build) -> Iterator[tuple[StoredStage, Dataset]]:
    """Each stored stage of a pinned build, with its rows. Nothing is computed yet."""
    check_pass_rate(build.recipe)
    rows = None
    for stage in (kind.of(build) for kind in stored_stages(build.recipe)):
        yield stage, (rows := stage.over(rows, build))


def sharing_one_read(build: Build) -> list[tuple[StoredStage, Dataset]]:
    """As `walk`, for a caller that holds the work folder's lock until all are computed."""
    pairs = list(walk(build))
    followers = [(stage, rows) for stage, rows in pairs if stage.shares_read]
    if not any(rows.folder.exists() for _, rows in followers):
        for _, rows in followers:
            rows.name_edition()
        pairs[0][1].followers = followers
    return pairs


def rows_ignoring_rejections(build: Build, last: str = "") -> Dataset:
    """However many rows were rejected. Only a mistake in the recipe raises."""
    for stage, rows in walk(build):
        failure = first_failure(stage.verdicts(rows, build))
        if failure and failure.error is RecipeError:
            raise RecipeError(f"{build.name}: {failure.explain()}")
        if stage.name == last:
            break
    return rows


unchecked = rows_ignoring_rejections


def require(verdicts: list[Verdict], rejected: Lines, build: Build, then: str = "") -> None:
    """`then` says what to do once the cause is mended."""
    if failure := first_failure(verdicts):
        listed = list_rejected(rejected, build)
        where = f" All the rows set aside are in {listed}" if listed else ""
        lines = f"{build.name}: {failure.explain()}", f"Nothing was published.{where}", then
        raise failure.error("\n".join(filter(None, lines)))


def list_rejected(rejected: Lines, build: Build) -> Path | None:
    """Write the rows set aside where the user can read them. None if there are none."""
    with working(build.work), writing_atomically(file := build.work / REJECTED) as stream:
        stream.writelines(rejected())
        return file if stream.tell() else None

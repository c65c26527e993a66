"""The one way from a source to an export: which stages a recipe has, and in what order."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from verl_assets.errors import RecipeError, UserError
from verl_assets.manifest.model import REJECTED
from verl_assets.recipe.curate import BY_PASS_RATE
from verl_assets.recipe.model import Recipe
from verl_assets.rewards.audit.grader import graders
from verl_assets.schema.verdicts import Verdict, first_failure
from verl_assets.stages import mixed, stage_pointers
from verl_assets.stages.base import StoredStage
from verl_assets.stages.build import Build
from verl_assets.stages.dataset import Dataset
from verl_assets.stages.executor import Step, executing
from verl_assets.stages.raw import Raw
from verl_assets.stages.rewarded import Rewarded
from verl_assets.stages.templated import Templated
from verl_assets.storage.local import writing_atomically
from verl_assets.storage.work import work_lock, working
from verl_assets.templates.uses import Use, field_uses, required_fields

Lines = Callable[[], Iterable[bytes]]
StepsAfter = Mapping[str, Callable[[Build], Sequence[Step]]]
"""By a stage's name, what else is applied to its rows while they are in memory."""


def stored_stages(recipe: Recipe) -> list[type[StoredStage]]:
    stages: list[type[StoredStage]] = [Raw, Templated, Rewarded]
    if recipe.mix:
        stages = [mixed.MixedRaw, mixed.MixedTemplated, mixed.MixedRewarded]
    if recipe.replies:
        from verl_assets.stages.graded import Graded  # which imports the HTTP client

        stages.append(Graded)
    return stages


def curate_uses(recipe: Recipe) -> Iterator[Use]:
    """The templates that the export renders."""
    if rate := recipe.curate.pass_rate:
        yield from field_uses("curate.pass_rate", None, rate.field)
    if recipe.curate.order not in BY_PASS_RATE:
        yield from field_uses("curate.order", None, recipe.curate.order)


def source_fields(recipe: Recipe) -> dict[str, str]:
    """The fields that the source must have, each with the recipe key that reads it."""
    uses = [use for stage in stored_stages(recipe) for use in stage.uses(recipe)]
    uses += curate_uses(recipe)
    _check_pass_rate(recipe, uses)
    return required_fields(uses)


def _check_pass_rate(recipe: Recipe, uses: list[Use]) -> None:
    """A pass rate is known only once the prompt and the reward are."""
    for use in (use for use in uses if use.template.names_verl("pass_rate")):
        if not recipe.replies:
            raise RecipeError(f"`{use.key}` uses `verl.pass_rate`, which needs `replies`.")
        if use.key not in ("extra_info", "columns", "ability", "curate.order", "curate.pass_rate"):
            raise RecipeError(
                f"`{use.key}` cannot use `verl.pass_rate`: the replies depend on it. Use the rate "
                "in `extra_info`, `columns`, `ability` or `curate`, or in a second recipe whose "
                "`source.recipe` is this one."
            )


def walk(
    build: Build, last: str = "", after: StepsAfter | None = None, rows: Dataset | None = None
) -> Iterator[tuple[Dataset, list[Verdict]]]:
    """Compute the stages of a pinned build that follow `rows`, each as it is asked for.

    Those up to `last` share one pass over the parts that are not cached.
    """
    kinds, fields = stored_stages(build.recipe), source_fields(build.recipe)
    names = [kind.name for kind in kinds]
    kinds = kinds[: names.index(last) + 1] if last in names else kinds
    for at in range(len(rows.chain) if rows else 0, len(kinds)):
        stage = kinds[at].of(build)
        stage = replace(stage, fields=fields) if isinstance(stage, Raw) else stage
        followers = _followers(build, kinds[at:], after or {})
        with executing(build) as executor, work_lock(build.cache):
            rows = stage.rows(rows, build, executor, followers)
        if not build.scratch:
            stage_pointers.save(rows)
        with graders():
            verdicts = stage.verdicts(rows, build)
        yield rows, verdicts


def _followers(build: Build, kinds: list[type[StoredStage]], after: StepsAfter) -> list[Step]:
    """The steps that can share a pass with the first of these stages."""
    steps: list[Step] = []
    with suppress(UserError):  # a stage that cannot be set up says so in its own turn
        for kind in kinds:
            if kind.reads_all_rows:
                break
            steps += [] if kind is kinds[0] else [kind.of(build).step]
            steps += after[kind.name](build) if kind.name in after else []
    return steps


def rows_ignoring_rejections(build: Build, last: str = "") -> Dataset:
    """However many rows were rejected. Only a mistake in the recipe raises."""
    for rows, verdicts in walk(build, last):  # noqa: B007
        if (failure := first_failure(verdicts)) and failure.error is RecipeError:
            raise RecipeError(f"{build.name}: {failure.explain()}")
    return rows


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

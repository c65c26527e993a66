"""The Python API. docs/python.md shows it in use."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from verl_assets.errors import DataError, RecipeError
from verl_assets.execution import runner
from verl_assets.recipe.fields import checked_name
from verl_assets.recipe.loading import RecipeBook
from verl_assets.recipe.source import ORIGINS
from verl_assets.records.frames import as_pandas
from verl_assets.schema.findings import ListedFinding
from verl_assets.settings import Settings
from verl_assets.stages.build import Build
from verl_assets.trainer.export import Export

if TYPE_CHECKING:
    import pandas as pd

    from verl_assets.execution.labelling import Labelled

Folder = str | Path | None
RecipeLike = str | Path | Mapping[str, Any]


def build(
    recipe: RecipeLike,
    *,
    name: str | None = None,
    source: Any = None,
    limit: int | None = None,
    out: Folder = None,
    recipes: Folder = None,
    work: Folder = None,
    model: str | None = None,
    engine: str = "local",
    force: bool = False,
    recompute: bool = False,
    resample: bool = False,
) -> Export:
    """Build, check and publish a recipe, as `verl-assets build` does.

    `recipe` is a name, a YAML file, or a dict with a `name`. `source` replaces the recipe's own:
    a path or URL, a DataFrame, an Arrow table, a `datasets` Dataset, or a mapping from splits to
    such tables. The folders default to the VERL_ASSETS_* variables. Raises UserError.
    """
    settings = Settings().at(out=out, recipes=recipes, work=work)
    loaded = _load(recipe, name, source, replace(settings, model=model or settings.model))
    loaded = replace(loaded.with_engine(engine), force=force, recompute=recompute)
    loaded = loaded.overridden(source=source, limit=_positive("limit", limit))
    if resample:
        from verl_assets.stages.sampled import sample_again

        sample_again(loaded)
    for needed in runner.upstream_builds(loaded):
        runner.run(needed)
    return Export(runner.run(loaded).exports[0].manifest)


def preview(
    recipe: RecipeLike,
    *,
    name: str | None = None,
    source: Any = None,
    n: int = 3,
    out: Folder = None,
    recipes: Folder = None,
) -> "pd.DataFrame":
    """The first `n` rows that a build would export. Nothing is written. Raises UserError."""
    from verl_assets.execution.preview import preview as first_rows

    _positive("n", n)
    loaded = _load(
        recipe, name or _unnamed(recipe), source, Settings().at(out=out, recipes=recipes)
    )
    return as_pandas(first_rows(loaded, n, source).require_rows())


def show(
    recipe: RecipeLike,
    *rows: str,
    source: Any = None,
    out: Folder = None,
    recipes: Folder = None,
    work: Folder = None,
) -> list[dict[str, Any]]:
    """What `verl-assets show --json` prints of each row, such as `"test:454"`. Raises UserError."""
    from verl_assets.execution.story import plain_stories

    settings = Settings().at(out=out, recipes=recipes, work=work)
    return plain_stories(_load(recipe, None, source, settings), rows, source)


def label(
    recipe: RecipeLike,
    row: str,
    *,
    answer: Any = None,
    keep: bool = False,
    drop: bool = False,
    why: str = "",
    source: Any = None,
    out: Folder = None,
    recipes: Folder = None,
    work: Folder = None,
) -> "Labelled":
    """Record a decision about a row, as `verl-assets label` does. Raises UserError."""
    from verl_assets.execution.labelling import label_row

    loaded = _load(recipe, None, source, Settings().at(out=out, recipes=recipes, work=work))
    return label_row(loaded, row, source, answer=answer, keep=keep, drop=drop, why=why)


def read(folder: str | Path) -> Export:
    """The current version in an export's folder, or the one in a version's. Raises UserError."""
    if export := Export.find(os.fspath(folder)):
        return export
    raise DataError(f"{folder} holds no export: it has no manifest.json that verl-assets wrote.")


@dataclass(frozen=True)
class Checked:
    findings: list[ListedFinding]
    """Errors first. Each has `file`, `severity`, `code`, `message`, `count` and `rows`."""

    @property
    def ok(self) -> bool:
        return all(finding.severity != "error" for finding in self.findings)


def check(
    *files: str | Path,
    reward: str | Path | None = None,
    reply: str | None = None,
    trainer_python: str | Path | None = None,
    tokenizer: str | Path | None = None,
    max_prompt_tokens: int = 512,
) -> Checked:
    """Check verl parquet files from anywhere, as `verl-assets check` does. Raises UserError."""
    from verl_assets.checks.files import CheckOptions
    from verl_assets.checks.together import inspect_files

    if not files:
        raise RecipeError("Name at least one parquet file to check.")
    options = CheckOptions(
        os.fspath(reward) if reward else None,
        reply,
        os.fspath(trainer_python or Settings().trainer_python),
        os.fspath(tokenizer) if tokenizer else None,
        max_prompt_tokens,
    )
    found = inspect_files([os.fspath(file) for file in files], options)
    return Checked([finding.listed() for finding in found])


def _unnamed(recipe: RecipeLike) -> str | None:
    return "preview" if isinstance(recipe, Mapping) and "name" not in recipe else None


def _load(recipe: RecipeLike, name: str | None, source: Any, settings: Settings) -> Build:
    if not isinstance(recipe, Mapping):
        loaded = Build.load(os.fspath(recipe), settings)
        return replace(loaded, name=checked_name(name)) if name else loaded
    document = dict(recipe)
    if not (name := name or document.get("name")):
        raise RecipeError('A recipe that is a dict needs a name, as in name="sums".')
    document.pop("name", None)
    own = document.get("source") or {}
    if source is not None and isinstance(own, dict) and not any(map(own.get, ORIGINS)):
        document["source"] = {**own, "path": "."}  # `source` takes its place
    file = Path.cwd() / f"{checked_name(name)}.yaml"
    return Build(name, RecipeBook(settings.recipes).load(file, document), settings)


def _positive(name: str, number: int | None) -> int | None:
    if number is not None and (not isinstance(number, int) or number < 1):
        raise RecipeError(f"`{name}` must be a whole number from 1, not {number!r}.")
    return number

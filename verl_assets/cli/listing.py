"""`list` and `versions`."""

from collections.abc import Sequence

from verl_assets.cli.terminal import say, table
from verl_assets.errors import DataError, UserError
from verl_assets.manifest.model import Manifest, load_manifest, version_folder
from verl_assets.manifest.versions import versions
from verl_assets.recipe.fields import name_of
from verl_assets.recipe.loading import BUILT_IN, RecipeBook
from verl_assets.settings import Settings, absolute
from verl_assets.storage.store import open_store


def show_recipes(settings: Settings) -> None:
    book = RecipeBook(settings.recipes)
    rows, errors = [("recipe", "from", "kind", "description")], []
    for name, file in sorted(book.files().items()):
        origin = "built-in" if file.parent == BUILT_IN else "yours"
        try:
            recipe = book.load(file)
            kind = "mix" if recipe.mix else recipe.kind
            rows.append((name, origin, kind, " ".join(recipe.description.split())))
        except UserError as error:
            rows.append((name, origin, "broken", "see the error below"))
            errors.append(error)
    table(rows)
    for failure in errors:
        say(f"\n{failure}")


def show_versions(name: str, settings: Settings, folder: str | None) -> None:
    store = open_store(absolute(folder or settings.export_folder(name_of(name))))
    found, current = versions(store), load_manifest(store)
    if not found:
        raise DataError(f"{store.url} has no version. Build {name} first, or pass --out.")
    rows: list[Sequence[object]] = [("version", "", "built (UTC)", "rows", "path")]
    for manifest in found:
        is_current = bool(current and current.version == manifest.version)
        path = f"{store.url}/{version_folder(manifest.version)}"
        rows.append((*version_row(manifest, is_current), path))
    table(rows)


def version_row(manifest: Manifest, is_current: bool = False) -> tuple[str, str, str, int]:
    marks = ", ".join(["current"] * is_current + ["trial"] * manifest.trial)
    size = sum(split.rows_out for split in manifest.splits.values())
    return manifest.version, marks, manifest.created_at[:19].replace("T", " "), size

"""`prune`: showing what can go, asking, and removing it."""

from collections.abc import Sequence, Sized

import click

from verl_assets.cli.listing import version_row
from verl_assets.cli.terminal import say, table
from verl_assets.errors import RecipeError, nearest
from verl_assets.manifest.versions import remove_versions, unneeded_versions
from verl_assets.recipe.fields import name_of
from verl_assets.settings import Settings, absolute
from verl_assets.stages.prune import prune_work
from verl_assets.storage.store import open_store
from verl_assets.trainer.local_export import LAUNCH_FOLDER


def prune_exports(
    names: Sequence[str],
    settings: Settings,
    *,
    folder: str | None,
    keep: int,
    dry_run: bool,
    yes: bool,
) -> None:
    if folder and len(names) != 1:
        raise RecipeError("--local_save_dir names one export's folder, so give one NAME.")
    places = str(settings.work), settings.out
    items = [item for place in places for item in open_store(place).items("")]
    known = {item.name for item in items if item.is_folder} - {LAUNCH_FOLDER}
    stores = {name: open_store(settings.export_folder(name)) for name in known}
    pruned = list(map(name_of, names)) or sorted(known)
    if folder:
        stores[pruned[0]] = open_store(absolute(folder))
    if name := next((name for name in pruned if name not in stores), None):
        raise RecipeError(f"Nothing named '{name}' has been built. {nearest(name, known)}")
    old = unneeded_versions(stores, pruned, keep)
    stale = {name: prune_work(settings.work / name, dry_run=True) for name in pruned}
    for name in pruned:
        say(_line(name, "would remove", old[name], stale[name]))
        table([version_row(manifest) for manifest in old[name]], "  ")
    if dry_run or not any([*old.values(), *stale.values()]):
        return
    if not (yes or _is_confirmed()):
        raise RecipeError("Nothing was removed. Answer y, or in a script pass --yes.")
    # A mix may have been built while the question stood.
    still_old = unneeded_versions(stores, pruned, keep)
    for name in pruned:
        removed = remove_versions(stores[name], [m for m in still_old[name] if m in old[name]])
        say(_line(name, "removed", removed, prune_work(settings.work / name)))


def _line(name: str, verb: str, versions: Sized, stale: Sized) -> str:
    return f"{name}: {verb} {len(versions)} old versions and {len(stale)} stale cache files"


def _is_confirmed() -> bool:
    try:
        return click.confirm("Remove these?")
    except click.Abort:  # nobody is there to answer
        return False

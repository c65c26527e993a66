"""`prune`."""

from collections.abc import Sequence

from verl_assets.cli.terminal import say
from verl_assets.errors import RecipeError, nearest
from verl_assets.manifest.versions import prune_versions
from verl_assets.recipe.fields import name_of
from verl_assets.settings import Settings, absolute
from verl_assets.stages.prune import prune_work
from verl_assets.storage.store import open_store


def prune_exports(
    names: Sequence[str], settings: Settings, *, folder: str | None, keep: int, dry_run: bool
) -> None:
    if folder and len(names) != 1:
        raise RecipeError("--local_save_dir names one export's folder, so give one NAME.")
    places = [str(settings.work), *([] if folder else [settings.out])]
    known = {
        item.name for place in places for item in open_store(place).items("") if item.is_folder
    }
    for name in list(map(name_of, names)) or sorted(known):
        if name not in known and not folder:
            raise RecipeError(f"Nothing named '{name}' has been built. {nearest(name, known)}")
        store = open_store(absolute(folder or settings.export_folder(name)))
        old = prune_versions(store, keep, dry_run=dry_run)
        stale = prune_work(settings.work / name, dry_run=dry_run) if name in known else []
        verb = "would remove" if dry_run else "removed"
        say(f"{name}: {verb} {len(old)} old versions and {len(stale)} stale stages or downloads")
        for version in old:
            say(f"  {version}")

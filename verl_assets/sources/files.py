"""Files, folders and globs, on this machine or in a store."""

import glob
import os
import posixpath
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from verl_assets.digests import digest, file_state
from verl_assets.errors import DataError, RecipeError, nearest
from verl_assets.masking import redact
from verl_assets.recipe.source import Source
from verl_assets.settings import is_url
from verl_assets.sources import layout, unread
from verl_assets.sources.downloads import Downloads
from verl_assets.sources.readers import require_data_file
from verl_assets.sources.selection import FileListing, Selection, finish, refuse_tables, select
from verl_assets.sources.snapshot import Snapshot
from verl_assets.storage.store import Store, open_store


@dataclass(frozen=True)
class Files:
    source: Source
    location: str
    downloads: Downloads
    lenient: bool = False

    def state(self) -> str:
        store, found = self._find()
        unknown = found.of_unknown_format  # a new one must be reported, though it changes no row
        if is_url(self.location):
            return digest(found.splits, unknown, [store.stat(name) for name in found.files])
        return digest(found.splits, unknown, file_state(Path(store.url, n) for n in found.files))

    def snapshot(self) -> Snapshot:
        store, found = self._find()
        files = {
            split: [self.downloads.fetch(store, n, n) for n in names]
            for split, names in found.splits.items()
        }
        root = None if is_url(self.location) else store.url
        return Snapshot(files, {"path": redact(self.location)}, found.notes, root)

    def paths(self) -> list[Path]:
        store, found = self._find()
        return [Path(store.url, name) for name in found.files]

    def _find(self) -> tuple[Store, Selection]:
        store, found = self._select()
        if not is_url(store.url):
            # A link with no suffix may stand for a folder of shards.
            for name in [*found.files, *([] if self.source.files else found.of_unknown_format)]:
                _refuse_broken_link(os.path.join(store.url, name))
        return store, found

    def _select(self) -> tuple[Store, Selection]:
        location = self.location.rstrip("/")
        folder, name = posixpath.split(location)
        store = open_store(location if folder.endswith(":") else folder)
        item = None if folder.endswith(":") else store.stat(name)
        if item and not item.is_folder:
            require_data_file(name, self.source.format)
            return store, finish(Selection({"train": [name]}), [name], self.source, self.lenient)
        parent, store = store, open_store(location)
        names, exports = _walk(store)
        if not item and not names and not exports:  # an object store has no entry for a folder
            if glob.has_magic(location):
                return self._glob()
            _refuse_broken_link(location)
            beside = [found.name for found in parent.items("")]
            hint = f"{nearest(name, beside)} " if beside else ""
            hint += "A path in a recipe starts from the recipe's own folder."
            raise RecipeError(f"There is no file or folder {location}. {hint}")
        listing = FileListing(
            location, names, lambda name: b"".join(store.read(name)), self.lenient
        )
        found = select(listing, self.source)
        found.reasons |= dict.fromkeys(exports, "an export of verl-assets")
        return store, found

    def _glob(self) -> tuple[Store, Selection]:
        folder = self.location
        while glob.has_magic(folder) and not open_store(folder).items(""):
            folder = posixpath.dirname(folder)
        store, pattern = open_store(folder), self.location[len(folder) :].lstrip("/")
        if is_url(folder):
            around = _walk(store)[0]
            names = [name for name in around if layout.matches(name, pattern)]
        else:
            names = glob.glob(pattern, root_dir=folder, recursive=True)
            above = {parent for name in names for parent in PurePosixPath(name).parents}
            logs = [f"{parent / log}/" for parent in above for log in layout.TABLE_LOG_FOLDERS]
            around = [log for log in logs if Path(folder, log).is_dir()]
            names = [name for name in names if not Path(folder, name).is_dir()]
        readable = (None, unread.UNKNOWN_FORMAT if self.source.format else None)
        reasons = {name: unread.reason_from_name(name) for name in names}
        data = [name for name, why in reasons.items() if why in readable]
        if not data:
            raise RecipeError(
                f"No data file matches {self.location}. If the names do not give the format, "
                "set `source.format`."
            )
        refuse_tables(around, data, folder)
        others = {name: why for name, why in reasons.items() if why not in readable and why}
        splits = layout.by_name(data, self.location, asked=layout.asked_splits(self.source))
        return store, finish(Selection(splits, others), data, self.source, self.lenient)


def _walk(store: Store, folder: str = "") -> tuple[list[str], list[str]]:
    """All under a folder, with hidden folders unopened; and apart, the exports built into it."""
    items = store.items(folder)
    if folder and {"manifest.json", "versions"} <= {item.name for item in items}:
        return [], [f"{folder}/"]
    names = [posixpath.join(folder, item.name) for item in items if not item.is_folder]
    exports: list[str] = []
    if os.path.isdir(local := os.path.join(store.url, folder)):
        # A store lists what can be opened, which leaves out a link to nothing.
        broken = set(os.listdir(local)) - {item.name for item in items}
        names += [posixpath.join(folder, name) for name in sorted(broken)]
    for path in (posixpath.join(folder, item.name) for item in items if item.is_folder):
        inner, built = ([f"{path}/"], []) if layout.is_hidden(f"{path}/") else _walk(store, path)
        names += inner
        exports += built
    return names, exports


def _refuse_broken_link(path: str) -> None:
    if os.path.islink(path) and not os.path.exists(path):
        raise DataError(
            f"{path} is a link to {os.readlink(path)}, which does not exist. Restore that, or "
            "remove the link."
        )

"""Files, folders and globs, on this machine or in a store."""

import glob
import posixpath
from dataclasses import dataclass
from pathlib import Path

from verl_assets.digests import digest, file_state
from verl_assets.errors import RecipeError, nearest, redact
from verl_assets.recipe.source import Source
from verl_assets.settings import is_url
from verl_assets.sources import layout
from verl_assets.sources.downloads import Downloads
from verl_assets.sources.readers import is_data_file, require_data_file
from verl_assets.sources.snapshot import Snapshot
from verl_assets.storage.store import Store, open_store


@dataclass(frozen=True)
class Files:
    source: Source
    location: str
    downloads: Downloads
    lenient: bool = False

    def state(self) -> str:
        store, splits = self._find([])
        names = [name for files in splits.values() for name in files]
        if is_url(self.location):
            return digest(splits, [store.stat(name) for name in names])
        return digest(splits, file_state(Path(store.url, name) for name in names))

    def snapshot(self) -> Snapshot:
        notes: list[str] = []
        store, splits = self._find(notes)
        files = {
            split: [self.downloads.fetch(store, n, n) for n in names]
            for split, names in splits.items()
        }
        root = None if is_url(self.location) else store.url
        return Snapshot(files, {"path": redact(self.location)}, notes, root)

    def _find(self, notes: list[str]) -> tuple[Store, layout.Layout]:
        store, splits = self._layout(notes)
        return store, layout.chosen(splits, self.source, self.lenient)

    def _layout(self, notes: list[str]) -> tuple[Store, layout.Layout]:
        location = self.location.rstrip("/")
        folder, name = posixpath.split(location)
        store = open_store(location if folder.endswith(":") else folder)
        item = None if folder.endswith(":") else store.stat(name)
        if item and not item.is_folder:
            require_data_file(name)
            return store, {"train": [name]}
        parent, store = store, open_store(location)
        names = _names(store)
        if not item and not names:  # an object store has no entry for a folder
            if glob.has_magic(location):
                return self._glob(notes)
            beside = [found.name for found in parent.items("")]
            hint = nearest(name, beside) if beside else "Check `source.path` or --source."
            raise RecipeError(f"There is no file or folder {location}. {hint}")
        if self.source.files:
            return store, layout.named_files(self.source.files, names, location)
        saved = layout.saved_dataset(names, lambda name: b"".join(store.read(name)))
        return store, saved or layout.by_name(names, location, notes)

    def _glob(self, notes: list[str]) -> tuple[Store, layout.Layout]:
        folder = self.location
        while glob.has_magic(folder) and not open_store(folder).items(""):
            folder = posixpath.dirname(folder)
        store, pattern = open_store(folder), self.location[len(folder) :].lstrip("/")
        if is_url(folder):
            names = [name for name in _names(store) if layout.matches(name, pattern)]
        else:
            names = glob.glob(pattern, root_dir=folder, recursive=True)
        if not any(map(is_data_file, names)):
            raise RecipeError(f"No data file matches {self.location}.")
        return store, layout.by_name(names, self.location, notes)


def _names(store: Store, folder: str = "") -> list[str]:
    """The files under a folder, less hidden ones and exports that were built into it."""
    items = [item for item in store.items(folder) if not layout.is_hidden(item.name)]
    if folder and {"manifest.json", "versions"} <= {item.name for item in items}:
        return []
    names = []
    for item in items:
        path = posixpath.join(folder, item.name)
        names += _names(store, path) if item.is_folder else [path]
    return names

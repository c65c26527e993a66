"""Another recipe's current export as a source."""

from dataclasses import dataclass

from verl_assets.errors import DataError
from verl_assets.manifest.model import version_folder
from verl_assets.manifest.published import PublishedVersion
from verl_assets.recipe.source import Source
from verl_assets.settings import Settings
from verl_assets.sources import layout
from verl_assets.sources.downloads import Downloads
from verl_assets.sources.snapshot import Snapshot, SourceFile
from verl_assets.storage.store import open_store


def current_export(name: str, settings: Settings) -> PublishedVersion:
    folder = settings.export_folder(name)
    if version := dict(settings.part_versions).get(name):
        if export := PublishedVersion.find(f"{folder}/{version_folder(version)}"):
            return export
        raise DataError(f"Version {version} of {name}, which it was made from, is not in {folder}.")
    export = PublishedVersion.find(folder)
    if export and not export.manifest.trial:
        return export
    held = "only a trial" if export else "no export"
    raise DataError(f"This recipe reads {name}, and {folder} has {held}. Build {name} first.")


def pinned_file(export: PublishedVersion, name: str, file: str, downloads: Downloads) -> SourceFile:
    """One file of the recipe `name`, checked against its manifest."""
    store = open_store(export.path)
    fetched = downloads.fetch(store, file, f"{name}/{file}")
    if fetched.sha256 != export.manifest.files[file].sha256:
        raise DataError(f"{store.url}/{file} is damaged. Build {name} again.")
    return fetched


def pinned_files(
    export: PublishedVersion, name: str, downloads: Downloads
) -> dict[str, list[SourceFile]]:
    splits: dict[str, list[SourceFile]] = {}
    for file, listed in export.manifest.parquet_files().items():
        fetched = pinned_file(export, name, file, downloads)
        splits.setdefault(listed.split or "train", []).append(fetched)
    return splits


@dataclass(frozen=True)
class RecipeExport:
    source: Source
    name: str
    settings: Settings
    downloads: Downloads

    def state(self) -> str:
        return current_export(self.name, self.settings).version

    def snapshot(self) -> Snapshot:
        export = current_export(self.name, self.settings)
        files = pinned_files(export, self.name, self.downloads)
        chosen = layout.chosen({split: [split] for split in files}, self.source, False)
        splits = {name: files[split] for name, split in chosen.items()}
        return Snapshot(splits, {"recipe": self.name, "version": export.version}, self.source.notes)

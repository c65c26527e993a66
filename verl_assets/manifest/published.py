"""One published version, wherever it is stored."""

import re
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import pyarrow as pa

from verl_assets.errors import DataError, RecipeError, nearest
from verl_assets.manifest.model import (
    MANIFEST,
    REJECTED,
    Manifest,
    load_manifest,
    version_folder,
)
from verl_assets.manifest.paths import located
from verl_assets.recipe.fields import NAME, is_file_reference, name_of
from verl_assets.records.arrow_files import parquet_tables
from verl_assets.records.frames import as_pandas, rejected_frame
from verl_assets.settings import Settings, absolute
from verl_assets.storage.store import open_store

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False)
class PublishedVersion:
    """It stays the same version, whatever is published later."""

    manifest: Manifest

    @classmethod
    def find(cls, folder: str) -> Self | None:
        """The current version of an export's folder, or the one in a version's folder."""
        store = open_store(url := absolute(folder).rstrip("/"))
        if (manifest := load_manifest(store)) is None:
            return None
        own = version_folder(manifest.version)
        return cls(located(manifest, f"{url}/{own}" if store.stat(f"{own}/{MANIFEST}") else url))

    @classmethod
    def named(cls, reference: str, settings: Settings) -> Self:
        """Find it by a folder, a recipe's name or file, or a version's name. Raises UserError."""
        folders = [reference]
        if is_file_reference(reference) or (
            NAME.fullmatch(reference) and not Path(reference, MANIFEST).exists()
        ):
            folders = [settings.export_folder(name_of(reference))]
        if re.fullmatch("[0-9a-f]{16}", reference):
            names = [item.name for item in open_store(settings.out).items("") if item.is_folder]
            folders += [f"{settings.export_folder(n)}/{version_folder(reference)}" for n in names]
        if export := next(filter(None, map(cls.find, folders)), None):
            return export
        raise RecipeError(f"There is no export in {folders[0]}. Build it first.")

    def __repr__(self) -> str:
        rows = ", ".join(f"{name}: {s.rows_out:,}" for name, s in self.manifest.splits.items())
        return f"<Export {self.manifest.name} {self.version} ({rows})>"

    @property
    def version(self) -> str:
        return self.manifest.version

    @property
    def path(self) -> str:
        """The version's folder."""
        return self.manifest.path

    @property
    def settings(self) -> dict[str, Any]:
        """What to give verl."""
        return dict(self.manifest.verl)

    @property
    def splits(self) -> list[str]:
        return list(self.manifest.splits)

    def to_arrow(self, split: str = "train") -> pa.Table:
        return pa.concat_tables(self.tables(split))

    def to_pandas(self, split: str = "train") -> "pd.DataFrame":
        return as_pandas(self.to_arrow(split))

    def rejected(self) -> "pd.DataFrame":
        """The rows that were set aside, each with its reason."""
        return rejected_frame(b"".join(open_store(self.path).read(REJECTED)).splitlines())

    def tables(self, split: str = "train", columns: list[str] | None = None) -> Iterator[pa.Table]:
        """The split a few megabytes at a time."""
        if split not in self.splits:
            raise RecipeError(f"There is no split '{split}'. {nearest(split, self.splits)}")
        for name in self.manifest.parquet_files(split):
            yield from self.file_tables(name, columns)

    def file_tables(self, name: str, columns: list[str] | None = None) -> Iterator[pa.Table]:
        with tempfile.TemporaryDirectory() as scratch:
            path = open_store(self.path).local_copy(name, Path(scratch, name))
            try:
                yield from parquet_tables(path, columns)
            except (OSError, pa.ArrowException) as error:
                raise DataError(f"Cannot read {self.path}/{name}: {error}") from error

    def kept_source_lines(self, folder: str) -> list[str]:
        """Say where `keep_source` put each file, in the words of verl's own scripts.

        `folder` is the export's, whose top-level files a trial may have left alone.
        """
        folder = self.path if self.manifest.trial else folder
        return [
            f"Wrote {file.rows} rows to {folder}/{name}"
            for name, file in self.manifest.files.items()
            if name.endswith(".jsonl") and file.split
        ]

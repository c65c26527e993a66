"""An export that is being rehearsed, with its files on this machine."""

import functools
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import pyarrow as pa
import pyarrow.parquet as pq

from verl_assets.errors import DataError
from verl_assets.manifest import keys
from verl_assets.manifest.model import Manifest
from verl_assets.manifest.paths import located, names
from verl_assets.manifest.published import Export
from verl_assets.settings import Settings, is_url
from verl_assets.storage.store import open_store
from verl_assets.trainer.settings import REWARD_MODEL_NEEDS, split_roles


@dataclass(frozen=True)
class Subject:
    manifest: Manifest
    folder: Path
    """The version's folder, or a copy of a remote one."""

    @classmethod
    def open(cls, reference: str, settings: Settings, scratch: Path) -> Self:
        export = Export.named(reference, settings)
        if not is_url(export.path):
            return cls(export.manifest, Path(export.path))
        (folder := scratch / "versions" / export.version).mkdir(parents=True, exist_ok=True)
        store = open_store(export.path)
        for name in export.manifest.files:
            if not name.endswith((".jsonl", ".html")):
                store.local_copy(name, folder / name)
        return cls(export.manifest, folder)

    @property
    def local(self) -> Self:
        return type(self)(located(self.manifest, str(self.folder)), self.folder)

    @property
    def settings(self) -> dict[str, Any]:
        return self.manifest.verl

    @property
    def needs(self) -> dict[str, str]:
        """Manifests of the first release list none, though a reward model always had them."""
        implied = REWARD_MODEL_NEEDS if self.settings.get(keys.REWARD_MODEL) else {}
        return implied | {need.setting: need.why for need in self.manifest.needs}

    def has_split_for(self, key: str) -> bool:
        """False where the setting is missing, or only repeats the other one."""
        splits = [name for name, split in self.manifest.splits.items() if split.rows_out]
        train, held_out = split_roles(splits)
        return key in self.settings and bool(train if key == keys.TRAIN_FILES else held_out)

    def paths(self, key: str) -> list[str]:
        value = self.settings.get(key) or []
        return value if isinstance(value, list) else [value]

    def files(self, key: str) -> list[Path]:
        listed = self.manifest.parquet_files()
        return [self.folder / name for name in names(self.settings, key) if name in listed]

    def rows(self, key: str) -> int:
        return sum(self.manifest.files[file.name].rows or 0 for file in self.files(key))

    def sha256(self, name: str) -> str | None:
        return file.sha256 if (file := self.manifest.files.get(name)) else None

    @functools.cached_property
    def schema(self) -> pa.Schema:
        file = self.folder / next(iter(self.manifest.parquet_files()))
        try:
            return pq.read_schema(file)
        except (OSError, pa.ArrowException) as error:
            raise DataError(f"Cannot read {file}: {error}. Build the export again.") from error

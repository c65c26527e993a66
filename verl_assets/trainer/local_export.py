"""An export with its files on this machine, since verl loads code from a local path only."""

import functools
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import filelock
import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from verl_assets.digests import file_sha256
from verl_assets.errors import DataError
from verl_assets.manifest import keys
from verl_assets.manifest.model import (
    FLAGGED,
    REJECTED,
    REPORT,
    File,
    Manifest,
    Need,
    version_folder,
)
from verl_assets.manifest.paths import located, names, require_usable
from verl_assets.manifest.splits import split_roles
from verl_assets.records.arrow_files import parquet_tables
from verl_assets.settings import Settings, is_url
from verl_assets.storage.store import open_store
from verl_assets.trainer.lengths import Ruler
from verl_assets.trainer.settings import ExportFacts, job_for
from verl_assets.trainer.survey import Survey

LAUNCH_FOLDER = ".launch"
"""The part of the work folder that launch commands point into."""


@dataclass(frozen=True)
class LocalExport:
    manifest: Manifest
    """As it is published, which may be on another machine."""
    folder: Path
    """The version's folder, or a copy of a remote one."""

    @classmethod
    def of(cls, manifest: Manifest, settings: Settings) -> Self:
        folder = Path(manifest.path)
        if is_url(manifest.path):
            folder = settings.work / LAUNCH_FOLDER / version_folder(manifest.version)
            _fetch(manifest, folder)
        require_usable(str(folder))
        if missing := [name for name in _for_training(manifest) if not (folder / name).is_file()]:
            raise DataError(
                f"{folder} lacks {missing[0]}. Copy all of the version's folder, or build it again."
            )
        return cls(manifest, folder)

    @functools.cached_property
    def _here(self) -> Manifest:
        manifest = self.manifest
        if keys.BATCH not in manifest.verl and manifest.kind != "preference":
            manifest = self._completed()
        return located(manifest, str(self.folder))

    def _completed(self) -> Manifest:
        """Manifests of the first release name only files, so the rest is found from the rows."""
        manifest, survey = self.manifest, Survey()
        for name in manifest.parquet_files():
            for table in parquet_tables(self.folder / name):
                survey.extend(Survey.of(table, Ruler()))
        job = job_for(
            ExportFacts(
                manifest.kind,
                manifest.files,
                longest=survey.longest,
                scored_by="model" if manifest.verl.get(keys.REWARD_MODEL) else "verl",
                missing_tools=sorted(survey.tools),
                agent_loops=sorted(survey.agent_loops),
            )
        )
        needs = [Need(*need) for need in job.needs.items()]
        return msgspec.structs.replace(manifest, verl=job.verl | manifest.verl, needs=needs)

    @property
    def settings(self) -> dict[str, Any]:
        return self._here.verl

    @property
    def needs(self) -> dict[str, str]:
        return {need.setting: need.why for need in self._here.needs}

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


def _for_training(manifest: Manifest) -> dict[str, File]:
    """Leave out the files that are for people, and the copy of the source."""
    return {
        name: file
        for name, file in manifest.files.items()
        if name not in (REPORT, REJECTED, FLAGGED) and not (file.split and name.endswith(".jsonl"))
    }


def _fetch(manifest: Manifest, folder: Path) -> None:
    """A file gets its name only once it is whole, so a copy that was interrupted goes on."""
    store, partial = open_store(manifest.path), folder.with_suffix(".partial")
    folder.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(folder.with_suffix(".lock")):
        for name, file in _for_training(manifest).items():
            if not (target := folder / name).exists():
                if file_sha256(store.local_copy(name, partial)) != file.sha256:
                    raise DataError(f"{manifest.path}/{name} is damaged. Build the export again.")
                target.parent.mkdir(parents=True, exist_ok=True)
                partial.replace(target)

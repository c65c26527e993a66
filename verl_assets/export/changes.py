"""What a new version changes. Rows are matched between versions by their prompt."""

import functools
import os
import shutil
import tempfile
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
import numpy as np

from verl_assets.compare import fingerprints as prints
from verl_assets.compare.fingerprints import RunWriter, SortedHashFile
from verl_assets.compare.hashes import combine
from verl_assets.digests import code_digest, digest, file_sha256
from verl_assets.engine.local import Engine
from verl_assets.errors import DataError
from verl_assets.manifest.model import Change, Changes, Manifest
from verl_assets.manifest.published import PublishedVersion
from verl_assets.storage.local import write_atomically

_KEPT = "fingerprints"
_LIST = "runs.json"
_KINDS = ("added", "removed", "relabelled", "reworded")
_MAX_NAMED = 100


class Rows(msgspec.Struct):
    count: int
    indexes: list[int]
    """The `extra_info.index` of the first."""

    @classmethod
    def of(cls, indexes: np.ndarray) -> "Rows":
        return cls(len(indexes), np.sort(indexes)[:_MAX_NAMED].tolist())

    @classmethod
    def joined(cls, parts: Iterable["Rows"]) -> "Rows":
        every = list(parts)
        indexes = sorted(index for part in every for index in part.indexes)
        return cls(sum(part.count for part in every), indexes[:_MAX_NAMED])


def changes_since(
    previous: PublishedVersion,
    manifest: Manifest,
    runs: Sequence[SortedHashFile],
    work: Path,
    scratch: Path,
    engine: Engine,
) -> Changes:
    try:
        old = _kept_runs(previous.version, work, scratch, engine)
        old = old or _all_runs(previous, scratch, engine)
    except DataError:
        return Changes(previous.version, None)
    splits = {}
    for split, found in _by_split(previous.manifest, old, manifest, runs, scratch, engine).items():
        size = sum(run.rows for run in _of(split, previous.manifest, old))
        splits[split] = Change(size, *(found[kind].count for kind in _KINDS))
    return Changes(previous.version, splits)


def differences(
    old: PublishedVersion, new: PublishedVersion, engine: Engine
) -> dict[str, dict[str, Rows]]:
    """By split, the rows of each kind of change."""
    with tempfile.TemporaryDirectory(prefix="verl-assets-") as folder:
        before, after = (_all_runs(export, Path(folder), engine) for export in (old, new))
        return _by_split(old.manifest, before, new.manifest, after, Path(folder), engine)


def _by_split(
    old: Manifest,
    before: Sequence[SortedHashFile],
    new: Manifest,
    after: Sequence[SortedHashFile],
    scratch: Path,
    engine: Engine,
) -> dict[str, dict[str, Rows]]:
    return {
        split: _compare(_of(split, old, before), _of(split, new, after), scratch, engine)
        for split in {**new.splits, **old.splits}
    }


def _of(split: str, manifest: Manifest, runs: Sequence[SortedHashFile]) -> list[SortedHashFile]:
    return [run for run in runs if manifest.files[run.file].split == split]


def _compare(
    before: list[SortedHashFile], after: list[SortedHashFile], scratch: Path, engine: Engine
) -> dict[str, Rows]:
    buckets = prints.buckets([*before, *after])
    found = list(engine.map(functools.partial(_unmatched, before, after, scratch), buckets))
    gone, new = [each[0] for each in found], [each[1] for each in found]
    paired = list(engine.map(functools.partial(_paired, gone, new), prints.buckets([*gone, *new])))
    added, removed, reworded = (Rows.joined(each[at] for each in paired) for at in range(3))
    relabelled = Rows.joined(each[2] for each in found)
    return dict(zip(_KINDS, (added, removed, relabelled, reworded), strict=True))


def _unmatched(
    before: list[SortedHashFile], after: list[SortedHashFile], scratch: Path, bucket: prints.Bucket
) -> tuple[SortedHashFile, SortedHashFile, Rows]:
    """The rows whose prompt is gone, those whose prompt is new, and those with another answer."""
    old, new = (bucket.read(runs, prints.POSITION) for runs in (before, after))
    stays = prints.among(old[prints.PROMPT], new[prints.PROMPT])
    is_known = prints.among(new[prints.PROMPT], old[prints.PROMPT])
    pairs = [combine(rows[prints.PROMPT], rows[prints.ANSWER]) for rows in (new, old)]
    relabelled = Rows.of(new[prints.INDEX, is_known & ~prints.among(*pairs)])

    def by_index_and_answer(rows: np.ndarray) -> SortedHashFile:
        keys = combine(rows[prints.INDEX], rows[prints.ANSWER])
        return prints.write_run(scratch, "", np.array([keys, rows[prints.INDEX]]))

    return by_index_and_answer(old[:, ~stays]), by_index_and_answer(new[:, ~is_known]), relabelled


def _paired(
    gone: list[SortedHashFile], new: list[SortedHashFile], bucket: prints.Bucket
) -> tuple[Rows, Rows, Rows]:
    """Those added, removed and reworded. A reworded row has its old index and answer."""
    old, now = (bucket.read(runs, 2) for runs in (gone, new))
    is_back, was_there = prints.among(old[0], now[0]), prints.among(now[0], old[0])
    return Rows.of(now[1, ~was_there]), Rows.of(old[1, ~is_back]), Rows.of(now[1, was_there])


def _all_runs(export: PublishedVersion, scratch: Path, engine: Engine) -> list[SortedHashFile]:
    read = functools.partial(_read_runs, export, scratch)
    return [run for runs in engine.map(read, export.manifest.parquet_files()) for run in runs]


def _read_runs(export: PublishedVersion, scratch: Path, name: str) -> list[SortedHashFile]:
    runs, row = RunWriter(scratch), 0
    has_prompt = "prompt" not in export.manifest.recipe.get("columns", {})
    for table in export.file_tables(name, prints.COLUMNS if has_prompt else None):
        runs.add(name, row, prints.fingerprints(table))
        row += len(table)
    return runs.close()


def _folder(version: str, work: Path) -> Path:
    return work / _KEPT / digest(version, code_digest())


def keep_runs(version: str, runs: Sequence[SortedHashFile], work: Path, engine: Engine) -> None:
    """For the next build, which then need not read this version. Only the last is kept."""
    folder = _folder(version, work)
    shutil.rmtree(folder.parent, ignore_errors=True)
    with suppress(OSError):  # another build may be doing the same
        folder.mkdir(parents=True)
        kept = [_moved(run, folder) for run in runs]
        hashes = engine.map(file_sha256, [Path(run.path) for run in kept])
        write_atomically(folder / _LIST, msgspec.json.encode(list(zip(kept, hashes, strict=True))))


def _kept_runs(version: str, work: Path, scratch: Path, engine: Engine) -> list[SortedHashFile]:
    with suppress(OSError, msgspec.DecodeError, UnicodeDecodeError):
        listed = (_folder(version, work) / _LIST).read_bytes()
        kept = msgspec.json.decode(listed, type=list[tuple[SortedHashFile, str]])
        runs = [_moved(run, scratch) for run, _ in kept]
        if list(engine.map(file_sha256, [Path(r.path) for r in runs])) == [h for _, h in kept]:
            return runs
    return []


def _moved(run: SortedHashFile, folder: Path) -> SortedHashFile:
    os.link(run.path, path := folder / Path(run.path).name)
    return msgspec.structs.replace(run, path=str(path))

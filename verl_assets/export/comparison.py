"""Comparing exports, or parquet files from anywhere, in every column of every row."""

import posixpath
from collections import defaultdict
from dataclasses import dataclass

import msgspec
import numpy as np
import pyarrow as pa

from verl_assets.compare.hashes import combine, hashes, prompt_hashes
from verl_assets.errors import DataError, RecipeError
from verl_assets.manifest.model import File, Ledger, Manifest
from verl_assets.manifest.published import PublishedVersion
from verl_assets.records.arrow_files import plain_type
from verl_assets.settings import Settings, absolute
from verl_assets.storage.store import open_store

_PROMPT = "\0prompt"


@dataclass(frozen=True)
class ColumnDifferences:
    """Of one split, among the rows whose prompt is on both sides."""

    values: dict[str, int]
    """For each column, the rows in which it differs."""
    only_old: list[str]
    only_new: list[str]
    same_order: bool


def is_parquet_file(reference: str) -> bool:
    return reference.lower().endswith(".parquet")


def compared_pair(
    old: str, new: str, settings: Settings
) -> tuple[PublishedVersion, PublishedVersion]:
    """A parquet file stands for the split that it is named after, or else for `train`."""
    files = [reference for reference in (old, new) if is_parquet_file(reference)]
    exports = {r: PublishedVersion.named(r, settings) for r in (old, new) if r not in files}
    if not files:
        return exports[old], exports[new]
    splits = next((export.splits for export in exports.values()), ["train"])
    stem = posixpath.basename(files[0]).rpartition(".")[0]
    split = next((name for name in (stem, stem.partition("-")[0], "train") if name in splits), None)
    before, after = (
        _one_split(exports[r], split or splits[0])
        if r in exports
        else _as_export(r, split or splits[0])
        for r in (old, new)
    )
    return before, after


def _one_split(export: PublishedVersion, split: str) -> PublishedVersion:
    manifest = export.manifest
    only = {"files": manifest.parquet_files(split), "splits": {split: manifest.splits[split]}}
    return PublishedVersion(msgspec.structs.replace(manifest, **only))


def _as_export(reference: str, split: str) -> PublishedVersion:
    folder, name = posixpath.split(absolute(reference))
    if (item := open_store(folder).stat(name)) is None:
        raise RecipeError(f"There is no file {reference}.")
    files = {name: File(split=split, bytes=item.size, sha256="")}
    splits = {split: Ledger(0, 0, 0, 0, 0, {})}
    manifest = Manifest(version=reference, created_at="", files=files, splits=splits, verl={})
    export = PublishedVersion(msgspec.structs.replace(manifest, path=folder))
    first = next(export.tables(split), None)
    if first is not None and not {"prompt", "messages"} & set(first.column_names):
        raise DataError(f"{reference} is not a verl file: it has no `prompt` or `messages`.")
    return export


def column_differences(
    old: PublishedVersion, new: PublishedVersion, split: str
) -> ColumnDifferences:
    before, after = (_column_hashes(export, split) for export in (old, new))
    was, now = before.pop(_PROMPT), after.pop(_PROMPT)
    stays, is_known = np.isin(was, now), np.isin(now, was)
    counts = {
        name: int(
            (is_known & ~np.isin(combine(now, after[name]), combine(was, before[name]))).sum()
        )
        for name in after
        if name in before
    }
    return ColumnDifferences(
        {name: count for name, count in counts.items() if count},
        [name for name in before if name not in after],
        [name for name in after if name not in before],
        np.array_equal(was[stays], now[is_known]),
    )


def _column_hashes(export: PublishedVersion, split: str) -> dict[str, np.ndarray]:
    """Eight bytes for each row and column. The fields of a struct count as columns."""
    found = defaultdict(list, {_PROMPT: [np.zeros(0, np.uint64)]})
    for table in export.tables(split):
        found[_PROMPT].append(prompt_hashes(table))
        while any(pa.types.is_struct(field.type) for field in table.schema):
            table = table.flatten()
        for name in table.column_names:
            found[name].append(hashes(table[name].cast(_sorted(plain_type(table[name].type)))))
    return {name: np.concatenate(parts) for name, parts in found.items()}


def _sorted(kind: pa.DataType) -> pa.DataType:
    """`datasets` orders a message's fields by name, and that is no difference."""
    if pa.types.is_list(kind):
        return pa.list_(_sorted(kind.value_type))
    if pa.types.is_struct(kind):
        return pa.struct(sorted((field.name, _sorted(field.type)) for field in kind))
    return kind

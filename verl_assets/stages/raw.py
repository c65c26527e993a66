"""From source rows to records: `transform`, `where`, and each row's rank for `test_size`."""

from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import xxhash

from verl_assets.errors import RowError
from verl_assets.recipe.source import Source
from verl_assets.records.batch import Batch, Entry, Problems, entry
from verl_assets.records.table import Records, check_storable
from verl_assets.records.values import check_depth, is_null, to_text
from verl_assets.sources.readers.base import Chunk
from verl_assets.stages.job import Job
from verl_assets.templates.template import condition
from verl_assets.usercode import UserCode

STAGE = "raw"
RANK = "rank"


@dataclass(frozen=True)
class Numbered:
    split: str
    first_row: int
    chunk: Chunk


@dataclass(frozen=True)
class Shaped:
    batch: Batch
    entries: list[Entry]
    rows_in: int
    fields: list[str]


def raw(job: Job, numbered: Numbered) -> Shaped:
    split, first, chunk = numbered.split, numbered.first_row, numbered.chunk
    source = job.recipe.source
    rows = np.delete(np.arange(first, first + len(chunk)), list(chunk.broken))
    batch = Batch(split, pa.array(rows, pa.int64()), chunk.records)
    entries = [entry(split, first + i, STAGE, b.error, b.text) for i, b in chunk.broken.items()]
    if source and source.test_size and split == "train":
        batch = batch.add({RANK: _ranks(batch, source)})
    if job.transform:
        batch, lost = _transformed(batch, job.transform)
        entries += lost
    fields = batch.records.names
    if source and source.where:
        problems = Problems()
        keep = [bool(value) for value in condition(source.where).evaluate(batch, problems)]
        unwanted = pa.array([not value for value in keep], pa.bool_())
        problems.flag(unwanted, RowError("filtered", f"`where` is false: {source.where}"))
        batch, lost = batch.set_aside(STAGE, problems)
        entries += lost
    return Shaped(batch, entries, len(chunk), fields)


def _ranks(batch: Batch, source: Source) -> pa.Array:
    """The lowest ranks go to `test`. A rank depends on the record alone, never on its place.

    Changing how it is computed would move users' test rows into their training sets.
    """
    if not source.shuffle:
        return pa.array(~batch.rows.to_numpy().astype(np.uint64))
    seed = source.seed % 2**64
    ranks = [xxhash.xxh3_64_intdigest(_canonical(r), seed) for r in batch.records.to_dicts()]
    return pa.array(ranks, pa.uint64())


def _canonical(record: dict[str, Any]) -> bytes:
    """The same for a record in any format, field order or letter case of its header."""
    pairs = sorted((name.strip().casefold(), _spelled(value)) for name, value in record.items())
    return msgspec.json.encode([pair for pair in pairs if pair[1]])


def _spelled(value: Any) -> str:
    if isinstance(value, dict):
        return _canonical({str(key): item for key, item in value.items()}).decode()
    if isinstance(value, list | tuple):
        return msgspec.json.encode(list(map(_spelled, value))).decode()
    if isinstance(value, bytes):
        return xxhash.xxh3_128_hexdigest(value)
    return "" if is_null(value) else to_text(value)


def _transformed(batch: Batch, code: UserCode) -> tuple[Batch, list[Entry]]:
    function = code.load()

    def apply(record: dict[str, Any]) -> list[dict[str, Any]]:
        try:
            result = function(record)
            single = result is None or isinstance(result, dict | str)
            records = [r for r in ([result] if single else result) if r is not None]
        except (Exception, SystemExit) as error:
            raise RowError("transform_error", f"{code.name} raised {error!r}") from error
        if not records:
            raise RowError("filtered", f"{code.name} returned nothing")
        for made in records:
            check_storable(made)
            check_depth(made)
        return records

    problems = Problems()
    results = problems.each(apply, batch.records.to_dicts())
    _, entries = batch.set_aside(STAGE, problems)
    origins = pa.array([i for i, records in enumerate(results) for _ in records or ()], pa.int64())
    records = Records.from_dicts([record for made in results for record in made or ()])
    columns = {name: column.take(origins) for name, column in batch.columns.items()}
    return Batch(batch.split, batch.rows.take(origins), records, columns), entries

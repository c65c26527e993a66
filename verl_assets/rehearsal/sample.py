"""Choosing the rows of a rehearsal: the first, the longest, and one of each kind."""

import heapq
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from verl_assets.errors import DataError
from verl_assets.formats.dialogue import DIALOGUE
from verl_assets.records.arrow_files import parquet_tables
from verl_assets.records.table import single
from verl_assets.schema.types import MEDIA_TAGS
from verl_assets.trainer.lengths import Vision, media_tokens, text_bounds
from verl_assets.trainer.local_export import LocalExport

_FIRST = 3
_CANDIDATES = {"rl": 500, "sft": 100, "preference": 1}
"""How many of the rows with the most bytes have their tokens counted."""
_WITH_MEDIA = 10
_KINDS = ("data_source", "agent_name")
_KEPT = ("data_source", "reward_model", "extra_info")
# The smallest images that a model takes, so that their true sizes decide the order.
_VISION = Vision(fewest=4)


@dataclass
class SampledRow:
    export: LocalExport
    file: Path
    number: int
    """In its file."""
    position: int
    """In all the files that verl loads together."""
    values: dict[str, Any]
    always: bool
    """False for a row that is rehearsed only if it proves to have the most tokens."""

    @property
    def index(self) -> int:
        """The number that `show` and every finding know it by."""
        index = (self.values.get("extra_info") or {}).get("index")
        return index if isinstance(index, int) else self.number


def sample(files: Sequence[tuple[LocalExport, Path]]) -> list[SampledRow]:
    """Reads each file once, and holds only the chosen rows."""
    chosen: dict[int, SampledRow] = {}
    longest: list[tuple[int, int, SampledRow]] = []
    seen: set[tuple[str, Any]] = set()
    start = 0
    for export, file in files:
        first = 0
        for table in _tables(file):
            media = media_tokens(table, _VISION)
            sizes = text_bounds(table) + media
            limit = (
                _WITH_MEDIA
                if media.any() and export.manifest.kind != "rl"
                else _CANDIDATES[export.manifest.kind]
            )
            top = np.argsort(-sizes, kind="stable")[:limit]
            top = top[sizes[top] > longest[-1][0]] if len(longest) == limit else top
            leading = range(min(len(table), max(_FIRST - start, first == 0)))
            always = {*leading, *_first_of_each_kind(table, seen)}
            places = sorted(always | set(top.tolist()))
            kept = table.select([n for n in _KEPT if n in table.column_names])
            values = kept.take(pa.array(places, pa.int64())).to_pylist()
            rows = {
                at: SampledRow(export, file, first + at, start + at, value, at in always)
                for at, value in zip(places, values, strict=True)
            }
            chosen |= {rows[at].position: rows[at] for at in always}
            more = [(int(sizes[at]), -start - at, rows[at]) for at in top.tolist()]
            longest = heapq.nlargest(limit, [*longest, *more])
            first, start = first + len(table), start + len(table)
    if longest:
        longest[0][2].always = True
    rows = {row.position: row for *_, row in longest} | chosen
    return [rows[position] for position in sorted(rows)]


def _tables(file: Path) -> Iterator[pa.Table]:
    try:
        yield from parquet_tables(file)
    except (OSError, pa.ArrowException) as error:
        raise DataError(f"Cannot read {file}: {error}. Build the export again.") from error


def _first_of_each_kind(table: pa.Table, seen: set[tuple[str, Any]]) -> Iterator[int]:
    """A kind is a data source, an agent loop, a choice of tools, or having a medium or tools."""
    columns = {name: single(table[name]) for name in _KINDS if name in table.column_names}
    for name in MEDIA_TAGS.keys() & set(table.column_names):
        columns[name] = pc.greater(pc.list_value_length(single(table[name])), 0)
    for name in {"tools", DIALOGUE} & set(table.column_names):
        columns[name] = single(table[name]).is_valid()
    info = single(table["extra_info"]) if "extra_info" in table.column_names else None
    if info is not None and "tool_selection" in info.type.names:
        columns["tool_selection"] = pc.binary_join(info.field("tool_selection"), ",")
    for name, column in columns.items():
        codes = pc.dictionary_encode(column, null_encoding="encode")
        for code, at in zip(*np.unique(codes.indices.to_numpy(), return_index=True), strict=True):
            if (kind := (name, codes.dictionary[code].as_py())) not in seen:
                seen.add(kind)
                yield int(at)

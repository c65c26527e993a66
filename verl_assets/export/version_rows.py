"""Reading single rows back from a version's files, without reading the files whole."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from verl_assets.compare.hashes import prompt_hashes
from verl_assets.manifest.model import Manifest
from verl_assets.records.arrow_files import parquet_tables
from verl_assets.records.batch import Entry
from verl_assets.records.table import single
from verl_assets.records.values import from_json, to_json

Row = dict[str, Any]
_BLOCK = 4 << 20
_MOST_SEARCHED = 200_000


class RowPosition(NamedTuple):
    file: str
    position: int


@dataclass(frozen=True)
class VersionRows:
    manifest: Manifest
    local: Callable[[str], Path]
    """Gives the path on this machine of one of the version's files."""

    def places(self, split: str, indexes: Iterable[int]) -> dict[int, list[RowPosition]]:
        """Return where the rows with each `extra_info.index` were written."""
        wanted, found = list(indexes), defaultdict(list)
        for name, start, column in self._column(split, "index"):
            values = column.to_numpy(zero_copy_only=False)
            for at in np.flatnonzero(np.isin(values, wanted)).tolist():
                found[int(values[at])].append(RowPosition(name, start + at))
        return dict(found)

    def spread(self, split: str, count: int) -> list[RowPosition]:
        """Return places that are evenly spread over a split, or over each part of a mix."""
        files = self.manifest.parquet_files(split)
        sizes = [file.rows or 0 for file in files.values()]
        starts = dict(zip(files, itertools.accumulate([0, *sizes]), strict=False))
        stretches: dict[str, list[int]] = {}
        if "mix" in self.manifest.recipe:
            for name, start, parts in self._column(split, "origin", "recipe"):
                for part in parts.unique().to_pylist():
                    own = pc.indices_nonzero(pc.equal(parts, part)).to_numpy()
                    some = own[:: -(-len(own) // count)] + starts[name] + start
                    stretches.setdefault(part, []).extend(some.tolist())
        each = max(count // max(len(stretches), 1), 2)
        picked = [p for own in stretches.values() for p in own[:: -(-len(own) // each)]]
        picked = picked or list(range(0, sum(sizes), max(-(-sum(sizes) // count), 1)))
        names = [max((n for n in starts if starts[n] <= p), key=starts.__getitem__) for p in picked]
        return [RowPosition(name, p - starts[name]) for name, p in zip(names, picked, strict=True)]

    def read(
        self, places: Iterable[RowPosition], most_groups: int | None = None
    ) -> dict[RowPosition, Row]:
        """Return the rows at some places, from at most so many row groups."""
        groups: dict[tuple[str, int, int], list[int]] = defaultdict(list)
        for name, own in itertools.groupby(sorted(set(places)), lambda place: place.file):
            footer = pq.read_metadata(self.local(name))
            starts = np.cumsum(
                [0, *(footer.row_group(g).num_rows for g in range(footer.num_row_groups))]
            )
            for _, position in own:
                group = int(np.searchsorted(starts, position, "right")) - 1
                groups[name, group, int(starts[group])].append(position)
        found = {}
        for (name, group, start), wanted in itertools.islice(groups.items(), most_groups):
            for table in parquet_tables(self.local(name), groups=range(group, group + 1)):
                for position in (p for p in wanted if start <= p < start + len(table)):
                    [found[RowPosition(name, position)]] = table.slice(
                        position - start, 1
                    ).to_pylist()
                if (start := start + len(table)) > wanted[-1]:
                    break
        return found

    def twins(self, rows: list[Row], splits: Iterable[str]) -> list[Row | None]:
        """Return for each row another with its prompt, if the start of those splits has one."""
        found: list[Row | None] = [None] * len(rows)
        names = [name for split in splits for name in self.manifest.parquet_files(split)]
        tables = (table for name in names for table in parquet_tables(self.local(name)))
        searched, keys = 0, None
        for table in tables:
            if keys is None:
                keys = prompt_hashes(pa.Table.from_pylist(rows, table.schema))
            hashes = prompt_hashes(table)
            for at in (at for at, twin in enumerate(found) if twin is None):
                alike = table.take(np.flatnonzero(hashes == keys[at])[:50]).to_pylist()
                found[at] = next((r for r in alike if name_of(r) != name_of(rows[at])), None)
            if all(found) or (searched := searched + len(table)) > _MOST_SEARCHED:
                break
        return found

    def entries_for(self, file: str, split: str, index: int) -> list[Entry]:
        """Return the lines of rejected.jsonl or flagged.jsonl about one row."""
        found = self._entries(file, to_json({"split": split, "row": index})[:-1] + ",")
        return [entry for entry in found if (entry["split"], entry["row"]) == (split, index)]

    def entries_with(self, file: str, reason: str) -> Iterator[Entry]:
        found = self._entries(file, to_json({"reason": reason})[1:-1])
        return (entry for entry in found if entry["reason"] == reason)

    def _entries(self, file: str, needle: str) -> Iterator[Entry]:
        if file not in self.manifest.files:
            return
        with self.local(file).open("rb") as stream:
            while block := stream.read(_BLOCK) + stream.readline():
                end = 0
                while (at := block.find(needle.encode(), end)) >= 0:
                    end = block.index(b"\n", at)
                    yield from_json(block[block.rfind(b"\n", 0, at) + 1 : end].decode())

    def _column(self, split: str, *path: str) -> Iterator[tuple[str, int, pa.Array]]:
        """Yield a field of `extra_info` in pieces, each with its file and first position."""
        for name in self.manifest.parquet_files(split):
            start = 0
            with pq.ParquetFile(self.local(name)) as file:
                if "extra_info" not in file.schema_arrow.names:
                    return
                for batch in file.iter_batches(1 << 20, columns=[".".join(["extra_info", *path])]):
                    yield name, start, single(pc.struct_field(batch["extra_info"], list(path)))
                    start += len(batch)


def name_of(row: Row) -> tuple[str, int] | None:
    """Return an exported row's split and index, unless the recipe left `extra_info` out."""
    info = row.get("extra_info")
    return (info["split"], info["index"]) if info else None

"""Intermediate stages, at `<work>/<recipe>/<stage>/<key>/`.

A stage is a set of Arrow parts, each with the rows that it set aside, and a summary that is written
last. A raw part holds records. A later part holds only the columns that its stage adds, and which
of the rows before it go on. The key is a digest of the stage's inputs, so equal work is reused.
"""

import os
import re
import shutil
import uuid
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import msgspec
import pyarrow as pa

from verl_assets.errors import DataError
from verl_assets.records.batch import Batch, Entry
from verl_assets.records.ledger import Summary
from verl_assets.records.table import Records, single
from verl_assets.records.values import to_json
from verl_assets.storage.local import write_atomically

_SUMMARY = "summary.json"
_KEEP = "keep"
_KEY = re.compile(r"[0-9a-f]{16}")


class _Line(msgspec.Struct):
    row: int


_ROW = msgspec.json.Decoder(_Line)


@dataclass(frozen=True)
class Part:
    split: str
    number: int


@dataclass(frozen=True)
class StoredStage:
    folder: Path
    parent: "StoredStage | None" = None

    @property
    def name(self) -> str:
        return self.folder.parent.name

    @property
    def key(self) -> str:
        return self.folder.name

    @property
    def chain(self) -> list["StoredStage"]:
        return [*(self.parent.chain if self.parent else []), self]

    def is_complete(self) -> bool:
        return (self.folder / _SUMMARY).is_file()

    def summary(self) -> Summary:
        if not self.is_complete():
            raise DataError(f"{self.folder} is gone. Build the recipe again from the start.")
        return msgspec.json.decode((self.folder / _SUMMARY).read_bytes(), type=Summary)

    def parts(self, split: str | None = None) -> list[Part]:
        counts = self.chain[0].summary().splits.items()
        return [Part(s, n) for s, c in counts if split in (None, s) for n in range(c.parts)]

    def _file(self, part: Part, suffix: str = ".arrow") -> Path:
        return self.folder / f"{part.split}-{part.number:06}{suffix}"

    def read(self, part: Part) -> Batch:
        # Mapped, so that a column which the caller never touches is never read.
        with pa.memory_map(str(self._file(part))) as file:
            table = pa.ipc.open_file(file).read_all()
        first, rest = single(table.column(0)), table.remove_column(0)
        if self.parent is None:
            return Batch(part.split, first, Records(rest, len(first)))
        added = {name: single(rest[name]) for name in rest.column_names}
        return self.parent.read(part).add(added).filter(first)

    def rejected(self, part: Part, more: Iterable[Entry] = ()) -> list[bytes]:
        """A line for each of the part's rows that was set aside up to here, in row order."""
        files = [stage._file(part, ".jsonl") for stage in self.chain]
        lines = [x for f in files if f.exists() for x in f.read_bytes().splitlines(keepends=True)]
        return sorted([*lines, *json_lines(more)], key=lambda line: _ROW.decode(line).row)

    def begin(self) -> None:
        """Clear what killed builds left. The caller holds the recipe's lock."""
        for folder in stage_folders(self.folder.parent):
            if not (folder / _SUMMARY).exists():
                shutil.rmtree(folder)
        self.folder.mkdir(parents=True)

    def write_records(self, part: Part, batch: Batch, entries: list[Entry]) -> None:
        table = batch.records.table
        schema = table.schema.insert(0, pa.field("\0row", pa.int64()))
        self._write(part, pa.table([batch.rows, *table.columns], schema=schema), entries)

    def write_columns(
        self, part: Part, keep: pa.Array, columns: dict[str, pa.Array], entries: list[Entry]
    ) -> None:
        self._write(part, pa.table({_KEEP: keep, **columns}), entries)

    def _write(self, part: Part, table: pa.Table, entries: list[Entry]) -> None:
        if entries:
            write_atomically(self._file(part, ".jsonl"), b"".join(json_lines(entries)))
        # Renamed into place, since a cluster may run a task twice.
        scratch = self._file(part, f".{uuid.uuid4().hex}")
        with pa.OSFile(str(scratch), "wb") as file, pa.ipc.new_file(file, table.schema) as writer:
            writer.write_table(table)
        os.replace(scratch, self._file(part))

    def finish(self, summary: Summary) -> None:
        write_atomically(self.folder / _SUMMARY, msgspec.json.encode(summary))


def json_lines(entries: Iterable[Entry]) -> Iterator[bytes]:
    return (to_json(entry).encode() + b"\n" for entry in entries)


def stage_folders(parent: Path) -> list[Path]:
    return [path for path in parent.glob("*") if _KEY.fullmatch(path.name) and path.is_dir()]

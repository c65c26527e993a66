"""The files of a stored stage, at `<work>/<recipe>/<stage>/<key>/`.

A stage is stored in parts, which are the units of work. A part has its batches, the rows that it
set aside, and what else it read. A raw part holds records, or points into a parquet source. A later
part holds only the columns that its stage adds, and which of the rows before it go on. Every file
is hashed, so that damage is noticed. The index is written last.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec
import pyarrow as pa
import xxhash

from verl_assets.errors import DataError
from verl_assets.formats.prompt import prompts
from verl_assets.reads import Reads, first_change
from verl_assets.recipe.model import Turn
from verl_assets.records.batch import Batch, Columns, Entry, Problems, json_lines
from verl_assets.records.ledger import Summary
from verl_assets.records.table import Records, single
from verl_assets.sources.spans import Span, SpanReader
from verl_assets.storage.local import write_atomically

INDEX = "summary.json"
_BATCHES, _REJECTED, _READS = ".arrow", ".jsonl", ".reads"
_KEY = re.compile(r"[0-9a-f]{16}")
_COMPRESSED = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
_IN_THIS_THREAD = pa.ipc.IpcReadOptions(use_threads=False)


class DamagedPartError(DataError):
    def __init__(self, file: object) -> None:
        super().__init__(
            f"The cached file {file} is missing or has changed. Build the recipe again from its "
            "first stage, which computes it anew. All the steps of a run must share the work "
            "folder."
        )
        self.file = file

    def __reduce__(self) -> tuple[type["DamagedPartError"], tuple[object]]:
        return DamagedPartError, (self.file,)


class Part(msgspec.Struct, frozen=True):
    split: str
    number: int
    rows: int
    """Those that go on."""
    hashes: dict[str, str]
    """Of each of its files, by suffix."""
    span: Span | None = None
    """Where its records are, if they were left in the source."""
    prompt: list[tuple[str, str]] = []
    """Each turn's role and template, if the column `prompt` is made again when it is read."""

    @property
    def has_reads(self) -> bool:
        return _READS in self.hashes


class Index(msgspec.Struct):
    summary: Summary
    parts: list[Part]
    upstream: str
    """The edition that it was computed from."""
    edition: str
    """Names these very rows, since one key can give others once a file that was read changes."""


class _Sealed(msgspec.Struct):
    hash: str
    index: msgspec.Raw


class _Line(msgspec.Struct):
    row: int


_ROW = msgspec.json.Decoder(_Line)


def _hash(content: object) -> str:
    return xxhash.xxh3_128_hexdigest(content)  # type: ignore[arg-type]


def _file(folder: Path, split: str, number: int, suffix: str) -> Path:
    return folder / f"{split}-{number:06}{suffix}"


def read_index(folder: Path) -> Index | None:
    try:
        sealed = msgspec.json.decode((folder / INDEX).read_bytes(), type=_Sealed)
        is_sound = sealed.hash == _hash(sealed.index)
        return msgspec.json.decode(sealed.index, type=Index) if is_sound else None
    except (FileNotFoundError, msgspec.DecodeError, UnicodeDecodeError):
        return None


def write_index(folder: Path, index: Index) -> None:
    text = msgspec.json.encode(index)
    write_atomically(folder / INDEX, msgspec.json.encode(_Sealed(_hash(text), msgspec.Raw(text))))


def stage_folders(parent: Path) -> list[Path]:
    return [path for path in parent.glob("*") if _KEY.fullmatch(path.name) and path.is_dir()]


class PartWriter:
    def __init__(
        self, folder: Path, split: str, number: int, prompt: Sequence[tuple[str, str]] = ()
    ) -> None:
        self._folder, self._split, self._number, self._prompt = folder, split, number, list(prompt)
        self._batches = pa.BufferOutputStream()
        self._rejected: list[bytes] = []
        self._rows = 0

    def add_records(self, batch: Batch, entries: list[Entry]) -> None:
        table = batch.records.table
        schema = table.schema.insert(0, pa.field("\0row", pa.int64()))
        self._add(pa.table([batch.rows, *table.columns], schema=schema), len(batch), entries)

    def add_columns(self, keep: pa.Array, columns: Columns, entries: list[Entry]) -> None:
        columns = {n: c for n, c in columns.items() if not (self._prompt and n == "prompt")}
        self._add(pa.table({"\0keep": keep, **columns}), keep.true_count, entries)

    def _add(self, table: pa.Table, rows: int, entries: list[Entry]) -> None:
        # A stream for each batch, since two batches of records may have different fields.
        with pa.ipc.new_stream(self._batches, table.schema, options=_COMPRESSED) as stream:
            stream.write_table(table)
        self._rejected += json_lines(entries)
        self._rows += rows

    def close(self, reads: Reads, span: Span | None = None) -> Part:
        contents = {
            _BATCHES: self._batches.getvalue(),
            _REJECTED: b"".join(self._rejected),
            _READS: msgspec.msgpack.encode(_encodable(reads)) if reads else b"",
        }
        hashes = {}
        for suffix, content in contents.items():
            if len(content):
                # Atomically, since a cluster may run a task twice.
                write_atomically(_file(self._folder, self._split, self._number, suffix), content)
                hashes[suffix] = _hash(content)
        return Part(self._split, self._number, self._rows, hashes, span, self._prompt)


def _encodable(reads: Reads) -> dict[bytes, str]:
    return {key.encode(errors="surrogatepass"): state for key, state in reads.items()}


@dataclass(frozen=True)
class StoredPart:
    """A part with those of the earlier stages: all that a worker needs in order to read it."""

    folder: Path
    part: Part
    earlier: "StoredPart | SpanReader | None" = None

    @property
    def split(self) -> str:
        return self.part.split

    @property
    def rows(self) -> int:
        return self.part.rows

    @property
    def edition(self) -> str:
        return _hash(repr((self.folder.name, self.part)))

    def batches(self) -> Iterator[Batch]:
        if self.earlier is None:
            for rows, table in self._tables():
                yield Batch(self.split, rows, Records(table, len(rows)))
            return
        turns = [Turn.model_construct(role=role, content=text) for role, text in self.part.prompt]
        for batch, (keep, table) in zip(self.earlier.batches(), self._tables(), strict=True):
            if turns:
                batch = batch.add({"prompt": prompts(turns, batch, Problems()).messages})
            yield batch.add({name: single(table[name]) for name in table.column_names}).filter(keep)

    def rejected(self, more: Iterable[Entry] = ()) -> list[bytes]:
        """A line for each of its rows that was set aside up to here, in row order."""
        earlier = self.earlier.rejected() if isinstance(self.earlier, StoredPart) else []
        lines = [*earlier, *self._read(_REJECTED).splitlines(keepends=True), *json_lines(more)]
        return sorted(lines, key=lambda line: _ROW.decode(line).row)

    def why_outdated(self) -> str | None:
        """What it read that has changed since."""
        return first_change(self._reads())

    def files_read(self) -> list[str]:
        return [key.removeprefix("file ") for key in self._reads() if key.startswith("file ")]

    def _reads(self) -> Reads:
        reads = msgspec.msgpack.decode(content) if (content := self._read(_READS)) else {}
        return {key.decode(errors="surrogatepass"): state for key, state in reads.items()}

    def why_unusable(self) -> str | None:
        try:
            self._read(_BATCHES), self._read(_REJECTED)
            return self.why_outdated()
        except DamagedPartError as error:
            return f"the cached file {error.file} is missing or damaged"

    def _tables(self) -> Iterator[tuple[pa.Array, pa.Table]]:
        content = self._read(_BATCHES)
        file = pa.BufferReader(content)
        while file.tell() < len(content):
            table = pa.ipc.open_stream(file, options=_IN_THIS_THREAD).read_all()
            yield single(table.column(0)), table.remove_column(0)

    def _read(self, suffix: str) -> bytes:
        if suffix not in self.part.hashes:
            return b""
        file = _file(self.folder, self.split, self.part.number, suffix)
        try:
            content = file.read_bytes()
        except FileNotFoundError:
            raise DamagedPartError(file) from None
        if _hash(content) != self.part.hashes[suffix]:
            raise DamagedPartError(file)
        return content


def why_outdated(read_logs: Iterable[str]) -> str | None:
    """What some parts read that has changed since."""
    for path in read_logs:
        try:
            reads = msgspec.msgpack.decode(Path(path).read_bytes())
        except (OSError, msgspec.DecodeError):
            return "the list of the files that it read is gone"
        if why := first_change({k.decode(errors="surrogatepass"): v for k, v in reads.items()}):
            return why
    return None

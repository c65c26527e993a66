"""From a source's files to parts of numbered records: reading, `transform` and `where`."""

import functools
import itertools
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from verl_assets.digests import digest
from verl_assets.engine.local import Engine, read_ahead
from verl_assets.errors import RowError
from verl_assets.reads import Reads
from verl_assets.recipe.source import Source
from verl_assets.records.batch import Batch, Entry, Problems
from verl_assets.records.ledger import Counts, Summary
from verl_assets.records.table import Records
from verl_assets.sources.readers.base import Chunk
from verl_assets.sources.spans import Span
from verl_assets.stages.executor import Executor, Made, PartTask, Step, find, made
from verl_assets.stages.holdout import RANK, ranks
from verl_assets.stages.parts import StoredBatch, packed_records
from verl_assets.stages.transform import Transformed, transform
from verl_assets.templates.template import condition
from verl_assets.usercode import UserCode

STAGE = "raw"
CHUNK_SIZES = "chunks"
_FILTERS = ("filtered", "not_drawn")
_TASKS_PER_BATCH = 32


@dataclass(frozen=True)
class Stream:
    """Source files that can only be read from their start. Their records are copied."""

    key: str
    """A digest of all that decides their records, besides the recipe."""
    chunks: Callable[[], Iterable[Chunk]]


Input = Stream | Callable[[int], list[Span]]
"""A stream; or for a file that stays in place, its spans, given the number of its first row."""


@dataclass(frozen=True)
class SourceRows:
    """What is left of some consecutive source rows."""

    batch: Batch
    entries: list[Entry]
    numbers: range
    notes: list[str] = field(default_factory=list)
    origin: str = ""
    """Names the chunk of a stream that they are. Empty for rows that stay in their file."""
    untransformed: Batch | None = None
    reads: Reads = field(default_factory=dict)

    def without(self, problems: Problems) -> "SourceRows":
        batch, lost = self.batch.set_aside(STAGE, problems)
        return replace(self, batch=batch, entries=[*self.entries, *lost])


@dataclass(frozen=True)
class RecordReader:
    """Its fields are the cache key of its parts."""

    source: Source
    """Without the keys that choose among the records, such as `limit`."""
    transform: UserCode | None
    is_ranked: bool
    """Whether `test_size` needs each row's rank."""
    first_rows: int | None

    @property
    def step(self) -> Step:
        return Step(STAGE, digest(self), self._stored, makes_parts=True)

    def parts(
        self, split: str, inputs: Sequence[Input], executor: Executor, followers: Sequence[Step]
    ) -> list[Made]:
        """A stream is not read if all its parts are cached, and only the others go any further."""
        found: list[Made] = []
        waiting: Iterable[SourceRows | PartTask] = self._uncached(split, inputs, executor, found)
        if self.transform:
            rows = (each for each in waiting if isinstance(each, SourceRows))
            ranked = executor.engine.map(self._ranked, rows) if self.is_ranked else rows
            waiting = _transformed(ranked, self.transform, executor.engine)
        tasks = (each if isinstance(each, PartTask) else self._task(each) for each in waiting)
        computed = list(executor.make(tasks, followers))
        return sorted([*found, *computed], key=_place)

    def _uncached(
        self, split: str, inputs: Sequence[Input], executor: Executor, found: list[Made]
    ) -> Iterator[SourceRows | PartTask]:
        """The parts of streams that are cached go into `found`. Workers look for those of spans."""
        row = 0
        for each in inputs:
            if isinstance(each, Stream):
                row = yield from self._of_stream(split, each, row, executor, found)
                continue
            for span in each(row):
                origin = digest(span.file.name, span.file.sha256, split, span.groups, span.rows)
                read = functools.partial(_of_span, span)
                yield PartTask(self.step, origin, read, split, span.rows, span)
                row = span.rows.stop

    def _of_stream(
        self, split: str, stream: Stream, first: int, executor: Executor, found: list[Made]
    ) -> Generator[SourceRows, None, int]:
        """Returns the number of the row that follows it."""
        cache, step = executor.cache, self.step
        name = f"{CHUNK_SIZES}/{digest(step.name(stream.key))}"
        sizes = listed.value if (listed := cache.load(name)) else []
        edges = list(itertools.accumulate(sizes, initial=first))
        cached = set()
        for at, (start, stop) in enumerate(itertools.pairwise(edges)):
            task = PartTask(
                step, digest(stream.key, split, at, start), list, split, range(start, stop)
            )
            if result := find(cache, task):
                found.append(made(cache, task, result))
                cached.add(at)
        if listed and len(cached) == len(sizes):
            return edges[-1]
        row, sizes = first, []
        for at, chunk in enumerate(read_ahead(iter(stream.chunks()))):
            if self.first_rows and row >= self.first_rows:
                return row
            if at not in cached:
                origin = digest(stream.key, split, at, row)
                yield replace(self._numbered(chunk, split, row), origin=origin)
            row += len(chunk)
            sizes.append(len(chunk))
        cache.store(name, sizes)
        return row

    def _numbered(self, chunk: Chunk, split: str, first: int) -> SourceRows:
        batch, entries = chunk.numbered(split, first)
        stop = first + len(chunk)
        if self.first_rows and stop > self.first_rows:
            stop = self.first_rows
            batch = batch.filter(pc.less(batch.rows, stop))
            entries = [entry for entry in entries if entry["row"] < stop]
        return SourceRows(batch, entries, range(first, stop), chunk.notes)

    def _task(self, rows: SourceRows) -> PartTask:
        given = functools.partial(list[SourceRows], [rows])
        return PartTask(
            self.step, rows.origin, given, rows.batch.split, rows.numbers, reads=rows.reads
        )

    def _ranked(self, rows: SourceRows) -> SourceRows:
        if not self.is_ranked or RANK in rows.batch.columns:
            return rows
        return replace(rows, batch=rows.batch.add({RANK: ranks(self.source, rows.batch)}))

    def _stored(self, rows: SourceRows) -> tuple[Batch, StoredBatch]:
        rows, unwanted = self._ranked(rows), Problems()
        if where := self.source.where:
            is_false = [not value for value in condition(where).evaluate(rows.batch, unwanted)]
            error = RowError("filtered", f"`where` is false: {where}")
            unwanted.flag(pa.array(is_false, pa.bool_()), error)
        batch, left = rows.batch, rows.without(unwanted)
        counts = Counts(rows_in=len(rows.numbers), rows_out=len(left.batch))
        counts.note(left.entries, _FILTERS)
        if self.transform:
            numbers = [*batch.rows.to_pylist(), *(entry["row"] for entry in rows.entries)]
            counts.rows_added = len(numbers) - len(set(numbers))
        summary = Summary({batch.split: counts}, rows.notes, dict.fromkeys(batch.records.names))
        stored = StoredBatch.of(unwanted.keep(len(batch)), batch.columns, left.entries, summary)
        if rows.origin:
            stored = replace(stored, records=packed_records(batch))
        if rows.untransformed is not None:
            stored = replace(stored, untransformed=packed_records(rows.untransformed))
        return left.batch, stored


def _place(each: Made) -> tuple[int, int, list[str]]:
    """Parts with no rows have only their notes, whose order must not depend on the cache."""
    part, summary = each
    return part.source_rows.start, part.source_rows.stop, summary.notes


def _of_span(span: Span) -> Iterator[SourceRows]:
    row = span.rows.start
    for batch, entries in span.numbered():
        yield SourceRows(batch, entries, range(row, row := row + len(batch) + len(entries)))


def _transformed(
    chunks: Iterable[SourceRows], code: UserCode, engine: Engine
) -> Iterator[SourceRows]:
    """Each batch is cut into many tasks, so that even one batch keeps every core busy."""
    waiting: deque[tuple[SourceRows, int]] = deque()

    def tasks() -> Iterator[Records]:
        for rows in chunks:
            records = rows.batch.records
            step = max(-(-records.size // _TASKS_PER_BATCH), 8)
            starts = range(0, max(records.size, 1), step)
            waiting.append((rows, len(starts)))
            yield from (records.copied(start, step) for start in starts)

    results = engine.map_in_subprocesses(functools.partial(transform, code), tasks())
    for first in results:
        rows, count = waiting.popleft()
        yield _joined(rows, [first, *itertools.islice(results, count - 1)])


def _joined(rows: SourceRows, pieces: list[Transformed]) -> SourceRows:
    counts = [count for piece in pieces for count in piece.counts]
    lost = Problems({at: error for at, error in enumerate(counts) if isinstance(error, RowError)})
    left, sizes = rows.without(lost), [count for count in counts if isinstance(count, int)]
    origins = np.repeat(np.arange(len(sizes)), sizes)
    records = Records.concat([piece.records for piece in pieces])
    return replace(
        left,
        batch=left.batch.rearranged(lambda column: column.take(origins), records),
        untransformed=rows.batch,
        reads={key: state for piece in pieces for key, state in piece.reads.items()},
    )

"""From source rows to records: `transform`, `where`, `sample`, `limit` and `test_size`."""

import functools
import itertools
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from verl_assets.engine.local import Engine
from verl_assets.errors import RowError
from verl_assets.reads import Reads
from verl_assets.recipe.source import Source
from verl_assets.records.batch import Batch, Entry, Problems, entry
from verl_assets.records.table import Records
from verl_assets.records.values import is_null, to_text
from verl_assets.stages.transform import Transformed, transform
from verl_assets.templates.template import condition
from verl_assets.usercode import UserCode

STAGE = "raw"
RANK = "rank"
_TASKS_PER_BATCH = 32


@dataclass(frozen=True)
class Selected:
    """What is left of some consecutive source rows."""

    batch: Batch
    entries: list[Entry]
    rows_in: int
    notes: list[str] = field(default_factory=list)
    reads: Reads = field(default_factory=dict)

    def without(self, problems: Problems) -> "Selected":
        batch, lost = self.batch.set_aside(STAGE, problems)
        return replace(self, batch=batch, entries=[*self.entries, *lost])


def select(
    rows: Iterable[Selected],
    source: Source,
    code: UserCode | None,
    engine: Engine,
    drawn: np.ndarray | None = None,
) -> Iterable[Selected]:
    """`drawn` is what `draw` gave."""
    if source.test_size:
        rows = engine.map(functools.partial(_ranked, source), rows)
    if code:
        rows = _transformed(rows, code, engine)
    if source.where:
        rows = engine.map(functools.partial(where, source.where), rows)
    if drawn is not None:
        rows = _sampled(rows, drawn)
    return _limited(rows, source.limit) if source.limit else rows


def where(text: str, selected: Selected) -> Selected:
    problems = Problems()
    unwanted = [not value for value in condition(text).evaluate(selected.batch, problems)]
    problems.flag(pa.array(unwanted, pa.bool_()), RowError("filtered", f"`where` is false: {text}"))
    return selected.without(problems)


def draw(source: Source, rows: Iterable[Selected]) -> np.ndarray:
    """For each of the rows that `where` keeps, whether it is in `source.sample`."""
    count = sum(len(selected.batch) for selected in rows)
    # RandomState, since NumPy promises that its stream never changes.
    return np.random.RandomState(source.seed % 2**32).permutation(count) < (source.sample or 0)


def _sampled(rows: Iterable[Selected], drawn: np.ndarray) -> Iterator[Selected]:
    left, first = RowError("not_sampled", "it is not in `source.sample`"), 0
    for selected in rows:
        keep = drawn[first : (first := first + len(selected.batch))]
        yield _keeping(selected, pa.array(keep), left)


def _keeping(selected: Selected, keep: pa.Array, why: RowError) -> Selected:
    """The others are listed without their records: there may be millions, and none is at fault."""
    batch = selected.batch
    gone = batch.rows.filter(pc.invert(keep)).to_pylist()
    lost = [entry(batch.split, row, STAGE, why, None) for row in gone]
    return replace(selected, batch=batch.filter(keep), entries=[*selected.entries, *lost])


def _limited(rows: Iterable[Selected], room: int) -> Iterator[Selected]:
    over = RowError("over_limit", "it is past `source.limit`")
    for selected in rows:
        yield _keeping(selected, pa.array(np.arange(len(selected.batch)) < room), over)
        room -= min(room, len(selected.batch))


def _transformed(rows: Iterable[Selected], code: UserCode, engine: Engine) -> Iterator[Selected]:
    """Each batch is cut into many tasks, so that even one batch keeps every core busy."""
    waiting: deque[tuple[Selected, int]] = deque()

    def tasks() -> Iterator[Records]:
        for selected in rows:
            records = selected.batch.records
            step = max(-(-records.size // _TASKS_PER_BATCH), 8)
            starts = range(0, max(records.size, 1), step)
            waiting.append((selected, len(starts)))
            yield from (records.copied(start, step) for start in starts)

    results = engine.map_apart(functools.partial(transform, code), tasks())
    for first in results:
        selected, count = waiting.popleft()
        yield _joined(selected, [first, *itertools.islice(results, count - 1)])


def _joined(selected: Selected, pieces: list[Transformed]) -> Selected:
    counts = [count for piece in pieces for count in piece.counts]
    lost = Problems({at: error for at, error in enumerate(counts) if isinstance(error, RowError)})
    selected = selected.without(lost)
    batch, sizes = selected.batch, [count for count in counts if isinstance(count, int)]
    origins = np.repeat(np.arange(len(sizes)), sizes)
    columns = {name: column.take(origins) for name, column in batch.columns.items()}
    records = Records.concat([piece.records for piece in pieces])
    batch = Batch(batch.split, batch.rows.take(origins), records, columns)
    return replace(selected, batch=batch, reads={k: v for p in pieces for k, v in p.reads.items()})


def cutoff(source: Source, rows: Iterable[Selected]) -> int:
    """Rows that rank below this go to `test`. Only a shuffled share is known without `rows`."""
    size = source.test_size or 0
    if size < 1 and source.shuffle:
        return int(size * 2**64)
    parts = [selected.batch.columns[RANK].to_numpy() for selected in rows]
    ranks = np.sort(np.concatenate([np.empty(0, np.uint64), *parts]))
    count = int(size) if size >= 1 else len(ranks) - round(len(ranks) * (1 - size))
    return int(ranks[min(count, len(ranks)) - 1]) + 1 if count and len(ranks) else 0


def _ranked(source: Source, selected: Selected) -> Selected:
    """The lowest ranks go to `test`. A rank depends on the record alone, never on its place.

    Changing how it is computed would move users' test rows into their training sets.
    """
    batch, seed = selected.batch, source.seed % 2**64
    if source.shuffle:
        hashes = [xxhash.xxh3_64_intdigest(_canonical(r), seed) for r in batch.records.to_dicts()]
        ranks = pa.array(hashes, pa.uint64())
    else:
        ranks = pa.array(~batch.rows.to_numpy().astype(np.uint64))
    return replace(selected, batch=batch.add({RANK: ranks}))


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

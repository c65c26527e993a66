"""Finding one row of a recipe's source again, by reading only the part that holds it."""

from dataclasses import dataclass, replace
from typing import Any

import pyarrow.compute as pc

from verl_assets.errors import RecipeError, nearest
from verl_assets.records.batch import Batch, Entry
from verl_assets.records.values import from_json, to_json
from verl_assets.sources.spans import Span
from verl_assets.stages import stage_pointers
from verl_assets.stages.build import Build
from verl_assets.stages.dataset import Dataset
from verl_assets.stages.parts import Part, unpacked_records


@dataclass(frozen=True)
class SourceRow:
    build: Build
    """Pinned to the source in which the row was found."""
    file: str | None
    line: int | None
    """None for a file that is not text."""
    record: Any
    """As the source has it, before any `transform`. For a row that is unreadable, its text."""
    batch: Batch
    """What the raw stage made of it: no row if it was set aside, and several if it was split up."""
    entries: list[Entry]
    """Its lines of rejected.jsonl, if the raw stage set it aside."""


def source_row(build: Build, split: str, index: int) -> SourceRow:
    """As the recipe's last run saw it. With no such run, the source is read now."""
    rows = stage_pointers.load(build.work, "raw") or _read(build)
    if split not in rows.splits:
        raise RecipeError(f"There is no split '{split}'. {nearest(split, rows.splits)}")
    for file in (file for files in rows.pin.snapshot.splits.values() for file in files):
        file.require_unchanged()
    parts = [part for part in rows.parts(split) if index in part.source_rows]
    batch = None
    for batch in (_only(batch, index) for part in parts for batch in part.batches()):
        if len(batch):
            break
    entries = [entry for part in parts for entry in _entries(part, index)]
    if batch is None or not (len(batch) or entries):
        raise RecipeError(_no_such_row(rows, split, index))
    found = _in_source(parts[0].chain[0], index)
    return SourceRow(replace(build, pin=rows.pin), *found, batch, entries)


def _read(build: Build) -> Dataset:
    from verl_assets.stages import chain, freshness

    return chain.rows_ignoring_rejections(freshness.pinned(build), "raw")


def _only(batch: Batch, index: int) -> Batch:
    return batch.filter(pc.equal(batch.rows, index))


def _entries(part: Part, index: int) -> list[Entry]:
    start = to_json({"split": part.split, "row": index}).encode()[:-1] + b","
    return [from_json(line.decode()) for line in part.rejected() if line.startswith(start)]


def _in_source(first: Part, index: int) -> tuple[str | None, int | None, Any]:
    if isinstance(first.earlier, Span):
        batches = first.earlier.batches()
    else:
        contents = (stored.untransformed or stored.records for stored in first.stored())
        batches = (unpacked_records(content, first.split) for content in contents)
    if row := next(filter(len, (_only(batch, index) for batch in batches)), None):
        assert row.places is not None
        place = row.places[0].as_py()
        return place["file"], place["line"], row.records.to_dicts()[0]
    entry = next(iter(_entries(first, index)), {})
    return entry.get("file"), entry.get("line"), entry.get("record")


def _no_such_row(rows: Dataset, split: str, index: int) -> str:
    own = {part.chain[0].split for part in rows.parts(split)}
    parts = [part for part in rows.parts() if part.chain[0].split in own]
    size = max((part.source_rows.stop for part in parts), default=0)
    if 0 <= index < size:
        other = "train" if split == "test" else "test"
        return f"`test_size` put row {index} into the split `{other}`: ask for {other}:{index}."
    return f"The split `{split}` has no row {index}. Its rows are numbered from 0 to {size - 1:,}."

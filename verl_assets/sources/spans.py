"""Runs of row groups in a large parquet file.

Reading one again costs less than storing a copy, and a worker can read it for itself.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.parquet as pq

from verl_assets.recipe.source import Source
from verl_assets.records.batch import Batch, Entry
from verl_assets.records.table import BATCH_BYTES
from verl_assets.sources.readers import format_of
from verl_assets.sources.reading import read_pinned, reading_of
from verl_assets.sources.snapshot import SourceFile

MIN_FILE_BYTES = 8 << 20
"""A smaller file is copied, so that its stages can be read after the source has changed."""
MAX_GROUP_BYTES = 128 << 20


@dataclass(frozen=True)
class Span:
    split: str
    file: SourceFile
    groups: range
    rows: range
    """Their numbers in the split."""

    def numbered(self) -> Iterator[tuple[Batch, list[Entry]]]:
        reading = reading_of(self.file, Source(path=self.file.path))
        self.file.require_unchanged()
        row = self.rows.start
        for chunk in read_pinned(self.file, replace(reading, row_groups=self.groups)):
            yield chunk.numbered(self.split, row)
            row += len(chunk)

    def batches(self) -> Iterator[Batch]:
        return (batch for batch, _ in self.numbered())


def spans_of(file: SourceFile, split: str, first_row: int) -> list[Span]:
    """All of a file; or none, if it is small, not parquet, or in row groups too large to share."""
    if format_of(file.name) != (".parquet", None):
        return []
    try:
        metadata = pq.read_metadata(file.path)
    except (OSError, pa.ArrowException):  # the reader says what is wrong with it
        return []
    groups = [metadata.row_group(at) for at in range(metadata.num_row_groups)]
    sizes = [group.total_byte_size for group in groups]
    if sum(sizes) < MIN_FILE_BYTES or max(sizes) > MAX_GROUP_BYTES:
        return []
    spans, start, row, size = [], 0, first_row, 0
    for stop, group in enumerate(groups, 1):
        size, row = size + group.total_byte_size, row + group.num_rows
        if size >= BATCH_BYTES or stop == len(groups):
            spans.append(Span(split, file, range(start, stop), range(first_row, row)))
            start, first_row, size = stop, row, 0
    return spans

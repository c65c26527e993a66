"""Writing one split as a parquet file, or as numbered shards."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

# Dictionaries and statistics are wasted on long text.
_REPETITIVE = [
    "data_source",
    "ability",
    "agent_name",
    "reward_model.style",
    "extra_info.split",
    "prompt.list.element.role",
    "messages.list.element.role",
]


class SplitWriter:
    """Each table becomes a row group. Parts are small, so none nears parquet's 2 GiB limit."""

    def __init__(self, folder: Path, split: str, shard_rows: int | None) -> None:
        self.files: list[Path] = []
        self._folder, self._split, self._shard_rows = folder, split, shard_rows
        self._writer: pq.ParquetWriter | None = None
        self._room = 0

    def write(self, table: pa.Table) -> None:
        while table.num_rows:
            writer = self._writer if self._writer and self._room else self._next_file(table.schema)
            piece, table = table.slice(0, self._room), table.slice(min(self._room, table.num_rows))
            writer.write_table(piece)
            self._room -= piece.num_rows

    def _next_file(self, schema: pa.Schema) -> pq.ParquetWriter:
        self.close()
        shard = f"-{len(self.files):05}" if self._shard_rows else ""
        self.files.append(self._folder / f"{self._split}{shard}.parquet")
        self._room = self._shard_rows or 2**62
        self._writer = pq.ParquetWriter(
            self.files[-1], schema, use_dictionary=_REPETITIVE, write_statistics=False
        )
        return self._writer

    def close(self) -> None:
        if self._writer:
            self._writer.close()

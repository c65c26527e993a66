"""Hashes of every row's prompt and answer, on disk, so that files of any size can be compared.

They are kept in runs, each sorted by its first hash. A bucket is the same range of hashes from all
the runs, and fits in memory.
"""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from verl_assets.compare.hashes import answer_hashes, prompt_hashes
from verl_assets.records.table import single
from verl_assets.schema.types import MEDIA_TAGS

PROMPT, ANSWER, INDEX, POSITION, RUN = range(5)
"""The lines of an array of fingerprints. POSITION is in the row's file. Only a bucket has RUN."""
COLUMNS = [
    "prompt",
    *MEDIA_TAGS,
    "reward_model.ground_truth",
    "response",
    "chosen",
    "rejected",
    "extra_info.index",
]
"""All that `fingerprints` reads of an export."""
_ROWS_IN_MEMORY = 1 << 19
_NO_INDEX = 2**63 - 1


def fingerprints(table: pa.Table) -> np.ndarray:
    lines = [prompt_hashes(table), answer_hashes(table), _stated(table), np.arange(len(table))]
    return np.array([line.astype(np.uint64, copy=False) for line in lines])


def indexes(table: pa.Table, first_row: int = 0) -> np.ndarray:
    """Each row's `extra_info.index`, or where it has none its position in the file."""
    stated = _stated(table)
    return np.where(stated == _NO_INDEX, np.arange(first_row, first_row + len(table)), stated)


def _stated(table: pa.Table) -> np.ndarray:
    if "extra_info" in table.column_names and "index" in table["extra_info"].type.names:
        found = pc.struct_field(single(table["extra_info"]), ["index"])
        if pa.types.is_integer(found.type):
            return np.asarray(found.cast(pa.int64(), safe=False).fill_null(_NO_INDEX).to_numpy())
    return np.full(len(table), _NO_INDEX)


class SortedHashFile(msgspec.Struct, frozen=True):
    file: str
    """The one whose rows these are."""
    path: str
    rows: int

    def load(self) -> np.ndarray:
        return np.asarray(np.load(self.path, mmap_mode="r"))


def write_run(folder: Path, file: str, lines: np.ndarray) -> SortedHashFile:
    np.save(path := folder / f"{uuid.uuid4().hex}.npy", lines.take(np.argsort(lines[0]), axis=1))
    return SortedHashFile(file, str(path), lines.shape[1])


class RunWriter:
    def __init__(self, folder: Path) -> None:
        self._folder, self._file, self._size = folder, "", 0
        self._pending: list[np.ndarray] = []
        self._runs: list[SortedHashFile] = []

    def add(self, file: str, first_row: int, prints: np.ndarray | None) -> None:
        if prints is None:
            return
        if file != self._file or self._size >= _ROWS_IN_MEMORY:
            self.close()
        placed = prints + np.array([[0], [0], [0], [first_row]], np.uint64)
        np.copyto(placed[INDEX], placed[POSITION], where=placed[INDEX] == _NO_INDEX)
        self._pending.append(placed)
        self._file, self._size = file, self._size + prints.shape[1]

    def close(self) -> list[SortedHashFile]:
        if self._size:
            self._runs.append(write_run(self._folder, self._file, np.hstack(self._pending)))
        self._pending, self._size = [], 0
        return self._runs


@dataclass(frozen=True)
class Bucket:
    number: int
    count: int

    def read(self, runs: Sequence[SortedHashFile], lines: int = RUN) -> np.ndarray:
        """The first `lines` of its rows, and then the place of each one's run among `runs`."""
        pieces = [np.empty((lines + 1, 0), np.uint64)]
        for place, run in enumerate(runs):
            whole = run.load()
            piece = whole[:lines, self._edge(whole[0], 0) : self._edge(whole[0], 1)]
            pieces.append(np.vstack([piece, np.full(piece.shape[1], place, np.uint64)]))
        return np.hstack(pieces)

    def _edge(self, keys: np.ndarray, side: int) -> int:
        if (number := self.number + side) == self.count:
            return len(keys)
        return int(np.searchsorted(keys, np.uint64(2**64 * number // self.count)))


def buckets(runs: Sequence[SortedHashFile]) -> list[Bucket]:
    count = sum(run.rows for run in runs) // _ROWS_IN_MEMORY + 1
    return [Bucket(number, count) for number in range(count)]


def among(values: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Like np.isin, in less memory."""
    if not len(others):
        return np.zeros(len(values), bool)
    if np.array_equal(values, others):  # as two versions' rows often are
        return np.ones(len(values), bool)
    ordered = np.sort(others)
    return np.asarray(ordered.take(np.searchsorted(ordered, values), mode="clip") == values)

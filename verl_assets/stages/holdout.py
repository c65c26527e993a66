"""`test_size`: which rows of a source without a test split are held out.

Each row has a rank, and the lowest ranks go to `test`. Changing how a rank is computed would move
users' test rows into their training sets.
"""

from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import xxhash

from verl_assets.compare.hashes import ODD
from verl_assets.recipe.source import Source
from verl_assets.records.batch import Batch
from verl_assets.records.values import is_null, to_text

RANK = "rank"


def ranks(source: Source, batch: Batch) -> pa.Array:
    """When shuffled, a rank depends on the record alone, never on its place."""
    if not source.shuffle:
        return pa.array(~batch.rows.to_numpy().astype(np.uint64))
    seed, records = source.seed % 2**64, batch.records.to_dicts()
    return pa.array([xxhash.xxh3_64_intdigest(_canonical(r), seed) for r in records], pa.uint64())


def held_out(source: Source, ranked: np.ndarray, prompts: np.ndarray) -> np.ndarray:
    """Whether each row goes to `test`. Rows that share a prompt, or a source record, go together.

    `prompts` are hashes, and 0 for a row that has no prompt.
    """
    size = source.test_size or 0
    ranked = _shared_ranks(source, ranked, np.where(prompts == 0, ranked, prompts))
    if size < 1 and source.shuffle:
        return ranked < int(size * 2**64)
    count = int(size) if size >= 1 else len(ranked) - round(len(ranked) * (1 - size))
    if not (count and len(ranked)):
        return np.zeros(len(ranked), bool)
    return np.asarray(ranked <= np.sort(ranked)[min(count, len(ranked)) - 1])


def _shared_ranks(source: Source, ranked: np.ndarray, prompts: np.ndarray) -> np.ndarray:
    """One rank for all the rows of a group, where they had several."""
    ordered = np.sort(prompts)
    if (ordered[1:] != ordered[:-1]).all():
        return ranked
    group = _groups(ranked, prompts)
    is_mixed, shared = np.zeros(len(group), bool), np.zeros(len(group), np.uint64)
    is_mixed[group[ranked != ranked[group]]] = True
    np.maximum.at(shared, group, prompts if source.shuffle else ranked)
    if source.shuffle:  # by the prompt, so that a further copy of it moves no row
        shared = (shared ^ np.uint64(xxhash.xxh3_64_intdigest(b"", source.seed % 2**64))) * ODD
    return np.where(is_mixed[group], shared[group], ranked)


def _groups(*keys: np.ndarray) -> np.ndarray:
    """For each row, the first that it is joined with by a chain of equal keys."""
    links = [first[of] for _, first, of in (np.unique(each, True, True) for each in keys)]
    root = np.arange(len(keys[0]))
    while any((root != root[link]).any() for link in links):
        for link in links:
            np.minimum.at(root, np.maximum(root, root[link]), np.minimum(root, root[link]))
            while (root[root] != root).any():
                root = root[root]
    return root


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

"""The rows that may share their prompt with another, and exact keys for those alone.

A quick hash of every prompt is taken in the first pass. Most datasets have few rows whose hash
comes twice, and only the parts that hold one are read again.
"""

import functools
import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import xxhash

from verl_assets.compare import fingerprints, hashes
from verl_assets.compare.fingerprints import SortedHashFile, among
from verl_assets.compare.tokens import normalised, spelled_out
from verl_assets.digests import digest
from verl_assets.formats.dialogue import DIALOGUE
from verl_assets.records.batch import Batch
from verl_assets.records.values import as_json_value, to_json
from verl_assets.replies.spellings import math_key, text_key
from verl_assets.stages.assembly import SETTINGS
from verl_assets.stages.cache import Cache
from verl_assets.stages.dataset import Dataset
from verl_assets.stages.executor import Executor, PartTask, Step, results_of
from verl_assets.stages.parts import Part
from verl_assets.stages.selection import KEYS
from verl_assets.storage.work import scratch_folder

POSITION, ROW, PROMPT, WORDS, SETUP, ANSWER, IS_SHORT = range(7)
"""The lines of an array of candidates.

WORDS is the prompt whatever its letter case, SETUP its tool and interaction settings, and IS_SHORT
whether the answer is one that can be told from another without running the reward.
"""
NO_ROWS = np.empty((IS_SHORT + 1, 0), np.uint64)
_ROWS_IN_A_FILE = 1 << 19
_MOST_RECORDS, _MOST_RECORD_BYTES = 20_000, 32 << 20
_WORD = re.compile(r"(?<![\\\w])[^\W\d_]{2,}")
_MATHS = re.compile(r"[\d\\+^=<>/*]")
_MOST_WORDS, _MOST_CHARACTERS = 3, 200


def _screened(batch: Batch) -> tuple[Batch, np.ndarray]:
    rows = batch.rows.to_numpy().view(np.uint64)
    return batch, np.array([hashes.screening_hashes(pa.table(batch.columns)), rows])


SCREENING = Step(KEYS, "screening", _screened)
"""For the parts of the templated stage."""


def candidates(rows: Dataset, executor: Executor) -> dict[str, np.ndarray]:
    """By split, in the order of their positions."""
    parts = rows.parts()
    with scratch_folder(executor.cache.folder) as scratch:
        write = functools.partial(_sorted_hashes, executor.cache, scratch)
        files = list(executor.engine.map(write, _groups(rows.at("templated").parts())))
        splits = np.array([rows.splits.index(part.split) for part in parts], int)
        search = functools.partial(_repeated, files, splits)
        repeated = np.hstack(list(executor.engine.map(search, fingerprints.buckets(files))))
    repeated = repeated[:, np.lexsort(repeated)]
    edges = np.searchsorted(repeated[2], np.arange(1, len(parts)))
    wanted = {at: own for at, own in enumerate(np.split(repeated[:2], edges, 1)) if own.size}
    results = executor.results(_task(parts[at], own) for at, own in wanted.items())
    found, starts = {split: [NO_ROWS] for split in rows.splits}, dict.fromkeys(rows.splits, 0)
    for at, part in enumerate(parts):
        position = starts[part.split]
        for size, keys in next(results) if at in wanted else ():
            found[part.split].append(placed := keys.copy())  # those from Ray are read-only
            placed[POSITION] += np.uint64(position)
            position += size
        starts[part.split] += part.rows
    return {split: np.hstack(arrays) for split, arrays in found.items()}


def records_at(parts: Sequence[Part], positions: np.ndarray, executor: Executor) -> dict[int, Any]:
    """The records at the first of these positions in a split, as many as can be held at once."""
    wanted, found, size = np.unique(positions)[:_MOST_RECORDS], {}, 0
    starts = np.cumsum([0, *(part.rows for part in parts)])
    by_part = np.split(wanted, np.searchsorted(wanted, starts[1:]))
    tasks = (
        _records_task(part, own - start)
        for part, start, own in zip(parts, starts, by_part, strict=False)
        if len(own)
    )
    records = (record for batches in executor.results(tasks) for b in batches for record in b)
    for position, record in zip(wanted.tolist(), records, strict=True):
        if (size := size + len(to_json(record))) > _MOST_RECORD_BYTES:
            break
        found[position] = record
    return found


def _records_task(part: Part, positions: np.ndarray) -> PartTask:
    mask = np.zeros(part.rows, bool)
    mask[positions] = True
    step = Step(KEYS, digest("records", positions.tolist()), _records)
    return replace(PartTask.over(part, step), inputs=functools.partial(part.beside, mask))


def _records(given: tuple[Batch, np.ndarray]) -> tuple[Batch, list[Any]]:
    batch, mask = given
    return batch, list(map(as_json_value, batch.records.filter(pa.array(mask)).to_dicts()))


def _groups(parts: Sequence[Part]) -> Iterator[list[tuple[int, Part]]]:
    ends = np.cumsum([part.rows for part in parts]) // _ROWS_IN_A_FILE
    return (list(own) for _, own in itertools.groupby(enumerate(parts), lambda p: ends[p[0]]))


def _sorted_hashes(cache: Cache, folder: Path, parts: list[tuple[int, Part]]) -> SortedHashFile:
    """Each row's hash, its number, and the place of its part."""
    lines = [np.empty((3, 0), np.uint64)]
    for at, part in parts:
        for keys in results_of(cache, PartTask.over(part, SCREENING)):
            lines.append(np.vstack([keys, np.full(keys.shape[1], at, np.uint64)]))
    return fingerprints.write_run(folder, "", np.hstack(lines))


def _repeated(
    files: list[SortedHashFile], split_of_part: np.ndarray, bucket: fingerprints.Bucket
) -> np.ndarray:
    """Of each row whose hash comes twice: whether another split has it, its number, its part."""
    rows = bucket.read(files, 3)
    ordered = np.sort(rows[0])
    keys, numbers, parts, _ = rows[:, among(rows[0], ordered[1:][ordered[1:] == ordered[:-1]])]
    _, first, group = np.unique(keys, return_index=True, return_inverse=True)
    splits = split_of_part[parts]
    return np.array([among(keys, keys[splits != splits[first[group]]]), numbers, parts], np.int64)


def _task(part: Part, wanted: np.ndarray) -> PartTask:
    identity = digest("candidates", xxhash.xxh3_128_hexdigest(wanted.tobytes()))
    return PartTask.over(part, Step(KEYS, identity, functools.partial(_exact_keys, *wanted)))


def _exact_keys(
    is_shared: np.ndarray, numbers: np.ndarray, batch: Batch
) -> tuple[Batch, tuple[int, np.ndarray]]:
    positions = np.flatnonzero(np.isin(batch.rows.to_numpy(), numbers))
    if not len(positions):
        return batch, (len(batch), NO_ROWS.copy())
    table, rows = pa.table(batch.columns).take(positions), batch.rows.to_numpy()[positions]
    context = hashes.media_hashes(table) + _hashes_of(table, (DIALOGUE, "tools"))
    texts = hashes.prompt_texts(table)
    prompts = hashes.hashes(texts, loose=True)
    # Splitting into words is slow, and only a copy in another split needs it.
    words, shared = prompts.copy(), np.isin(rows, numbers[is_shared > 0])
    spelled = map(spelled_out, normalised(texts.filter(pa.array(shared))).to_pylist())
    words[shared] = hashes.hashes(pa.array(map(" ".join, spelled), pa.string()))
    lines = [
        positions,
        rows,
        hashes.combine(prompts, context),
        hashes.combine(words, context),
        _hashes_of(table, tuple(SETTINGS)),
        *_answers(table),
    ]
    return batch, (len(batch), np.array([line.astype(np.uint64) for line in lines]))


def _hashes_of(table: pa.Table, names: tuple[str, ...]) -> np.ndarray:
    result = np.zeros(len(table), np.uint64)
    for name in (name for name in names if name in table.column_names):
        result = hashes.combine(result, hashes.hashes(table[name]))
    return result


def _answers(table: pa.Table) -> tuple[np.ndarray, np.ndarray]:
    """A hash that is the same for all spellings of a short answer, and which answers are short."""
    found = hashes.answer_hashes(table, loose=True)
    if len(hashes.answers(table)) != 1 or "ground_truth" not in table.column_names:
        return found, np.zeros(len(table), bool)
    keys = pa.array(map(_short_answer, table["ground_truth"].to_pylist()), pa.string())
    is_short = keys.is_valid().to_numpy(zero_copy_only=False)
    return np.where(is_short, hashes.hashes(keys), found), is_short


def _short_answer(truth: object) -> str | None:
    """Its key. Two sentences, programs or lists of tests may differ and both be right."""
    if isinstance(truth, dict) and list(truth) == ["target"] and len(truth["target"] or ()) == 1:
        truth = truth["target"][0]
    text = to_json(truth) if isinstance(truth, int | float) else truth
    if not isinstance(text, str) or not text.strip() or len(text) > _MOST_CHARACTERS:
        return None
    if '"' in text or len(_WORD.findall(text)) > _MOST_WORDS:
        return None
    return math_key(text) if _MATHS.search(text) else text_key(text)

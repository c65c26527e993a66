"""Choosing among a split's records: `sample`, `limit` and `test_size`.

These depend on all of the split. They are decided from counts and hashes, and stored as a mask over
each part of records, so that those parts serve any choice.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import xxhash

from verl_assets.digests import digest
from verl_assets.errors import RowError
from verl_assets.recipe.source import Source
from verl_assets.records.batch import Batch, Problems
from verl_assets.records.ledger import Counts, Summary
from verl_assets.records.table import BATCH_BYTES
from verl_assets.stages.executor import Executor, PartTask, Step
from verl_assets.stages.holdout import RANK, held_out
from verl_assets.stages.parts import Part, StoredBatch
from verl_assets.stages.records import STAGE
from verl_assets.stages.templated import Templated

KEYS = "keys"
_KEPT, _TEST, _ELSEWHERE, _NOT_SAMPLED, _OVER_LIMIT = range(5)
"""What becomes of a row. One that is elsewhere belongs to another part over the same records."""
_LEFT = {
    _NOT_SAMPLED: RowError("not_sampled", "it is not in `source.sample`"),
    _OVER_LIMIT: RowError("over_limit", "it is past `source.limit`"),
}
_MEDIA_ROWS = 64
"""Decoding is slow, so such parts are short enough to keep every core busy."""


@dataclass(frozen=True)
class RowSelection:
    source: Source
    prompts: Templated | None
    """Tells which rows share a prompt. None where the split is not divided."""
    media_bytes: Callable[[Batch], list[int]] | None
    """How much each row will hold once its media are loaded. None where there are none."""

    @property
    def is_needed(self) -> bool:
        return bool(self.source.sample or self.source.limit or self.prompts or self.media_bytes)

    def tasks(self, parts: Sequence[Part], executor: Executor) -> Iterator[PartTask]:
        edges = np.cumsum([part.rows for part in parts])[:-1]
        for part, fates in zip(parts, np.split(self._fates(parts, executor), edges), strict=False):
            own, *others = self._pieces(part, fates == _KEPT)
            listed = np.where(fates > _ELSEWHERE, fates, _ELSEWHERE).astype(np.uint8)
            yield _task(part, part.split, listed, own, lists_earlier=True)
            tests = self._pieces(part, fates == _TEST) if (fates == _TEST).any() else []
            for split, pieces in ((part.split, others), ("test", tests)):
                for piece in pieces:
                    yield _task(part, split, np.full_like(fates, _ELSEWHERE), piece)

    def _fates(self, parts: Sequence[Part], executor: Executor) -> np.ndarray:
        source, fates = self.source, np.full(sum(part.rows for part in parts), _KEPT, np.uint8)
        if source.sample:
            # RandomState, since NumPy promises that its stream never changes.
            order = np.random.RandomState(source.seed % 2**32).permutation(len(fates))
            fates[order >= source.sample] = _NOT_SAMPLED
        if source.limit:
            fates[np.flatnonzero(fates == _KEPT)[source.limit :]] = _OVER_LIMIT
        if self.prompts and len(fates):
            step = Step(KEYS, digest("test_size", self.prompts), self._keys)
            found = executor.results(PartTask.over(part, step) for part in parts)
            keys, is_kept = (
                np.hstack([each for batches in found for each in batches]),
                fates == _KEPT,
            )
            fates[np.flatnonzero(is_kept)[held_out(source, *keys[:, is_kept])]] = _TEST
        return fates

    def _keys(self, batch: Batch) -> tuple[Batch, np.ndarray]:
        assert self.prompts
        return batch, np.array([batch.columns[RANK].to_numpy(), self.prompts.prompt_keys(batch)])

    def _pieces(self, part: Part, mask: np.ndarray) -> list[np.ndarray]:
        """The positions in `mask`, in pieces that hold little once their media are loaded."""
        positions, starts, held = np.flatnonzero(mask), [0], 0
        if self.media_bytes and len(positions):
            batches = (batch.filter(pa.array(own)) for batch, own in part.beside(mask))
            for at, size in enumerate(size for b in batches for size in self.media_bytes(b)):
                if at and (held + size > BATCH_BYTES or at - starts[-1] == _MEDIA_ROWS):
                    starts.append(at)
                    held = 0
                held += size
        return np.split(positions, starts[1:])


def _task(
    part: Part, split: str, fates: np.ndarray, kept: np.ndarray, *, lists_earlier: bool = False
) -> PartTask:
    fates[kept] = _KEPT
    identity = digest(split, lists_earlier, xxhash.xxh3_128_hexdigest(fates.tobytes()))
    step = Step(STAGE, identity, functools.partial(_stored, split), makes_parts=True)
    inputs = functools.partial(part.beside, fates)
    return replace(
        PartTask.over(part, step), inputs=inputs, split=split, lists_earlier=lists_earlier
    )


def _stored(split: str, given: tuple[Batch, np.ndarray]) -> tuple[Batch, StoredBatch]:
    batch, fates = given
    left = Problems((at, _LEFT[fates[at]]) for at in np.flatnonzero(fates > _ELSEWHERE).tolist())
    # Listed without their records: there may be millions, and none is at fault.
    entries, keep = batch.entries(STAGE, left, with_records=False), pa.array(fates == _KEPT)
    kept = replace(batch, split=split, columns={}).filter(keep)
    counts = Counts(rows_in=len(kept) + len(entries), rows_out=len(kept))
    counts.note(entries, [error.reason for error in _LEFT.values()])
    if split != batch.split:  # rows that a transform made of one record came in as one
        earlier = batch.rows.to_numpy()[: np.argmax(fates == _KEPT)][-1:]
        counts.rows_in = len(np.setdiff1d(kept.rows.to_numpy(), earlier))
        counts.rows_added = len(kept) - counts.rows_in
    stored = StoredBatch.of(keep, {}, entries, Summary({split: counts}))
    return kept, replace(stored, drops_columns=True)


def summarize(split: str, read: Summary, chosen: Summary) -> Summary:
    """What reading a split and then choosing from it did together."""
    counts = read.splits[split]
    counts.then(chosen.splits.get(split, Counts()))
    if split != "test" and (moved := chosen.splits.get("test")):
        counts.rows_in -= moved.rows_in
        counts.rows_added -= moved.rows_added
        read.add("test", moved)
    return read

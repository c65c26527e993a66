"""Batch sizes that the rows can fill, and that divide among the GPUs."""

import math
from typing import NamedTuple

from verl_assets.errors import RecipeError
from verl_assets.manifest import keys

REPLIES = "actor_rollout_ref.rollout.n"
# verl's own defaults. A batch is larger only where the GPUs demand it.
_BATCH = {"rl": 1024, "sft": 256}
_MINI_BATCH = 256
_MOST_REPLIES = 1024


class BatchSizeError(RecipeError):
    """No sizes suit these rows and GPUs."""


class RlSizes(NamedTuple):
    """A size of 0 is one that has not been chosen yet."""

    batch: int = 0
    mini_batch: int = 0
    replies: int = 0


def batch_sizes(kind: str, rows: int) -> dict[str, int]:
    """Return sizes for any GPUs: the largest power of two, since verl drops a partial batch."""
    size = min(_BATCH[kind], 1 << max(rows.bit_length() - 1, 0))
    return {keys.BATCH: size, **({keys.MINI_BATCH: min(size, _MINI_BATCH)} if kind == "rl" else {})}


def rl_sizes(rows: int, shares: int, usual_replies: int, given: RlSizes) -> RlSizes:
    """Complete the sizes that the user has given.

    verl cuts the replies of each mini-batch into `shares` equal parts, and a batch into whole
    mini-batches. Where the rows are too few for that, each prompt gets more replies.
    """
    if max(given.batch, given.mini_batch) > rows:
        key = keys.BATCH if given.batch > rows else keys.MINI_BATCH
        raise BatchSizeError(f"{key} is more than the {rows:,} training rows. Lower it.")
    if given.batch and given.mini_batch and given.batch % given.mini_batch:
        raise BatchSizeError(f"{keys.BATCH} must be a multiple of {keys.MINI_BATCH}.")
    usual = batch_sizes("rl", rows)
    for replies in [given.replies] if given.replies else range(usual_replies, _MOST_REPLIES + 1):
        step = shares // math.gcd(shares, replies)
        candidates = range(step, min(given.batch or rows, max(step, _MINI_BATCH)) + 1, step)
        fitting = [
            size
            for size in ([given.mini_batch] if given.mini_batch else candidates)
            if size % step == 0 and given.batch % size == 0
        ]
        if fitting:
            mini = max((s for s in fitting if s <= usual[keys.MINI_BATCH]), default=fitting[0])
            return RlSizes(given.batch or _multiple(mini, usual[keys.BATCH]), mini, replies)
    raise BatchSizeError(
        f"No mini-batch of the {rows:,} rows divides among the GPUs: {keys.MINI_BATCH} times "
        f"{REPLIES} must be a multiple of {shares}. "
        + (
            f"Leave out {REPLIES}, which `launch` then chooses."
            if given.replies
            else "Use fewer GPUs."
        )
    )


def sft_batch(rows: int, ranks: int, given: int = 0) -> int:
    """Return a batch of which every rank gets the same number of rows, and at least one."""
    if rows < ranks:
        raise BatchSizeError(
            f"The {rows:,} training rows cannot give each of {ranks} GPUs a row. "
            f"Use at most {rows} GPU{'s' * (rows > 1)} in all: lower --gpus or --nodes."
        )
    if given and not ranks <= given <= rows:
        raise BatchSizeError(
            f"{keys.BATCH} must be at least the {ranks} GPUs, and at most the {rows:,} rows."
        )
    return given or _multiple(ranks, batch_sizes("sft", rows)[keys.BATCH])


def _multiple(step: int, most: int) -> int:
    return max(most // step, 1) * step

"""A store's heavy calls, made by a cluster's workers so that no shard passes through the driver."""

import functools
import uuid
from collections.abc import Sequence
from typing import Any

from verl_assets.engine.local import Engine
from verl_assets.errors import UserError
from verl_assets.storage.store import Store, open_store

Call = tuple[Any, ...]
"""The arguments of one call."""


def each(
    store: Store, method: str, calls: Sequence[Call], workers: Engine | None, scratch: str
) -> list[Any]:
    """What a worker cannot do is done here: it may not share the folder, or lack credentials.

    A mark under `scratch` shows a worker that the folder which it sees is this one.
    """
    results: list[list[Any]] = [[] for _ in calls]
    if workers and calls:
        store.write(mark := f"{scratch}/{uuid.uuid4().hex}", [])
        results = list(workers.map(functools.partial(_attempt, store.url, mark, method), calls))
    pairs = zip(results, calls, strict=True)
    return [result[0] if result else getattr(store, method)(*call) for result, call in pairs]


def _attempt(url: str, mark: str, method: str, call: Call) -> list[Any]:
    try:
        store = open_store(url)
        return [getattr(store, method)(*call)] if store.stat(mark) else []
    except UserError:
        return []

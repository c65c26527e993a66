"""Where a stage's parts are computed. Results always come back in order."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from typing import Any, Protocol, TypeVar

from verl_assets.errors import missing_extra

T = TypeVar("T")
R = TypeVar("R")

_MAX_THREADS = 8


class Engine(Protocol):
    def map(self, function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]: ...

    def map_in_subprocesses(self, function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        """The same in processes that have run nothing else, for a user's code."""


def in_order(
    submit: Callable[[T], Any], result: Callable[[Any], R], items: Iterable[T], ahead: int
) -> Iterator[R]:
    """At most `ahead` items are under way at once, which is what bounds memory."""
    pending: deque[Any] = deque()
    for item in items:
        pending.append(submit(item))
        if len(pending) > ahead:
            yield result(pending.popleft())
    while pending:
        yield result(pending.popleft())


def read_ahead(items: Iterator[T]) -> Iterator[T]:
    """Makes the next item in a thread while this one is used."""
    with ThreadPoolExecutor(1) as reader:
        coming = reader.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = reader.submit(next, items, None)
            yield item


class InOrder:
    """One at a time, in the calling thread."""

    def map(self, function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        return map(function, items)

    map_in_subprocesses = map


class Threads:
    """Arrow's kernels release the interpreter lock, so threads use every core."""

    def __init__(self) -> None:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        self.count = min(cores or 1, _MAX_THREADS)
        self.pool = ThreadPoolExecutor(self.count)
        self.cleanup = ExitStack()

    def map(self, function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        return in_order(
            lambda x: self.pool.submit(function, x), lambda f: f.result(), items, self.count
        )

    def map_in_subprocesses(self, function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        from verl_assets.engine.processes import map_in_processes

        return self.cleanup.enter_context(closing(map_in_processes(function, items, self.count)))


@contextmanager
def open_engine(name: str) -> Iterator[Engine]:
    if name == "ray":
        try:
            from verl_assets.engine.ray_tasks import ray_tasks
        except ModuleNotFoundError as error:
            raise missing_extra("ray", "--engine ray") from error
        with ray_tasks() as engine:
            yield engine
        return
    threads = Threads()
    try:
        with threads.cleanup:
            yield threads
    finally:
        threads.pool.shutdown(cancel_futures=True)

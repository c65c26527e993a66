"""The one loop that computes parts. `build`, `preview`, Dagster and Ray all run it.

A step is a function of one batch. Its results for a part are cached under the step's identity and
the part that it was applied to. Where a step has to be computed, the steps that follow it are
applied to each batch while that is still in memory, and then find their results in the cache when
their own turn comes. So a first build is one pass, and a later one starts at the first change.
"""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Self

from verl_assets.digests import digest, installation_digest
from verl_assets.engine import progress
from verl_assets.engine.local import Engine, open_engine
from verl_assets.errors import UserError
from verl_assets.reads import Reads, recording
from verl_assets.records.batch import Batch
from verl_assets.records.ledger import Summary
from verl_assets.rewards.audit.grader import graders
from verl_assets.sources.spans import Span
from verl_assets.stages.build import Build
from verl_assets.stages.cache import Cache, Cached
from verl_assets.stages.parts import Part, StoredBatch, edition_of
from verl_assets.storage.work import working

Made = tuple[Part, Summary]
"""A part, and what its step did."""


@dataclass(frozen=True)
class Step:
    folder: str
    """Where in the cache its results are kept."""
    identity: str | None
    """A digest of all that decides them, besides the part. None if they must not be kept."""
    apply: Callable[[Any], tuple[Batch, Any]]
    """Gives the rows that go on, and its result for them."""
    makes_parts: bool = False
    """Whether its results are StoredBatches. Other steps pass their rows on as they came."""

    def name(self, origin: str) -> str:
        key = digest(installation_digest(), self.identity, origin)
        return f"{self.folder}/{key}"


@dataclass(frozen=True)
class PartTask:
    """One step, for one part."""

    step: Step
    origin: str
    """Names what it is applied to."""
    inputs: Callable[[], Iterable[Any]]
    """Called only if the results are not cached."""
    split: str
    source_rows: range
    earlier: Part | Span | None = None
    reads: Reads = field(default_factory=dict)
    """What was read in making the inputs."""
    lists_earlier: bool = True

    @classmethod
    def over(cls, part: Part, step: Step) -> Self:
        return cls(step, part.edition, part.batches, part.split, part.source_rows, part)


def find(cache: Cache, task: PartTask) -> Cached | None:
    return cache.load(task.step.name(task.origin)) if task.step.identity else None


def compute(cache: Cache, task: PartTask, followers: Sequence[Step] = ()) -> Cached:
    """Apply the task's step and its followers to each batch, and store the results of all."""
    steps = [task.step, *followers]
    results: list[list[Any]] = [[] for _ in steps]
    reads: list[Reads] = [dict(task.reads), *({} for _ in followers)]
    for batch in task.inputs():
        for at, step in enumerate(steps):
            try:
                with recording(reads[at]):
                    batch, result = step.apply(batch)
            except UserError:
                if not at:
                    raise
                del steps[at:]  # it fails again in its own turn, once the stages before have passed
                break
            results[at].append(result)
    origin, stored = task.origin, []
    for step, value, read in zip(steps, results, reads, strict=False):
        name = step.name(origin)
        stored.append(cache.store(name, value, read) if step.identity else Cached(value, "", ""))
        origin = edition_of(name.partition("/")[2], value) if step.makes_parts else origin
    return stored[0]


def results_of(cache: Cache, task: PartTask) -> list[Any]:
    """One for each batch."""
    return list((find(cache, task) or compute(cache, task)).value)


def made(cache: Cache, task: PartTask, cached: Cached) -> Made:
    batches: list[StoredBatch] = cached.value
    file, summary = cache.folder / task.step.name(task.origin), Summary()
    for batch in batches:
        summary.merge(batch.summary)
    part = Part(
        file,
        edition_of(file.name, batches),
        task.split,
        task.source_rows,
        task.earlier,
        rows=sum(counts.rows_out for counts in summary.splits.values()),
        has_rejected=any(batch.rejected for batch in batches),
        lists_earlier=task.lists_earlier,
        read_log=cache.folder / cached.read_log if cached.read_log else None,
        is_new=cached.run == cache.run,
    )
    return part, summary


def _make(cache: Cache, followers: Sequence[Step], task: PartTask) -> Made:
    return made(cache, task, find(cache, task) or compute(cache, task, followers))


@dataclass(frozen=True)
class Executor:
    engine: Engine
    cache: Cache
    name: str
    """The recipe's."""

    def make(
        self, tasks: Iterable[PartTask], followers: Sequence[Step] = (), total: int | None = None
    ) -> Iterator[Made]:
        """Each task's part, in order. `total` is how many rows they have, if that is known."""
        done = 0
        for part, summary in self.engine.map(
            functools.partial(_make, self.cache, followers), tasks
        ):
            done += sum(counts.rows_in for counts in summary.splits.values())
            progress.report(f"{self.name}/{part.file.parent.name}", done, total)
            yield part, summary

    def results(self, tasks: Iterable[PartTask]) -> Iterator[list[Any]]:
        return self.engine.map(functools.partial(results_of, self.cache), tasks)


def cache_of(build: Build) -> Cache:
    assert build.pin
    return Cache(build.cache, build.pin.run, build.recompute)


@contextmanager
def executing(build: Build) -> Iterator[Executor]:
    cache = cache_of(build)
    # The reward's processes end before the engine, which frees a thread that waits for one.
    with working(build.cache), open_engine(build.engine) as engine, graders():
        try:
            yield Executor(engine, cache, build.name)
        finally:
            cache.is_closed = True

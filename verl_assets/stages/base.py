"""What every stage is: a slice of the recipe, a schema, and a function of one batch."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import pyarrow as pa

from verl_assets.digests import code_digest, digest
from verl_assets.errors import RowError
from verl_assets.recipe.model import Recipe, Turn
from verl_assets.recipe.paths import named_functions
from verl_assets.recipe.slices import slice_for
from verl_assets.records.batch import Batch, Columns, Problems
from verl_assets.records.frames import SOURCE_ROW
from verl_assets.records.ledger import Counts, Summary
from verl_assets.schema.schemas import Schema, violations
from verl_assets.schema.verdicts import Check, Verdict, judge_counts
from verl_assets.stages.build import Build
from verl_assets.stages.dataset import Dataset
from verl_assets.stages.executor import Executor, Made, PartTask, Step, compute, find, made
from verl_assets.stages.parts import StoredBatch
from verl_assets.templates.uses import Use
from verl_assets.usercode import capture


@dataclass
class Outcome:
    """What a stage makes of a batch."""

    columns: Columns
    problems: Problems
    summary: Summary = field(default_factory=Summary)


@dataclass(frozen=True)
class Stage:
    """Its fields are all that it may read, and so are its cache key.

    A file that is known only from the rows is declared with `reads.note_read`.
    """

    name: ClassVar[str]
    description: ClassVar[str]
    filters: ClassVar[frozenset[str]] = frozenset()
    """Its reasons for removing a row on purpose."""

    recipe: Recipe
    """Without the keys that only later stages read."""

    @classmethod
    def of(cls, build: Build) -> Self:
        own = slice_for(cls.name, build.recipe)
        if own.source:  # the pin stands for it
            own = own.model_copy(update={"source": own.source.without_origin()})
        return cls(own, **cls.derived(build.recipe), **cls.pinned(build))

    @classmethod
    def derived(cls, recipe: Recipe) -> dict[str, Any]:
        """Its further fields, where they follow from the whole recipe."""
        return {}

    @classmethod
    def pinned(cls, build: Build) -> dict[str, Any]:
        """Those that follow from the source or this machine."""
        return {}

    @classmethod
    def code_version(cls, recipe: Recipe) -> str:
        """The part of the key that is known before any data is looked at."""
        own = slice_for(cls.name, recipe)
        functions = [capture(*named).identity for named in named_functions(own)]
        return digest(code_digest(), own, cls.derived(recipe), functions)

    @classmethod
    def schema(cls, recipe: Recipe) -> Schema:
        """Of the rows that it lets through."""
        raise NotImplementedError

    @classmethod
    def checks(cls, recipe: Recipe) -> list[Check]:
        return [Check.of(cls.schema(recipe))]

    @classmethod
    def uses(cls, recipe: Recipe) -> Iterator[Use]:
        """Each template that it renders, and the column that this goes into."""
        return iter(())

    @classmethod
    def needs_all_rows(cls, recipe: Recipe) -> bool:
        """Whether what becomes of a row depends on later ones, so that a preview reads them all."""
        return False


@dataclass(frozen=True)
class StoredStage(Stage):
    """One whose rows are kept in the work folder, as a Dataset."""

    reads_all_rows: ClassVar[bool] = False
    """Whether it must see all of the stage before, in `prepared`, to decide about any row."""

    def apply(self, batch: Batch) -> Outcome:
        raise NotImplementedError

    def prepared(
        self, upstream: Dataset, build: Build
    ) -> AbstractContextManager[tuple[Self, Summary]]:
        """For a stage that reads all rows: one that is ready to be applied, and what it found."""
        raise NotImplementedError

    def verdicts(self, dataset: Dataset, build: Build) -> list[Verdict]:
        gate = self.checks(build.recipe)[0]
        return [judge_counts(gate, dataset.counts, build.recipe.max_rejected)]

    def remade_prompt(self) -> list[Turn]:
        """The prompt's turns, where rendering them again costs less than storing the result."""
        return []

    @property
    def step(self) -> Step:
        return Step(self.name, digest(self), self._stored, makes_parts=True)

    def rows(
        self, upstream: Dataset | None, build: Build, executor: Executor, followers: Sequence[Step]
    ) -> Dataset:
        """Its parts, of which only those that are not in the cache are computed."""
        assert upstream and build.pin
        parts, step = upstream.parts(), self.step
        summary = Summary({split: Counts() for split in upstream.splits})
        results: Iterable[Made]
        if self.reads_all_rows:
            results, found = self._all_or_nothing(upstream, build, executor)
            summary.merge(found)
        else:
            tasks = [PartTask.over(part, step) for part in parts]
            results = executor.make(tasks, followers, sum(part.rows for part in parts))
        dataset = Dataset(build.cache / self.name, upstream, build.pin, summary, [])
        for part, own in results:
            dataset.all_parts.append(part)
            summary.merge(own)
        return dataset

    def _all_or_nothing(
        self, upstream: Dataset, build: Build, executor: Executor
    ) -> tuple[list[Made], Summary]:
        cache, step = executor.cache, replace(self.step, identity=digest(self, upstream.edition))
        tasks = [PartTask.over(part, step) for part in upstream.parts()]
        found = [made(cache, task, cached) for task in tasks if (cached := find(cache, task))]
        if (whole := cache.load(step.name("summary"))) and len(found) == len(tasks):
            return found, whole.value
        with self.prepared(upstream, build) as (ready, summary):
            step = replace(step, apply=ready._stored)
            tasks = [PartTask.over(part, step) for part in upstream.parts()]
            found = [made(cache, task, compute(cache, task)) for task in tasks]
        return found, cache.store(step.name("summary"), summary).value

    def _stored(self, batch: Batch) -> tuple[Batch, StoredBatch]:
        outcome, prompt = self.apply(batch), self.remade_prompt()
        kept, entries = batch.add(outcome.columns).set_aside(self.name, outcome.problems)
        counts = Counts(rows_in=len(batch), rows_out=len(kept))
        counts.note(entries, self.filters)
        outcome.summary.add(batch.split, counts)
        columns = {n: c for n, c in outcome.columns.items() if not (prompt and n == "prompt")}
        stored = StoredBatch.of(
            outcome.problems.keep(len(batch)), columns, entries, outcome.summary
        )
        return kept, replace(stored, prompt=prompt)

    @functools.cached_property
    def _own_schema(self) -> Schema:
        return self.schema(self.recipe)

    def validate(self, batch: Batch, columns: Columns, problems: Problems) -> None:
        """Hold the rows that have no problem yet against the schema."""
        table, found = pa.table({SOURCE_ROW: batch.rows, **columns}), Problems()
        table = table.filter(problems.keep(len(batch))) if problems else table
        for violation in violations(self._own_schema, table):
            rule = violation.rule
            for position in violation.positions if rule.rejects else ():
                found.setdefault(position, RowError(rule.code, f"{rule.fault}. {rule.fix}"))
        problems.absorb(found, len(batch))

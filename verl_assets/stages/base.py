"""What every stage is: a slice of the recipe, a schema, and a function of one batch."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Self

import pyarrow as pa

from verl_assets.digests import code_digest, digest, installation_digest
from verl_assets.engine import progress
from verl_assets.engine.local import Engine
from verl_assets.errors import RowError
from verl_assets.reads import Reads, recording
from verl_assets.recipe.model import Recipe
from verl_assets.recipe.paths import named_functions
from verl_assets.recipe.slices import slice_for
from verl_assets.records.batch import Batch, Columns, Problems
from verl_assets.records.frames import SOURCE_ROW
from verl_assets.records.ledger import Counts, Summary
from verl_assets.schema.schemas import Schema, violations
from verl_assets.schema.verdicts import Check, Verdict, judge_counts
from verl_assets.stages.build import Build
from verl_assets.stages.dataset import Dataset
from verl_assets.stages.parts import Part, PartWriter, StoredPart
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

    shares_read: ClassVar[bool] = False
    """Whether it can be applied to each batch as `raw` reads it, knowing nothing of the rest."""

    def over(self, upstream: Dataset | None, build: Build) -> Dataset:
        assert build.pin
        key = digest(installation_digest(), self, upstream and upstream.key)
        compute = functools.partial(self.compute, build)
        folder = build.cache / self.name / key
        return Dataset(
            folder, upstream, build.pin, compute, engine=build.engine, recompute=build.recompute
        )

    def apply(self, batch: Batch) -> Outcome:
        raise NotImplementedError

    def verdicts(self, dataset: Dataset, build: Build) -> list[Verdict]:
        gate = self.checks(build.recipe)[0]
        return [judge_counts(gate, dataset.counts, build.recipe.max_rejected)]

    def compute(
        self, build: Build, dataset: Dataset, engine: Engine
    ) -> Iterator[tuple[list[Part], Summary]]:
        upstream = dataset.upstream
        assert upstream
        parts, done, early = upstream.parts(), 0, dataset.computed_early
        total = sum(stored.part.rows for stored in parts)
        yield [], Summary({split: Counts() for split in upstream.splits})
        rest = [stored for stored in parts if (stored.split, stored.part.number) not in early]
        results = engine.map(functools.partial(self._write, dataset.folder), rest)
        for stored in parts:
            place = stored.split, stored.part.number
            part, summary = early.pop(place) if place in early else next(results)
            progress.report(f"{build.name}/{self.name}", done := done + stored.part.rows, total)
            yield [part], summary

    def _write(self, folder: Path, stored: StoredPart) -> tuple[Part, Summary]:
        part = GrowingPart(self, folder, stored.split, stored.part.number)
        for batch in stored.batches():
            part.add(batch)
        return part.close()

    def remade_prompt(self) -> list[tuple[str, str]]:
        """Each turn's role and template, where rendering them again costs less than storing."""
        return []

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


class GrowingPart:
    """One part of a stage, to which the batches of the stage before are added."""

    def __init__(self, stage: StoredStage, folder: Path, split: str, number: int) -> None:
        self._stage, self._summary = stage, Summary()
        self._writer = PartWriter(folder, split, number, stage.remade_prompt())
        self._reads: Reads = {}

    def add(self, batch: Batch) -> Batch:
        """Returns the rows that go on."""
        with recording(self._reads):
            outcome = self._stage.apply(batch)
        kept, entries = batch.add(outcome.columns).set_aside(self._stage.name, outcome.problems)
        self._writer.add_columns(outcome.problems.keep(len(batch)), outcome.columns, entries)
        counts = Counts(rows_in=len(batch), rows_out=len(kept))
        counts.note(entries, self._stage.filters)
        self._summary.merge(outcome.summary)
        self._summary.add(batch.split, counts)
        return kept

    def close(self) -> tuple[Part, Summary]:
        return self._writer.close(self._reads), self._summary

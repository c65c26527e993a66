"""From a part's rows to the row groups of an export: curated, checked and encoded.

What this finds is cached for each part, and each encoded column is cached under its own values. So
a part that has not changed is not read, and of one that has, only the changed columns are encoded.
"""

import functools
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from verl_assets.compare.fingerprints import INDEX, fingerprints
from verl_assets.curation.filters import filters_for
from verl_assets.export import parquet
from verl_assets.export.exported import (
    Exported,
    PlacedPart,
    placed_batches,
    without_working_columns,
)
from verl_assets.export.media_files import write_media
from verl_assets.export.profile import Profile
from verl_assets.records.batch import Batch, json_lines
from verl_assets.records.ledger import Summary
from verl_assets.schema.findings import Findings
from verl_assets.stages.build import Build
from verl_assets.stages.cache import Cache, read_sealed
from verl_assets.stages.executor import PartTask, Step, cache_of, compute, results_of
from verl_assets.stages.parts import DamagedPartError
from verl_assets.stages.prune import CURATED, ENCODED
from verl_assets.trainer.survey import Survey


@dataclass
class Tallies:
    summary: Summary = field(default_factory=Summary)
    profile: Profile = field(default_factory=Profile)
    survey: Survey = field(default_factory=Survey)
    flagged: Counter[str] = field(default_factory=Counter)
    notes: Counter[str] = field(default_factory=Counter)
    listed: int = 0
    """Lines in rejected.jsonl."""

    def add(self, other: "Tallies") -> None:
        self.summary.merge(other.summary)
        self.profile.extend(other.profile)
        self.survey.extend(other.survey)
        self.flagged += other.flagged
        self.notes += other.notes
        self.listed += other.listed


@dataclass(frozen=True)
class RowGroup:
    rows: int
    schema: pa.Schema
    names: list[str]
    """Of its encoded columns, in the cache."""
    findings: Findings
    prints: np.ndarray
    columns: list[parquet.EncodedColumn] = field(default_factory=list)
    """Those themselves, once they are loaded."""


@dataclass
class RowGroups:
    """The row groups that some rows became, and what was found on the way."""

    tallies: Tallies = field(default_factory=Tallies)
    groups: list[RowGroup] = field(default_factory=list)
    rejected: list[bytes] = field(default_factory=list)
    flagged: list[bytes] = field(default_factory=list)

    def add(self, other: "RowGroups") -> None:
        self.tallies.add(other.tallies)
        self.groups += other.groups
        self.rejected += other.rejected
        self.flagged += other.flagged


@dataclass(frozen=True)
class RowGroupMaker:
    stage: Exported
    cache: Cache
    media_folder: Path | None = None
    """Where videos and audio are put as their rows pass, if there are any."""

    def of_part(self, placed: PlacedPart) -> RowGroups:
        stage, identity = self.stage.for_part(placed)
        apply = replace(self, stage=stage).of_batch
        step = Step(CURATED, None if self.media_folder else identity, apply)
        task = replace(
            PartTask.over(placed[0], step), inputs=functools.partial(placed_batches, placed)
        )
        try:
            result = self._loaded(results_of(self.cache, task))
        except DamagedPartError:  # the damaged columns are gone now, and only those are encoded
            result = self._loaded(compute(self.cache, task).value)
        return listing_rejected(result, placed)

    def of_batch(self, batch: Batch) -> tuple[Batch, RowGroups]:
        result = RowGroups()
        for table in self.curated_tables(batch, result):
            result.add(self._encoded(table))
        return batch, result

    def of_table(self, table: pa.Table) -> RowGroups:
        """For rows that have been curated already."""
        try:
            return self._loaded([self._encoded(table)])
        except DamagedPartError:
            return self._loaded([self._encoded(table)])

    def curated_tables(self, batch: Batch, result: RowGroups) -> Iterator[pa.Table]:
        """The rows that are kept. What becomes of the others goes into `result`."""
        for curated in self.stage.curated(batch):
            yield curated.table
            for file in curated.files:
                assert self.media_folder
                write_media(file, self.media_folder)
            result.tallies.summary.add(batch.split, curated.counts)
            result.tallies.flagged.update(entry["reason"] for entry in curated.flagged)
            result.tallies.notes += curated.notes
            result.flagged += json_lines(curated.flagged)
            result.rejected += json_lines(curated.removed)

    def _encoded(self, whole: pa.Table) -> RowGroups:
        stage, result = self.stage, RowGroups()
        assert stage.row_check
        step = stage.recipe.shard_rows or max(len(whole), 1)
        for start in range(0, len(whole), step):
            table, doubts = without_working_columns(whole.slice(start, step))
            prints, findings = fingerprints(table), stage.row_check(table, doubts)[0]
            findings.renumber(prints[INDEX])
            written = table.select([n for n in table.column_names if n not in stage.left_out])
            names = list(map(self._cached_column, parquet.columns_of(written)))
            result.groups.append(RowGroup(len(table), written.schema, names, findings, prints))
            result.tallies.profile.extend(Profile.of(table, prints))
            result.tallies.survey.extend(Survey.of(table, stage.ruler))
        return result

    def _cached_column(self, column: pa.Table) -> str:
        name = f"{ENCODED}/{parquet.content_hash(column)}"
        if not self.cache.may_have(name):
            self.cache.store(name, parquet.encode(column))
        return name

    def _loaded(self, batches: list[RowGroups]) -> RowGroups:
        result = RowGroups()
        for batch in batches:
            result.add(batch)
        files = [
            self.cache.folder / name for row_group in result.groups for name in row_group.names
        ]
        found = list(map(read_sealed, files))
        if damaged := [file for file, cached in zip(files, found, strict=True) if cached is None]:
            for file in damaged:
                file.unlink(missing_ok=True)
            raise DamagedPartError(damaged[0])
        columns = (cached.value for cached in found)
        result.groups = [
            replace(row_group, columns=[next(columns) for _ in row_group.names])
            for row_group in result.groups
        ]
        return result


def listing_rejected(result: RowGroups, placed: PlacedPart) -> RowGroups:
    """With the rows that the earlier stages set aside, besides those that curation did."""
    result.rejected = placed[0].rejected(result.rejected)
    result.tallies.listed = len(result.rejected)
    return result


def publishes_files(build: Build) -> bool:
    """Such rows hold the version's name, and bring files with them, so they are not cached."""
    return build.uses("videos") or build.uses("audios")


def foreseen_steps(build: Build) -> list[Step]:
    """Encoding in the first pass, on the guess that curation will leave a part as it is."""
    recipe = build.recipe
    curates = recipe.curate.order or not all(f.is_default(recipe) for f in filters_for(recipe))
    if curates or recipe.replies or publishes_files(build):
        return []
    stage = Exported.of(build).foreseen(build)
    return [Step(CURATED, stage.identity(), RowGroupMaker(stage, cache_of(build)).of_batch)]

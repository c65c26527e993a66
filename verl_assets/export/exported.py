"""The last stage: the rows that curation keeps, as the table that verl reads."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from verl_assets.checks.rows import DOUBTS, RowCheck
from verl_assets.curation.base import POSITION, Filter
from verl_assets.curation.filters import filters_for
from verl_assets.digests import digest
from verl_assets.engine.local import Engine
from verl_assets.errors import RecipeError
from verl_assets.export.order import KEYS, sort_keys
from verl_assets.formats.base import OPTIONAL
from verl_assets.formats.kinds import format_for, media_kinds
from verl_assets.manifest.splits import training_split
from verl_assets.recipe.model import Recipe
from verl_assets.records.batch import Batch, Entry
from verl_assets.records.ledger import Counts
from verl_assets.records.table import single
from verl_assets.schema.schemas import Schema
from verl_assets.schema.types import MEDIA_TAGS, file_metadata
from verl_assets.schema.verdicts import Check, ledger_schema
from verl_assets.scorers import scorers
from verl_assets.sources.mix import COPIES
from verl_assets.stages.assembly import Assembly
from verl_assets.stages.base import Stage
from verl_assets.stages.build import Build
from verl_assets.stages.chain import curate_uses
from verl_assets.stages.dataset import Dataset
from verl_assets.stages.parts import Part
from verl_assets.templates.uses import Use
from verl_assets.trainer.lengths import Ruler

CHANGE = Check("size_of_change", "The new version is not very different from the last.", False)
_FEWEST_REPEATED = 8

PlacedPart = tuple[Part, int]
"""With the number of its split's rows that come before it."""


@dataclass
class Curated:
    table: pa.Table
    """With the working columns, which `without_working_columns` takes off."""
    counts: Counts
    removed: list[Entry] = field(default_factory=list)
    flagged: list[Entry] = field(default_factory=list)
    notes: Counter[str] = field(default_factory=Counter)
    files: list[dict[str, Any]] = field(default_factory=list)
    """Videos and audio, to publish beside the rows."""


@dataclass(frozen=True)
class Exported(Stage):
    name = "exported"
    description = "The parquet files that verl reads, with their manifest and report."

    assembly: Assembly | None = None
    steps: tuple[Filter, ...] = ()
    row_check: RowCheck | None = None
    ruler: Ruler = field(default_factory=Ruler)
    trained: str | None = None

    @classmethod
    def schema(cls, recipe: Recipe) -> Schema:
        _check_columns(recipe)
        return RowCheck(format_for(recipe)).schema

    @classmethod
    def checks(cls, recipe: Recipe) -> list[Check]:
        return [*super().checks(recipe), Check.of(ledger_schema(recipe.max_rejected)), CHANGE]

    @classmethod
    def uses(cls, recipe: Recipe) -> Iterator[Use]:
        return curate_uses(recipe)

    @classmethod
    def needs_all_rows(cls, recipe: Recipe) -> bool:
        return bool(recipe.curate.order) or any(
            step.needs_all_rows and not step.is_default(recipe) for step in filters_for(recipe)
        )

    def prepare(self, upstream: Dataset, build: Build, engine: Engine) -> Self:
        """With what depends on all rows: their optional columns, and the filters' findings."""
        recipe = build.recipe
        return replace(
            self.foreseen(build),
            assembly=Assembly.of(recipe, *upstream.summaries),
            steps=tuple(step.prepare(upstream, build, engine) for step in filters_for(recipe)),
            trained=training_split(upstream.splits),
        )

    def foreseen(self, build: Build) -> Self:
        """As it will be if no filter removes a row, and no row has an optional column."""
        _check_columns(recipe := build.recipe)
        scorer = scorers().get(self._scoring().get("scorer", ""))
        return replace(
            self,
            assembly=Assembly.of(recipe),
            row_check=RowCheck(format_for(recipe), scorer, bool(build.reward_function)),
            ruler=Ruler(build.settings.model, build.tool_schemas),
        )

    def for_part(self, placed: PlacedPart) -> tuple[Self, str | None]:
        """With only the filters that act on this part, and the cache key of what it makes of it."""
        keys = [step.cache_key(*placed) for step in self.steps]
        acting = tuple(step for step, key in zip(self.steps, keys, strict=True) if key != "")
        identity = None if None in keys else self.identity(*filter(None, keys))
        return replace(self, steps=acting), identity

    def identity(self, *filter_keys: str) -> str:
        assert self.assembly and self.row_check
        decided = self.assembly.filled, self.assembly.shapes, self.row_check.has_own_reward
        return digest(self.recipe, decided, self.ruler, filter_keys)

    def located(self, folder: str) -> Self:
        """For a version in `folder`."""
        assert self.assembly
        return replace(self, assembly=replace(self.assembly, folder=folder))

    @property
    def left_out(self) -> list[str]:
        """Columns that are made and checked, and not written."""
        return [name for name, spec in self.recipe.columns.items() if spec is None]

    def curated(self, batch: Batch) -> Iterator[Curated]:
        """In slices, where its rows are repeated so often that they would not fit in memory."""
        most = pc.max(batch.columns[COPIES]).as_py() if COPIES in batch.columns else 1
        step = max(len(batch) // ((most or 1) * self.recipe.repeat), _FEWEST_REPEATED)
        return (self.apply(batch.slice(start, step)) for start in range(0, len(batch), step))

    def sorts(self, split: str) -> bool:
        return bool(self.recipe.curate.order) and split == self.trained

    def apply(self, batch: Batch) -> Curated:
        assert self.assembly
        removed: list[Entry] = []
        flagged: list[Entry] = []
        notes: Counter[str] = Counter()
        for step in self.steps:
            if len(batch):
                judged = step.apply(batch)
                flagged += batch.entries(self.name, judged.flag)
                batch, lost = batch.add(judged.columns).set_aside(self.name, judged.drop)
                removed += lost
                notes.update(judged.notes)
        working = {DOUBTS: batch.columns.get(DOUBTS)} if self.recipe.kind == "rl" else {}
        working |= (
            sort_keys(self.recipe.curate.order or "", batch) if self.sorts(batch.split) else {}
        )
        copies = batch.columns.get(COPIES, pa.repeat(1, len(batch)))
        working = {
            name: pa.nulls(len(batch), pa.string()) if c is None else c
            for name, c in working.items()
        }
        table = self.assembly.table(batch, {**working, COPIES: copies})
        times = table[COPIES].to_numpy() * self.recipe.repeat
        table = table.drop_columns(COPIES)
        if (times > 1).any():
            table = table.take(np.repeat(np.arange(len(table)), times))
        table = table.replace_schema_metadata(file_metadata(table.column_names, self._scoring()))
        counts = Counts(rows_added=len(table) - len(batch), rows_out=len(table))
        counts.note(removed, {reason for step in self.steps for reason in step.reasons})
        kinds = [kind for kind in media_kinds() if kind.name in batch.columns]
        files = [file for kind in kinds for file in kind.files(batch.columns[kind.name])]
        return Curated(table, counts, removed, flagged, notes, files)

    def _scoring(self) -> dict[str, Any]:
        """Tells `check` which scorer applies. A mix names one that takes any text."""
        if self.recipe.kind != "rl":
            return {}
        if self.recipe.mix:
            return {"scorer": "model"}
        return {"scorer": self.recipe.reward.resolved_scorer.name} if self.recipe.reward else {}


def without_working_columns(table: pa.Table) -> tuple[pa.Table, pa.Array | None]:
    """The rows as they are exported, and the audit's doubts of each."""
    doubts = single(table[DOUBTS]) if DOUBTS in table.column_names else None
    return table.select([n for n in table.column_names if n not in (DOUBTS, *KEYS)]), doubts


def _check_columns(recipe: Recipe) -> None:
    kind = format_for(recipe)
    own = list(dict.fromkeys(name.partition(".")[0] for name in kind.columns))
    needed = [name for name, wanted in kind.required(own).items() if not wanted.is_optional]
    needed += [*OPTIONAL, *MEDIA_TAGS, "agent_name", *(["extra_info"] if recipe.reward else [])]
    for name, spec in recipe.columns.items():
        if name in needed:
            raise RecipeError(f"columns: verl needs `{name}` as the build makes it.")
        if spec is not None and name in own:
            raise RecipeError(f"columns: the build makes `{name}` itself. Choose another name.")


def placed_parts(rows: Dataset, split: str) -> list[PlacedPart]:
    parts = rows.parts(split)
    starts = np.cumsum([0, *(part.rows for part in parts)]).tolist()
    return list(zip(parts, starts, strict=False))


def placed_batches(placed: PlacedPart) -> Iterator[Batch]:
    part, position = placed
    for batch in part.batches():
        yield batch.add(
            {POSITION: pa.array(np.arange(position, position := position + len(batch)))}
        )

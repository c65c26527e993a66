"""The source's records, numbered and divided into splits."""

import functools
import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from verl_assets.engine import progress
from verl_assets.engine.local import Engine, read_ahead
from verl_assets.errors import RecipeError, nearest
from verl_assets.formats.kinds import media_in, media_kinds
from verl_assets.recipe.model import Recipe
from verl_assets.recipe.source import Source
from verl_assets.records.batch import Batch
from verl_assets.records.frames import SOURCE_ROW
from verl_assets.records.ledger import Counts, Summary
from verl_assets.records.table import BATCH_BYTES, match_name
from verl_assets.schema.schemas import ROW_NUMBER, Column, Schema, missing_columns, table_schema
from verl_assets.schema.verdicts import Verdict
from verl_assets.sources.readers import finds_header
from verl_assets.sources.readers.base import Chunk
from verl_assets.sources.reading import content_key, read_files
from verl_assets.sources.snapshot import SourceFile
from verl_assets.sources.spans import SpanReader, spans_of
from verl_assets.stages import chain, selection
from verl_assets.stages.base import GrowingPart, StoredStage
from verl_assets.stages.build import Build
from verl_assets.stages.dataset import Dataset
from verl_assets.stages.parts import Part, PartWriter
from verl_assets.stages.selection import RANK, Selected
from verl_assets.stages.templated import media_root, prompt_templates
from verl_assets.templates.template import condition
from verl_assets.templates.uses import Use, required_fields
from verl_assets.usercode import UserCode, capture

_TEST_SIZE_UNUSED = (
    "`test_size` was not used: the source has its own test split, or no train split."
)
_MEDIA_ROWS = 64
"""Decoding is slow, so such parts are short enough to keep every core busy."""

Stored = Iterator[tuple[list[Part], Summary]]


@dataclass(frozen=True)
class Raw(StoredStage):
    name = "raw"
    description = "The source, pinned and divided into splits."
    filters = frozenset({"filtered", "not_sampled", "over_limit"})

    content: Any
    """All that decides the source's records, besides the recipe."""
    transform: UserCode | None = None
    hints: frozenset[str] = frozenset()
    """Fields that the prompt uses, which help to find a header."""
    media: tuple[tuple[str, str], ...] = ()
    """Each kind and its field. A row of paths is tiny until its files are read."""
    media_root: str | None = None
    first_rows: int | None = None

    @classmethod
    def derived(cls, recipe: Recipe) -> dict[str, Any]:
        return {
            "transform": capture(recipe.transform, "transform") if recipe.transform else None,
            "media": tuple((kind.name, field) for kind, field in media_in(recipe).items()),
        }

    @classmethod
    def pinned(cls, build: Build) -> dict[str, Any]:
        splits = build.snapshot.splits
        is_guided = any(finds_header(file.name) for files in splits.values() for file in files)
        fields = [name for each in prompt_templates(build.recipe) for name in each.required]
        return {
            "content": {split: list(map(content_key, files)) for split, files in splits.items()},
            "hints": frozenset(name.casefold() for name in fields if is_guided),
            "media_root": media_root(build),
            "first_rows": build.first_rows,
        }

    @classmethod
    def schema(cls, recipe: Recipe) -> Schema:
        chain.check_pass_rate(recipe)
        fields = {
            name: Column(None, f"The source's field, which `{key}` reads.", nullable=True)
            for name, key in required_fields(chain.all_uses(recipe)).items()
        }
        about = "The fields that the recipe uses exist, and no split is empty."
        return table_schema("records", about, {**fields, **ROW_NUMBER})

    @classmethod
    def uses(cls, recipe: Recipe) -> Iterator[Use]:
        if recipe.source and recipe.source.where:
            yield Use("source.where", None, condition(recipe.source.where))

    @classmethod
    def needs_all_rows(cls, recipe: Recipe) -> bool:
        source = recipe.source
        is_counted = source and source.test_size and (source.test_size >= 1 or not source.shuffle)
        return bool(is_counted or (source and source.sample))

    def verdicts(self, dataset: Dataset, build: Build) -> list[Verdict]:
        present, check = list(dataset.summary.fields), self.checks(build.recipe)[0]
        if not (present and (missing := self._missing(build.recipe, present))):
            return super().verdicts(dataset, build)
        keys = required_fields(chain.all_uses(build.recipe))
        lines = [
            f"`{keys[name]}` uses the field '{name}', which no record has. {nearest(name, present)}"
            for name in missing
        ]
        fix = f"The source's fields are: {', '.join(present[:40])}."
        fix += f" Correct {build.file or 'the recipe'}."
        return [Verdict(check, False, "\n".join(lines), fix, error=RecipeError)]

    def _missing(self, recipe: Recipe, present: list[str]) -> list[str]:
        schema = self.schema(recipe)
        spellings = [*present, *(name.partition(".")[0] for name in present)]  # as in `meta.level`
        found = [n for n in schema.columns if any(match_name(n, [s]) for s in spellings)]
        return missing_columns(schema, [*found, SOURCE_ROW])

    def chunks(self, build: Build, split: str) -> Iterator[Chunk]:
        assert build.recipe.source
        files, is_transformed = build.snapshot.splits[split], bool(self.transform)
        return read_files(files, build.recipe.source, self.hints, transformed=is_transformed)

    def compute(self, build: Build, dataset: Dataset, engine: Engine) -> Stored:
        splits, done = list(build.snapshot.splits), 0
        source = self.recipe.source or Source.model_construct()
        divides = bool(source.test_size) and build.snapshot.lacks_test
        notes = [_TEST_SIZE_UNUSED] if source.test_size and not divides else []
        splits = splits[:1] if self.first_rows else splits
        yield [], Summary({split: Counts() for split in splits}, notes)
        for split in splits:
            is_divided = divides and split == "train"
            options = source if is_divided else source.model_copy(update={"test_size": None})
            for parts, summary in self._split(build, split, options, dataset, engine):
                done += sum(counts.rows_in for counts in summary.splits.values())
                progress.report(f"{build.name}/{self.name}", done)
                yield parts, summary

    def _split(
        self, build: Build, split: str, source: Source, dataset: Dataset, engine: Engine
    ) -> Stored:
        is_cut = source.test_size or source.sample or source.limit or self.media or self.first_rows
        stays_whole = self.recipe.source and not (is_cut or self.transform)
        spans = spans_of(build.snapshot.splits[split]) if stays_whole else []
        readers = [SpanReader.of(build.snapshot, split, span) for span in spans]
        # A cluster's workers need not see the source. The driver then reads it for them.
        if readers and all(engine.map(SourceFile.is_unchanged, [r.file for r in readers])):
            yield from self._left_in_place(build, readers, dataset, engine)
            return

        def selected(options: Source, drawn: Any) -> Iterator[Selected]:
            numbered = read_ahead(self._numbered(self.chunks(build, split), split))
            yield from selection.select(numbered, options, self.transform, engine, drawn)

        unlimited = source.model_copy(update={"limit": None, "test_size": None})
        drawn = selection.draw(source, selected(unlimited, None)) if source.sample else None
        cutoff = selection.cutoff(source, selected(source, drawn)) if source.test_size else None
        numbers = dict.fromkeys((split, "test"), 0)
        for rows in selected(source, drawn):
            for piece in [rows] if cutoff is None else _divided(rows, cutoff):
                parts = list(self._store(piece, dataset.folder, numbers[piece.batch.split]))
                numbers[piece.batch.split] += len(parts)
                yield parts, self._summary(piece)

    def _numbered(self, chunks: Iterable[Chunk], split: str) -> Iterator[Selected]:
        row = 0
        for chunk in chunks:
            batch, entries = chunk.numbered(split, row)
            row += len(chunk)
            if self.first_rows and row >= self.first_rows:
                batch = batch.filter(pc.less(batch.rows, self.first_rows))
                entries = [entry for entry in entries if entry["row"] < self.first_rows]
                yield Selected(batch, entries, len(batch) + len(entries), chunk.notes)
                return
            yield Selected(batch, entries, len(chunk), chunk.notes)

    def _store(self, rows: Selected, folder: Path, first: int) -> Iterator[Part]:
        batch = rows.batch
        starts = self._starts(batch) if len(batch) or rows.entries else []
        for number, (start, stop) in enumerate(itertools.pairwise([*starts, len(batch)]), first):
            writer = PartWriter(folder, batch.split, number)
            writer.add_records(batch.slice(start, stop - start), [] if start else rows.entries)
            yield writer.close({} if start else rows.reads)

    def _starts(self, batch: Batch) -> list[int]:
        """Where a batch is cut into parts, so that each holds little once its media are loaded."""
        kinds = {kind.name: kind for kind in media_kinds()}
        sizes = [kinds[n].embedded_bytes(field, self.media_root, batch) for n, field in self.media]
        starts, held = [0], 0
        for at, size in enumerate(map(sum, zip(*sizes, strict=True))):
            if at and (held + size > BATCH_BYTES or at - starts[-1] == _MEDIA_ROWS):
                starts.append(at)
                held = 0
            held += size
        return starts

    def _left_in_place(
        self, build: Build, readers: list[SpanReader], dataset: Dataset, engine: Engine
    ) -> Stored:
        """Decoding the source is most of each stage's cost, so its followers share this read."""
        is_misspelled = self._missing(build.recipe, readers[0].field_names())
        followers = [] if is_misspelled else dataset.followers
        later = [(stage, rows.folder) for stage, rows in followers]
        task = functools.partial(self._read_span, dataset.folder, later)
        for (part, summary), *others in engine.map(task, enumerate(readers)):
            for (_, rows), other in zip(followers, others, strict=True):
                rows.computed_early[part.split, part.number] = other
            yield [part], summary

    def _read_span(
        self, folder: Path, later: list[tuple[StoredStage, Path]], work: tuple[int, SpanReader]
    ) -> list[tuple[Part, Summary]]:
        number, reader = work
        writer, summary = PartWriter(folder, reader.split, number), Summary()
        others = [GrowingPart(stage, own, reader.split, number) for stage, own in later]
        where = self.recipe.source and self.recipe.source.where
        for batch, entries in reader.numbered():
            rows = Selected(batch, entries, len(batch) + len(entries))
            keep = pa.repeat(True, len(batch))
            if where:
                rows = selection.where(where, rows)
                keep = pc.is_in(batch.rows, rows.batch.rows)
            writer.add_columns(keep, {}, rows.entries)
            summary.merge(self._summary(rows))
            kept = rows.batch
            for other in others:
                kept = other.add(kept)
        return [(writer.close({}, reader.span), summary), *(other.close() for other in others)]

    def _summary(self, rows: Selected) -> Summary:
        batch = rows.batch
        counts = Counts(rows_in=rows.rows_in, rows_out=len(batch))
        counts.note(rows.entries, self.filters)
        if self.transform:
            numbers = [*batch.rows.to_pylist(), *(entry["row"] for entry in rows.entries)]
            counts.rows_added = len(numbers) - len(set(numbers))
        return Summary({batch.split: counts}, rows.notes, dict.fromkeys(batch.records.names))


def _divided(rows: Selected, cutoff: int) -> list[Selected]:
    batch = rows.batch
    is_test = pa.array(batch.columns[RANK].to_numpy() < cutoff)
    test = Batch("test", batch.rows, batch.records).filter(is_test)
    moved = len(test.rows.unique())
    train = replace(rows, batch=batch.filter(pc.invert(is_test)), rows_in=rows.rows_in - moved)
    return [Selected(test, [], moved, reads=rows.reads), train]

"""The source's records, numbered and divided into splits."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from verl_assets.digests import digest
from verl_assets.errors import RecipeError, nearest
from verl_assets.formats.kinds import media_in, media_kinds
from verl_assets.recipe.model import Recipe
from verl_assets.recipe.source import Source
from verl_assets.records.batch import Batch
from verl_assets.records.ledger import Counts, Summary
from verl_assets.records.table import match_name
from verl_assets.schema.schemas import ROW_NUMBER, Column, Schema
from verl_assets.schema.verdicts import Verdict
from verl_assets.sources.readers import finds_header
from verl_assets.sources.reading import content_key, read_files, read_together
from verl_assets.sources.snapshot import SourceFile
from verl_assets.sources.spans import spans_of
from verl_assets.stages import selection
from verl_assets.stages.base import StoredStage
from verl_assets.stages.build import Build
from verl_assets.stages.dataset import Dataset
from verl_assets.stages.executor import Executor, Made, Step
from verl_assets.stages.records import Input, RecordReader, Stream
from verl_assets.stages.templated import Templated, media_root, prompt_templates
from verl_assets.templates.template import condition
from verl_assets.templates.uses import Use
from verl_assets.usercode import UserCode, capture

_TEST_SIZE_UNUSED = (
    "`test_size` was not used: the source has its own test split, or no train split."
)


@dataclass(frozen=True)
class Raw(StoredStage):
    name = "raw"
    description = "The source, pinned and divided into splits."

    transform: UserCode | None = None
    hints: frozenset[str] = frozenset()
    """Fields that the prompt uses, which help to find a header."""
    media: tuple[tuple[str, str], ...] = ()
    """Each kind and its field. A row of paths is tiny until its files are read."""
    media_root: str | None = None
    fields: dict[str, str] = field(default_factory=dict)
    """Those that the recipe needs, each with the key that reads it."""

    @classmethod
    def derived(cls, recipe: Recipe) -> dict[str, Any]:
        return {
            "transform": capture(recipe.transform, "transform") if recipe.transform else None,
            "media": tuple((kind.name, field) for kind, field in media_in(recipe).items()),
        }

    @classmethod
    def pinned(cls, build: Build) -> dict[str, Any]:
        fields = [name for each in prompt_templates(build.recipe) for name in each.required]
        return {"hints": frozenset(map(str.casefold, fields)), "media_root": media_root(build)}

    @classmethod
    def schema(cls, recipe: Recipe, fields: dict[str, str] | None = None) -> Schema:
        columns = {
            name: Column(None, f"The source's field, which `{key}` reads.", nullable=True)
            for name, key in (fields or {}).items()
        }
        about = "The fields that the recipe uses exist, and no split is empty."
        return Schema("records", about, {**columns, **ROW_NUMBER})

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
        if not (present and (missing := self._missing(present))):
            return super().verdicts(dataset, build)
        lines = [
            f"`{self.fields[name]}` uses the field '{name}', which no record has. "
            + nearest(name, present)
            for name in missing
        ]
        fix = f"The source's fields are: {', '.join(present[:40])}."
        fix += f" Correct {build.file or 'the recipe'}."
        return [Verdict(check, False, "\n".join(lines), fix, error=RecipeError)]

    def _missing(self, present: list[str]) -> list[str]:
        spellings = [*present, *(name.partition(".")[0] for name in present)]  # as in `meta.level`
        return [name for name in self.fields if not any(match_name(name, [s]) for s in spellings)]

    def _with_all_fields(self, batch: Batch) -> tuple[Batch, None]:
        """Keeps the later stages from rejecting every row before a misspelled field is named."""
        if missing := self._missing(batch.records.names):
            raise RecipeError(f"These records lack {missing}.")
        return batch, None

    def rows(
        self, upstream: Dataset | None, build: Build, executor: Executor, followers: Sequence[Step]
    ) -> Dataset:
        assert build.pin
        source = self.recipe.source or Source.model_construct()
        divides = bool(source.test_size) and build.snapshot.lacks_test
        splits = list(build.snapshot.splits)[: 1 if build.first_rows else None]
        notes = [_TEST_SIZE_UNUSED] if source.test_size and not divides else []
        summary = Summary({split: Counts() for split in splits}, notes)
        dataset = Dataset(build.cache / self.name, None, build.pin, summary, [])
        followers = [Step("", None, self._with_all_fields), *followers]
        for split in splits:
            prompts = Templated.of(build) if divides and split == "train" else None
            choice = selection.RowSelection(
                source, prompts, self._media_bytes if self.media else None
            )
            options = source.model_copy(update=dict.fromkeys(("sample", "limit", "test_size")))
            reader = RecordReader(options, self.transform, bool(prompts), build.first_rows)
            inputs = self.inputs(build, split, executor)
            parts = reader.parts(split, inputs, executor, () if choice.is_needed else followers)
            read = _merged(parts, Summary({split: Counts()}))
            if choice.is_needed:
                tasks = choice.tasks([part for part, _ in parts], executor)
                parts = list(executor.make(tasks, followers))
                chosen = _merged(parts, Summary({"test": Counts()} if prompts else {}))
                read = selection.summarize(split, read, chosen)
            dataset.all_parts.extend(part for part, _ in parts)
            summary.merge(read)
        return dataset

    def inputs(self, build: Build, split: str, executor: Executor) -> list[Input]:
        source, files = build.recipe.source, build.snapshot.splits[split]
        assert source
        may_stay = not (self.transform or self.media or source.unnest or build.first_rows)
        large = [file for file in files if may_stay and spans_of(file, split, 0)]
        # A cluster's workers need not see the source. The driver then reads it for them.
        staying = set(large) if all(executor.engine.map(SourceFile.is_unchanged, large)) else ()
        inputs: list[Input] = []
        for group in read_together(files, staying):
            if group[0] in staying:
                inputs.append(functools.partial(spans_of, group[0], split))
                continue
            hints = self.hints if any(finds_header(file.name) for file in group) else frozenset()
            key = digest([(file.name, content_key(file)) for file in group], hints)
            read = functools.partial(read_files, group, source, hints)
            inputs.append(Stream(key, functools.partial(read, transformed=bool(self.transform))))
        return inputs

    def _media_bytes(self, batch: Batch) -> list[int]:
        kinds = {kind.name: kind for kind in media_kinds()}
        sizes = [kinds[n].embedded_bytes(field, self.media_root, batch) for n, field in self.media]
        return list(map(sum, zip(*sizes, strict=True)))


def _merged(parts: list[Made], summary: Summary) -> Summary:
    for _, own in parts:
        summary.merge(own)
    return summary

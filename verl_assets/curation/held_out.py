"""Gathering the evaluation rows that training rows must not copy."""

import os
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from verl_assets.compare.terms import user_texts
from verl_assets.curation.leak_index import Held, Subjects
from verl_assets.drafting import names, shapes
from verl_assets.drafting.fields import Fields, key_of
from verl_assets.errors import RecipeError
from verl_assets.formats.media.images import MEDIA as IMAGES
from verl_assets.formats.messages import dialogues, message
from verl_assets.masking import redact
from verl_assets.recipe.source import Source
from verl_assets.records.batch import Batch, Problems
from verl_assets.rewards.answers import ground_truths
from verl_assets.sources.reading import read_files
from verl_assets.stages import chain, references
from verl_assets.stages.build import Build
from verl_assets.stages.dataset import Dataset
from verl_assets.stages.freshness import pinned
from verl_assets.stages.templated import prompt_templates
from verl_assets.templates.template import field_or_template, template

_MIN_AFFIX = 20
_MIN_DISTINCT = 5

Rows = tuple[dict[str, object], np.ndarray, pa.Table]


def held_out(rows: Dataset, trained: str | None, build: Build) -> tuple[list[Held], list[str]]:
    """The rows, and the literal text that the templates on either side add."""
    literals = _literals(build)
    batches = (batch for split in rows.splits if split != trained for batch in rows.batches(split))
    groups: list[list[Rows]] = [[_rows({"split": b.split}, b, build) for b in batches]]
    for reference in references.against(build):
        if isinstance(reference, Build):
            other = pinned(reference)
            literals += _literals(other)
            groups.append(list(_of_recipe(other)))
        else:
            groups.append(list(_of_file(reference, build)))
    for group in groups:
        literals += _shared_affixes(
            [t for *_, table in group for t in user_texts(table).to_pylist()]
        )
    literals = list(dict.fromkeys(literal.strip() for literal in literals))
    parts = [part for group in groups for part in group if len(part[1])]
    return [
        Held(place, rows, Subjects.of(table, literals), user_texts(table))
        for place, rows, table in parts
    ], literals


def _rows(place: dict[str, object], batch: Batch, build: Build) -> Rows:
    asked = {name: batch.columns[name] for name in ("prompt", "images") if name in batch.columns}
    table = pa.table(asked).append_column("ground_truth", _answers(batch, build))
    return place, batch.rows.to_numpy().copy(), table


def _answers(batch: Batch, build: Build) -> pa.Array:
    """The source's own answers, which a copy of a corrected row still has. Null if unknown."""
    exported = batch.records.texts(("reward_model", "ground_truth"))
    if exported.null_count < len(batch):
        return exported
    if build.recipe.reward:
        return ground_truths(build.recipe.reward, batch, Problems())
    return batch.records.texts(("ground_truth",))


def _literals(build: Build) -> list[str]:
    recipes: list[Any] = [each for part in build.snapshot.parts.values() for each in part.recipes]
    recipes = recipes or [build.recipe.model_dump(mode="json", exclude_defaults=True)]
    turns = [turn for each in recipes for turn in each.get("prompt", ())]
    asked = [t["content"] for t in turns if "content" in t and t.get("role", "user") == "user"]
    return [literal for text in asked for literal in template(text).literals]


def _shared_affixes(texts: list[str]) -> list[str]:
    """A file from elsewhere has its instruction written into every row."""
    distinct = list(set(texts))
    if len(distinct) < _MIN_DISTINCT:
        return []
    # Cut at a space, so that half a number is never taken for part of the instruction.
    prefix = os.path.commonprefix(distinct).rpartition(" ")[0]
    suffix = os.path.commonprefix([text[::-1] for text in distinct]).rpartition(" ")[0][::-1]
    return [affix for affix in (prefix, suffix) if len(affix) >= _MIN_AFFIX]


def _of_recipe(build: Build) -> Iterator[Rows]:
    """Its evaluation splits; or all of it, if it has only `train`, as a benchmark often does."""
    rows = chain.rows_ignoring_rejections(build, "templated")
    for split in [split for split in rows.splits if split != "train"] or ["train"]:
        for batch in rows.batches(split):
            yield _rows({"source": build.name, "split": split}, batch, build)


def _of_file(source: Source, build: Build) -> Iterator[Rows]:
    snapshot = references.origin_for(source, build).snapshot()
    name = redact(source.path or "").rpartition("/")[2]
    splits = [split for split in snapshot.splits if split != "train"] or ["train"]
    for split in splits:
        row = 0
        for chunk in read_files(snapshot.splits[split], source):
            batch, _ = chunk.numbered(split, row)
            row += len(chunk)
            if len(batch):
                columns = _asked(batch, name, build, snapshot.image_root)
                yield _rows({"source": name}, batch.add(columns), build)


def _asked(batch: Batch, name: str, build: Build, image_root: str | None) -> dict[str, pa.Array]:
    own = [field for compiled in prompt_templates(build.recipe) for field in compiled.required]
    preferred = list(map(key_of, own)) if len(own) == 1 else []
    fields = Fields.of([batch.records.slice(0, 200)])
    found = fields.named(*preferred, *names.QUESTIONS, *names.DIALOGUES)
    if found is None:
        raise RecipeError(
            f"curate.against: cannot tell which field of {name} is the question. "
            "Write a recipe for that file, and name the recipe."
        )
    field, problems = field_or_template(found.reference), Problems()
    columns = {
        "prompt": dialogues(field, batch, problems).messages
        if found.holds(shapes.is_messages)
        else message("user", field.render(batch, problems))
    }
    for pictures in (build.recipe.images, "images"):
        if pictures in batch.records.names:
            return {**columns, "images": IMAGES.load(pictures, image_root, batch, problems)}
    return columns

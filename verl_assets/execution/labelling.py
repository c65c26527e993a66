"""`label`: recording a decision about one row in its recipe's labels file."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from verl_assets.errors import DataError, RecipeError
from verl_assets.execution.tracing import RowName, found_in_source, origin_of, reading, with_prompts
from verl_assets.manifest.published import PublishedVersion
from verl_assets.recipe.model import Recipe
from verl_assets.records.batch import Batch, Problems
from verl_assets.records.decisions import Decision, Kind, encode_decisions, read_decisions
from verl_assets.records.values import to_text
from verl_assets.schema.types import MEDIA_TAGS
from verl_assets.stages.build import Build
from verl_assets.stages.labels import (
    DECIDED_BY,
    DROPPED,
    Labels,
    field_texts,
    labels_file,
    media_of,
    source_answer,
    spelled,
)
from verl_assets.stages.stale_labels import is_replaced
from verl_assets.stages.templated import Templated
from verl_assets.storage.local import write_atomically
from verl_assets.storage.work import work_lock, working
from verl_assets.templates.uses import field_uses


@dataclass(frozen=True)
class Labelled:
    """What `label` wrote. For a row of a mix, `recipe` and `row` are those of its part."""

    recipe: str
    row: str
    file: Path
    decisions: list[Decision]
    """One, unless a transform made several rows of the record."""
    replaced: list[Decision]


def label_row(
    build: Build,
    row: str,
    source: Any = None,
    *,
    answer: Any = None,
    keep: bool = False,
    drop: bool = False,
    why: str = "",
) -> Labelled:
    """Record one decision, in place of any earlier one about the same row."""
    if (answer is not None) + bool(keep) + bool(drop) != 1:
        raise RecipeError("Give exactly one of --answer, --keep and --drop.")
    build, name = _in_its_part(build, RowName.parse(row))
    if answer is not None and not (build.recipe.reward and build.recipe.reward.answer):
        raise RecipeError(f"{build.name} has no `reward.answer` to correct. Use --keep or --drop.")
    found = found_in_source(build, name, source)
    build = found.build
    rows, entries = with_prompts(found)
    if not len(rows):
        why_not = f" as {entries[0]['reason']}" if entries else ""
        raise RecipeError(
            f"{name} is set aside{why_not} before any decision applies. `show` says why."
        )
    if answer is not None and len(rows) > 1:
        raise RecipeError(
            f"The transform makes {len(rows)} rows of {name}, so one answer is unclear."
        )
    kind: Kind = "keep" if keep else "drop" if drop else "answer"
    each = (rows.slice(at, 1) for at in range(len(rows)))
    made = [_decision(build.recipe, one, kind, answer, why or "") for one in each]
    decisions = list({decision.identity: decision for decision in made}.values())
    Labels(dict(enumerate(decisions, 1))).apply(build.recipe, rows, problems := Problems())
    if fault := next((error for error in problems.values() if error.reason != DROPPED), None):
        raise RecipeError(f"Nothing was recorded, since {name} would be rejected: {fault.detail}.")
    replaced = _store(decisions, rows, name, build)
    return Labelled(build.name, str(name), labels_file(build), decisions, replaced)


def _in_its_part(build: Build, name: RowName) -> tuple[Build, RowName]:
    if not build.recipe.mix:
        return build, name
    with reading(PublishedVersion.named(build.destinations[0], build.settings)) as rows:
        origin = origin_of(build, rows, name)
    if origin.build is None:
        raise RecipeError(f"{name} comes from {origin.recipe}, a file. Write a recipe for it.")
    pin = found_in_source(origin.build, origin.row).build.snapshot.pin
    if not origin.export or origin.export.manifest.source["files"] != pin["files"]:
        raise DataError(
            f"{origin.recipe} has changed since {build.name} was built. Build it again."
        )
    return origin.build, origin.row


def _decision(recipe: Recipe, row: Batch, kind: Kind, answer: Any, why: str) -> Decision:
    reward = recipe.reward
    return Decision(
        decision=kind,
        answer=spelled(reward, to_text(answer), row) if reward and kind == "answer" else None,
        was=source_answer(reward, row),
        why=why,
        split=None if recipe.source and recipe.source.test_size else row.split,
        row=field_texts(row.records, _prompt_fields(recipe, row))[0],
        media=media_of(row),
    )


def _prompt_fields(recipe: Recipe, row: Batch) -> list[str]:
    """Return the fields that say what a row asks. The template's own words may then change."""
    uses = [use for use in Templated.uses(recipe) if use.key not in MEDIA_TAGS]
    if reward := recipe.reward:
        uses += field_uses("reward", None, reward.choices, reward.distractors)
    paths = [path for use in uses for path in use.template.fields]
    names = [".".join(map(str, path)) for path in paths] if all(paths) else row.records.names
    return list(dict.fromkeys(names))


def _store(decisions: list[Decision], rows: Batch, name: RowName, build: Build) -> list[Decision]:
    """Write the file again, and return the decisions that left it."""
    file = labels_file(build)
    with working(build.work), work_lock(build.work):
        known = read_decisions(file)
        lines = Labels(known).apply(build.recipe, rows, Problems()).get(DECIDED_BY)
        old = {*(lines.to_pylist() if lines is not None else ())}
        old |= {line for line, each in known.items() if is_replaced(each, str(name), build)}
        kept = [decision for line, decision in known.items() if line not in old]
        try:
            write_atomically(file.resolve(), encode_decisions([*kept, *decisions]))
        except OSError as error:
            raise DataError(f"Cannot write {file}: {error.strerror}.") from None
    return [decision for line, decision in known.items() if line in old]

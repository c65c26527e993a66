"""`show`: all that is known of one row, from its line in the source to its place in the export."""

import json
from collections.abc import Iterable
from typing import Any

import msgspec
import pyarrow as pa

from verl_assets.compare.hashes import media_hashes
from verl_assets.errors import DataError, RecipeError
from verl_assets.execution.tracing import RowName, found_in_source, origin_of, reading, with_prompts
from verl_assets.export.row_view import pieces_of
from verl_assets.export.version_rows import Row, VersionRows
from verl_assets.formats.dialogue import DIALOGUE
from verl_assets.formats.kinds import format_for
from verl_assets.manifest.model import FLAGGED, REJECTED
from verl_assets.manifest.published import PublishedVersion
from verl_assets.records.batch import Batch, Entry, Problems
from verl_assets.records.decisions import Decision
from verl_assets.records.values import to_json
from verl_assets.replies.kept import KEPT_REPLIES, replies_to
from verl_assets.replies.tasks import prompt_key
from verl_assets.stages.audited import RowAudit, tried_on
from verl_assets.stages.build import Build
from verl_assets.stages.labels import DECIDED_BY, Labels
from verl_assets.stages.lookup import SourceRow
from verl_assets.stages.rewarded import Rewarded
from verl_assets.stages.templated import Templated


class Story(msgspec.Struct):
    """docs/labels.md describes the keys."""

    recipe: str
    split: str
    index: int
    status: str = "not built"
    version: str | None = None
    exported: list[dict[str, Any]] = []
    set_aside: list[Entry] = []
    flagged: list[Entry] = []
    file: str | None = None
    line: int | None = None
    record: Any = None
    prompt: Any = None
    ground_truth: Any = None
    views: list[list[dict[str, str]]] = []
    decision: Decision | None = None
    audit: RowAudit | None = None
    replies: list[dict[str, Any]] = []
    origin: "Story | None" = None
    notes: list[str] = []


def plain_stories(build: Build, rows: Iterable[str], source: Any = None) -> list[dict[str, Any]]:
    """Return each row's story as plain values."""
    return [json.loads(to_json(story)) for story in stories(build, rows, source)]


def stories(build: Build, rows: Iterable[str], source: Any = None) -> list[Story]:
    """Return the story of each row, which is named as in `test:454`."""
    names = list(map(RowName.parse, rows))
    if build.recipe.mix:
        export = PublishedVersion.named(build.destinations[0], build.settings)
        return [_of_a_mix(build, name, export) for name in names]
    return [
        _story(build, name, PublishedVersion.find(build.destinations[0]), source) for name in names
    ]


def _of_a_mix(build: Build, name: RowName, export: PublishedVersion) -> Story:
    story = Story(build.name, *name)
    with reading(export) as rows:
        origin = origin_of(build, rows, name)
        _add_fate(story, rows)
    if origin.build and origin.export:
        story.origin = part = _story(origin.build, origin.row, origin.export)
        story.file, story.line, story.record = part.file, part.line, part.record
    else:
        story.notes.append(f"It is row {origin.row.index} of {origin.recipe}.")
    return story


def _story(
    build: Build, name: RowName, export: PublishedVersion | None, source: Any = None
) -> Story:
    story, found = Story(build.name, *name), None
    try:
        found = found_in_source(build, name, source)
    except DataError as error:
        if export is None:
            raise
        story.notes.append(f"Only the export's row is shown. {error}")
    if export and found and export.manifest.source["files"] != found.build.snapshot.pin["files"]:
        story.notes.append(f"Version {export.version} was built from other source files.")
    elif export:
        with reading(export) as rows:
            _add_fate(story, rows)
    if found:
        _add_stages(story, found)
    elif story.version is None:
        raise RecipeError(f"{build.name} has no row {name}.")
    return story


def _add_fate(story: Story, rows: VersionRows) -> None:
    """Say where the published version has the row, and why."""
    manifest, name = rows.manifest, (story.split, story.index)
    places = rows.places(story.split, [story.index]).get(story.index, [])
    story.exported = [place._asdict() for place in places]
    _add_rows(story, list(rows.read(places).values()))
    story.set_aside = rows.entries_for(REJECTED, *name)
    story.flagged = rows.entries_for(FLAGGED, *name) + [
        {"reason": finding.code, "detail": finding.message}
        for finding in manifest.findings
        if story.index in finding.rows and finding.file in manifest.parquet_files(story.split)
    ]
    if places or story.set_aside:
        story.version, story.status = manifest.version, "exported" if places else "set aside"
    for entry in story.set_aside[:1]:
        story.file, story.line, story.record = map(entry.get, ("file", "line", "record"))


def _add_stages(story: Story, found: SourceRow) -> None:
    """Make the row's prompt and ground truth again, which serves one that was never exported."""
    build, labels = found.build, Labels.of(found.build)
    story.file, story.line, story.record = found.file, found.line, found.record
    if story.version is None and (entries := found.entries + _rejections(found)):
        story.status, story.set_aside = "set aside", entries
    row, _ = with_prompts(found)
    if not len(row):
        return
    row = row.add(labels.apply(build.recipe, row, Problems()))
    if DECIDED_BY in row.columns and (line := row.columns[DECIDED_BY][0].as_py()):
        story.decision = labels.decisions[line]
    if not story.views:
        _add_rows(story, _as_exported(row, build))
    if build.recipe.reward:
        story.audit = _audited(row.slice(0, 1), build)
        media = int(media_hashes(pa.table(row.columns))[0])
        key = prompt_key(story.split, row.columns["prompt"][0].as_py(), media)
        story.replies = [reply._asdict() for reply in replies_to(key, build.work / KEPT_REPLIES)]


def _audited(row: Batch, build: Build) -> RowAudit | None:
    """Return None for a row that does not reach the audit."""
    columns = Rewarded.of(build).columns(row, problems := Problems())
    return None if problems else tried_on(build, row.add(columns))


def _rejections(found: SourceRow) -> list[Entry]:
    """Return what the stages say against a row that no published version accounts for."""
    rows = found.batch
    for kind in (Templated, Rewarded) if len(rows) else ():
        outcome = kind.of(found.build).apply(rows)
        rows, entries = rows.add(outcome.columns).set_aside(kind.name, outcome.problems)
        if entries:
            return entries
    return []


def _as_exported(rows: Batch, build: Build) -> list[Row]:
    if not build.recipe.reward:
        return list(pa.table(format_for(build.recipe).assemble(rows.columns)[0]).to_pylist())
    made = pa.table({name: rows.columns[name] for name in ("prompt", DIALOGUE, "ground_truth")})
    return [{**row, "reward_model": row} for row in made.to_pylist()]


def _add_rows(story: Story, rows: list[Row]) -> None:
    views = dict.fromkeys(tuple(pieces_of(row)) for row in rows)
    story.views = [[{"label": p.title, "text": p.text} for p in view] for view in views]
    for row in rows[:1]:
        story.prompt = row.get("messages") or row.get("prompt")
        story.ground_truth = (row.get("reward_model") or {}).get("ground_truth")

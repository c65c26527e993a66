"""An export whose files are written and judged, and not yet published."""

import functools
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import msgspec

from verl_assets.engine import progress
from verl_assets.engine.local import Engine
from verl_assets.export.changes import changes_since, keep_runs
from verl_assets.export.description import add_provenance, describe
from verl_assets.export.exported import Exported
from verl_assets.export.report import render_report
from verl_assets.export.row_groups import RowGroupMaker, publishes_files
from verl_assets.export.rows import Written, write_rows
from verl_assets.manifest.model import (
    MEDIA_FILE,
    REJECTED,
    Changes,
    DamagedManifestError,
    Manifest,
    version_folder,
)
from verl_assets.manifest.publish import VersionFiles, publish
from verl_assets.manifest.published import PublishedVersion
from verl_assets.records.ledger import Counts, totals
from verl_assets.schema.findings import errors_first
from verl_assets.schema.verdicts import Check, Verdict, judge_counts
from verl_assets.stages import freshness
from verl_assets.stages.build import Build
from verl_assets.stages.dataset import Dataset
from verl_assets.stages.executor import Executor, executing
from verl_assets.stages.prune import drop_unused_columns
from verl_assets.storage.store import open_store
from verl_assets.storage.work import scratch_folder, working

LARGE_CHANGE = 0.2
_UNNAMED = "0" * 16


@dataclass
class StagedVersion:
    build: Build
    rows: Dataset
    written: Written
    files: VersionFiles
    verdicts: list[Verdict]
    engine: Engine
    is_current: bool
    """Whether the first destination has this version as its current one already."""

    @property
    def version(self) -> str:
        return self.files.manifest.version

    def rejected_lines(self) -> Iterator[bytes]:
        with (self.files.folder / REJECTED).open("rb") as lines:
            yield from lines

    def publish(self) -> list[PublishedVersion]:
        """The version as it is in each destination."""
        build = self.build
        progress.report(f"{build.name}: publishing")
        stores = list(map(open_store, build.destinations))
        read = freshness.files_read(build)
        workers = self.engine if build.engine == "ray" else None
        manifests = publish(
            self.files,
            stores,
            force=build.force,
            inputs=read,
            workers=workers,
            untouched=freshness.untouched_version(build),
        )
        shutil.rmtree(self.files.folder)  # now, since dropping a link changes a file's state
        if not build.limit:  # a trial takes nothing from the full build
            keep_runs(self.version, self.written.runs, build.work, self.engine)
            drop_unused_columns(build.work)
        freshness.note_built(build, self.version, self.rows.read_logs)
        return list(map(PublishedVersion, manifests))


@contextmanager
def drafted_from(rows: Dataset, build: Build) -> Iterator[StagedVersion]:
    """Its files are removed at the end, whether or not it was published."""
    freshness.note_start(build)
    current = _current(build)
    with working(build.work), scratch_folder(build.cache) as scratch, executing(build) as executor:
        yield _write(rows, build, current, scratch, executor)


def _current(build: Build) -> PublishedVersion | None:
    """Every destination is tried, so that one that is down is found before the work is done."""
    found = []
    for url in build.destinations:
        try:
            found.append(PublishedVersion.find(url))
        except DamagedManifestError:  # publishing replaces it
            found.append(None)
    return found[0]


def _write(
    rows: Dataset, build: Build, current: PublishedVersion | None, scratch: Path, executor: Executor
) -> StagedVersion:
    engine, media_folder = executor.engine, scratch / "files" if publishes_files(build) else None
    stage = Exported.of(build).prepare(rows, build, engine)

    def write(version: str) -> tuple[Written, dict[str, Counts], Manifest]:
        located = stage.located(f"{build.destinations[0]}/{version_folder(version)}")
        maker = RowGroupMaker(located, executor.cache, media_folder)
        written = write_rows(maker, rows, scratch, engine, f"{build.name}/{stage.name}")
        counts = totals([*rows.summaries, written.tallies.summary])
        return written, counts, describe(build, rows, written, counts, scratch / "files", engine)

    written, counts, manifest = write(_UNNAMED)
    if any(map(MEDIA_FILE.fullmatch, manifest.files)):
        # The rows hold paths with the version's name, which follows from the rows without it.
        written, counts, named = write(manifest.version)
        manifest = msgspec.structs.replace(named, version=manifest.version)
    add_provenance(manifest, build, rows, scratch / "files")
    profile = written.tallies.profile
    is_current = current is not None and current.version == manifest.version
    if current and not (is_current or build.limit or build.scratch or current.manifest.trial):
        manifest.changes = changes_since(
            current, manifest, written.runs, build.work, scratch, engine
        )
    schema, accounting, change = stage.checks(build.recipe)
    verdicts = [
        _judge_rows(schema, written),
        _judge_accounting(accounting, written, counts, build.recipe.max_rejected),
        _judge_changes(change, manifest.changes, is_current),
    ]
    page = functools.partial(
        render_report,
        counts,
        profile,
        profile.common_answers(written.runs, engine),
        scratch / "files",
        tool_schemas=build.tool_schemas,
    )
    files = VersionFiles(scratch / "files", manifest, page)
    return StagedVersion(build, rows, written, files, verdicts, engine, is_current)


def _judge_rows(check: Check, written: Written) -> Verdict:
    findings = errors_first(written.findings.values())
    lines = [
        f"{f.file}: {f.severity} {f.code} in {f.count:,} rows, such as {f.rows[:5]}: {f.fault}."
        for f in findings[:20]
    ]
    if errors := [finding for finding in findings if finding.is_error]:
        return Verdict(
            check, False, "\n".join(["Some rows do not suit verl.", *lines]), errors[0].fix
        )
    return Verdict(check, True, "\n".join([check.description, *lines]))


def _judge_accounting(
    check: Check, written: Written, counts: dict[str, Counts], max_rejected: float
) -> Verdict:
    """Holds the counters against what is really in the files."""
    in_files, listed = (
        sum(file.rows or 0 for file in written.files.values()),
        written.tallies.listed,
    )
    came_in = sum(split.rows_in + split.rows_added for split in counts.values())
    if came_in != in_files + listed:
        message = f"{came_in:,} rows came in, but {in_files:,} were written and {listed:,} listed."
        return Verdict(check, False, message, "This is a fault in verl-assets. Please report it.")
    return judge_counts(check, counts, max_rejected)


def _judge_changes(check: Check, changes: Changes | None, is_current: bool) -> Verdict:
    if changes is None:
        message = "Nothing changed." if is_current else "There is no other version to compare with."
        return Verdict(check, True, message)
    if changes.splits is None:
        return Verdict(check, False, f"Not compared: version {changes.since} cannot be read.")
    is_large = any(
        c.added + c.removed + c.changed + c.reworded > LARGE_CHANGE * c.before
        for c in changes.splits.values()
    )
    fix = f"That is over {LARGE_CHANGE:.0%} of a split. Check that it is meant." * is_large
    lines = "; ".join(f"{split}: {change}" for split, change in changes.splits.items())
    return Verdict(check, not is_large, f"Since {changes.since}: {lines}.", fix)

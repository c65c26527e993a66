"""Building a recipe in this process, after any whose exports it reads."""

from collections.abc import Iterator
from dataclasses import dataclass

from verl_assets.manifest.published import Export
from verl_assets.stages import freshness
from verl_assets.stages.build import Build
from verl_assets.storage.work import clear_scratch, work_lock, working


@dataclass(frozen=True)
class Built:
    build: Build
    exports: list[Export]
    """The version, as it is in each destination."""
    is_unchanged: bool


def upstream_builds(build: Build) -> Iterator[Build]:
    """Each keeps the --source and --limit that it was last built with."""
    return filter(None, map(freshness.as_last_built, build.needed()))


def run(build: Build) -> Built:
    """Does nothing if nothing has changed since its last build."""
    last = freshness.last_build(build)
    if not (build.recompute or freshness.why_stale(build, last)):
        found = [Export.find(url) for url in build.destinations]
        exports = [export for export in found if export and export.version == last.version]
        if len(exports) == len(found):
            with working(build.work):
                clear_scratch(build.work)  # the last build may have been killed as it tidied up
            return Built(build, exports, is_unchanged=True)
    return _compute(build)


def start(build: Build) -> Build:
    from verl_assets.export.kept_source import kept_files

    freshness.note_start(build)
    kept_files(build := freshness.pinned(build))  # refuses now what could not be published later
    return build


def _compute(build: Build) -> Built:
    freshness.hash_ahead(build)
    from verl_assets.export.draft import drafted
    from verl_assets.stages import chain, stage_pointers

    build = start(build)
    with working(build.work), work_lock(build.work):
        for stage, rows in chain.sharing_one_read(build):
            verdicts = stage.verdicts(rows, build)
            stage_pointers.save(rows)
            chain.require(verdicts, rows.rejected_lines, build)
    with drafted(rows, build) as draft:
        chain.require(draft.verdicts, draft.rejected_lines, build)
        return Built(build, draft.publish(), draft.is_current)

"""Building a recipe in this process, after any whose exports it reads."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from verl_assets.manifest.published import PublishedVersion
from verl_assets.stages import freshness
from verl_assets.stages.build import Build
from verl_assets.stages.last_source import as_last_built
from verl_assets.storage.work import clear_scratch, working

if TYPE_CHECKING:
    from verl_assets.export.draft import StagedVersion


@dataclass(frozen=True)
class Built:
    build: Build
    exports: list[PublishedVersion]
    """The version, as it is in each destination."""
    is_unchanged: bool


def upstream_builds(build: Build) -> Iterator[Build]:
    """Each keeps the --source that it was last built with."""
    return filter(None, map(as_last_built, build.needed()))


def run(build: Build) -> Built:
    """Does nothing if nothing has changed since its last build."""
    last = freshness.last_build(build)
    if not (build.recompute or freshness.why_stale(build, last)):
        found = [PublishedVersion.find(url) for url in build.destinations]
        exports = [export for export in found if export and export.version == last.version]
        if len(exports) == len(found):
            with working(build.work):
                clear_scratch(build.work)  # the last build may have been killed as it tidied up
            return Built(build, exports, is_unchanged=True)
    with drafted(build) as draft:
        return Built(draft.build, draft.publish(), draft.is_current)


def start(build: Build) -> Build:
    """The build with its source pinned."""
    from verl_assets.export.kept_source import kept_files
    from verl_assets.stages.prune import note_full_build

    freshness.note_start(build)
    kept_files(build := freshness.pinned(build))  # refuses now what could not be published later
    if not (build.limit or build.scratch):
        note_full_build(build.work)
    return build


@contextmanager
def drafted(build: Build) -> Iterator["StagedVersion"]:
    """A version that has passed every check, and is not yet published."""
    if not build.pin:
        freshness.hash_ahead(build)
    # Imported only now, since a build that changes nothing does without them.
    from verl_assets.execution.plan import STEPS_AFTER
    from verl_assets.export.draft import drafted_from
    from verl_assets.rewards.audit.grader import graders
    from verl_assets.stages import chain

    build = start(build)
    with graders():
        for rows, verdicts in chain.walk(build, after=STEPS_AFTER):
            chain.require(verdicts, rows.rejected_lines, build)
    with drafted_from(rows, build) as draft:
        chain.require(draft.verdicts, draft.rejected_lines, build)
        yield draft

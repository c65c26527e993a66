"""Which source a recipe was last built from, so that building another does not change it.

The export's manifest remembers this, since the work folder may be deleted.
"""

import os
from typing import Literal

from verl_assets.digests import digest
from verl_assets.errors import RecipeError
from verl_assets.manifest.model import Manifest, SourceOverride, read_manifest
from verl_assets.masking import redact
from verl_assets.recipe.source import ORIGIN_KEYS, Source
from verl_assets.stages.build import Build
from verl_assets.storage.store import open_store


def source_override(build: Build) -> SourceOverride | Literal[False]:
    if not (build.written_source and (build.source or build.tables)):
        return False
    path = build.source if build.source and redact(build.source) == build.source else None
    return SourceOverride(_origin_digest(build.written_source, build), path)


def as_last_built(build: Build) -> Build | None:
    """The build with its export's `--source`, until its recipe names another source.

    None if that source cannot be read again, so that the export has to be used as it is.
    """
    source = build.recipe.source
    current = read_manifest(open_store(build.destinations[0])) if source else None
    if not source or not current:
        return build
    override = current.source_override
    if override is None:
        return _as_its_source_shows(build, source, current)
    if not override or override.replaces != _origin_digest(source, build):
        return None if source.asset else build
    return build.overridden(source=override.path) if override.path else None


def _as_its_source_shows(build: Build, source: Source, current: Manifest) -> Build | None:
    """For a manifest that does not say whether its source was the recipe's own."""
    path = current.source.get("path")
    if source.asset:
        return None
    if not path or path == redact(source.path or ""):
        return build
    if source.hub and os.path.exists(path):
        return build.overridden(source=path)
    if source.path and build.origin().snapshot().pin["files"] == current.source["files"]:
        return build  # the project was copied or moved
    raise RecipeError(
        f"The export of {build.name} was built from {path}, and its recipe names another source. "
        f"Build {build.name} by name first, from the source that you mean."
    )


def _origin_digest(source: Source, build: Build) -> str:
    """The same in a copy of the project."""
    home = build.file.parent if build.file else build.settings.recipes
    places = [str(getattr(source, key)) for key in ORIGIN_KEYS]
    return digest([os.path.relpath(p, home) if p.startswith("/") else p for p in places])

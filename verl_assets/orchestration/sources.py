"""A recipe's source as an observable asset, whose version tells Dagster what is out of date."""

import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

import dagster as dg

from verl_assets.digests import digest, file_state
from verl_assets.orchestration.failures import explained
from verl_assets.orchestration.naming import SOURCE, Naming
from verl_assets.reads import UNSEEN
from verl_assets.recipe.paths import named_files
from verl_assets.recipe.source import Source
from verl_assets.settings import is_url
from verl_assets.sources.snapshot import SourceFile
from verl_assets.stages import freshness, references
from verl_assets.stages.build import Build
from verl_assets.stages.last_source import as_last_built
from verl_assets.stages.parts import why_outdated

DATA_VERSION_TAG = "dagster/data_version"
_DESCRIPTION = (
    "The data that the recipe reads: its source, and any replies, benchmarks and files of its "
    "reward. Its version is their Hub commit, ETag or content."
)


def has_source(build: Build) -> bool:
    """False for a recipe that reads nothing but other assets."""
    return bool(_inputs(build) or _side_files(build))


def source_asset(name: str, naming: Naming, load: Callable[[], Build]) -> dg.AssetsDefinition:
    key = naming.key(name, SOURCE)
    spec = dg.AssetSpec(key, group_name=naming.group(name), description=_DESCRIPTION)

    def observe() -> Iterator[dg.ObserveResult]:
        with explained():
            build = load()
            version = source_version(as_last_built(build) or build)
        yield dg.ObserveResult(asset_key=key, data_version=dg.DataVersion(version))

    with warnings.catch_warnings(action="ignore", category=dg.BetaWarning):
        op_name = f"{naming.unique(name)}__{SOURCE}"
        return dg.multi_observable_source_asset(name=op_name, specs=[spec])(observe)


def observation(build: Build, naming: Naming) -> dg.AssetObservation:
    key = naming.key(build.name, SOURCE)
    return dg.AssetObservation(key, tags={DATA_VERSION_TAG: source_version(build)})


def source_state(build: Build) -> str:
    """A digest that changes when `source_version` may have, and that reads no data."""
    states = [references.origin_for(each, build).state() for each in _inputs(build)]
    return digest(states, file_state(_side_files(build)), _changed_read(build))


def source_version(build: Build) -> str:
    versions = [_version(each, build) for each in _inputs(build)]
    versions += [SourceFile.at(file.name, file).sha256 for file in _side_files(build)]
    return digest(versions, None if build.pin else _changed_read(build))


def _version(reference: Build | Source, build: Build) -> str:
    """A local file counts by its content, so that touching it marks nothing."""
    source = reference.recipe.source if isinstance(reference, Build) else reference
    is_local = source and source.path and not is_url(source.path)
    snapshot = build.pin.snapshot if reference is build and build.pin else None
    if snapshot and "commit" in snapshot.origin:
        return str(snapshot.origin["commit"])
    origin = references.origin_for(reference, build)
    if not is_local and (state := origin.state()):
        return state
    return digest((snapshot or origin.snapshot()).pin["files"])


def _inputs(build: Build) -> list[Build | Source]:
    source, mix = build.written_source or build.recipe.source, build.recipe.mix
    own: list[Build | Source] = [build] if source and not (source.recipe or source.asset) else []
    own += [Source(path=part.path) for part in (mix.parts if mix else ()) if part.path]
    return [*own, *references.other_inputs(build)]


def _side_files(build: Build) -> list[Path]:
    """Replies and the parts of a mix are inputs already, and labels count as code."""
    others = build.recipe.model_copy(update=dict.fromkeys(["replies", "mix", "labels"]))
    return list(filter(Path.is_file, named_files(others)))


def _changed_read(build: Build) -> str | None:
    """Which file has changed of those that the last build's `transform` or images opened."""
    why = why_outdated(freshness.last_build(build).read_logs)
    return None if why and why.endswith(UNSEEN) else why

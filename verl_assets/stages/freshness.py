"""Pinning a build's inputs, and telling without reading the data whether they have changed."""

import shlex
import threading
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import msgspec

from verl_assets.digests import digest, file_state, installation_digest
from verl_assets.engine import progress
from verl_assets.engine.local import open_engine
from verl_assets.errors import DataError, UserError
from verl_assets.manifest.model import RECIPE, read_manifest, version_folder
from verl_assets.manifest.paths import require_usable
from verl_assets.manifest.publish import STAGING
from verl_assets.recipe.paths import named_files, named_functions
from verl_assets.recipe.slices import slice_for
from verl_assets.recipe.source import Source
from verl_assets.settings import is_url
from verl_assets.sources.files import Files
from verl_assets.sources.snapshot import hashed, remember
from verl_assets.stages import references
from verl_assets.stages.build import Build, InputDigests, Pin
from verl_assets.stages.labels import labels_file
from verl_assets.stages.parts import why_outdated
from verl_assets.stages.secrets import refuse_secrets
from verl_assets.storage.local import write_atomically
from verl_assets.storage.store import open_store
from verl_assets.storage.work import working
from verl_assets.usercode import capture


class LastBuild(msgspec.Struct):
    marks: InputDigests | None = None
    """None unless it succeeded."""
    version: str = ""
    outputs: str = ""
    read_logs: list[str] = []
    """The files that list what its parts read besides the source."""


def pinned(build: Build) -> Build:
    if build.scratch and build.pin:  # a rebuild brings the version's own
        return build
    for folder in build.destinations:
        require_usable(folder)
    refuse_secrets(build.recipe)
    progress.report(f"{build.name}: pinning the source")
    with working(build.work):
        build = replace(build, pin=Pin(_marks(build), build.origin().snapshot()))
    _refuse_other_rows(build)
    return build


def _refuse_other_rows(build: Build) -> None:
    """The recipe in a version's folder stands for that version, and for no other data."""
    if not build.file or build.file.name != RECIPE or build.written_source:
        return
    made = read_manifest(open_store(str(build.file.parent)))
    if made and made.source.get("files") != build.snapshot.pin["files"]:
        raise DataError(
            f"The source has changed since version {made.version} was built from this recipe. "
            f"To get the same rows, run: verl-assets rebuild {shlex.quote(str(build.file.parent))}"
        )


def hash_ahead(build: Build) -> None:
    """Have a local source hashed elsewhere: by Ray's workers, or meanwhile on another core."""
    source = build.recipe.source
    if not (source and source.path) or is_url(source.path) or build.tables:
        return
    try:
        paths = Files(source, source.path, build.downloads, bool(build.source)).paths()
    except UserError:  # `pinned` reports it
        return
    if build.engine == "ray":
        with open_engine(build.engine) as engine:
            remember(engine.map(hashed, paths))
    else:
        threading.Thread(target=remember, args=(map(hashed, paths),), daemon=True).start()


def _marks(build: Build) -> InputDigests:
    inputs = [build, *references.other_inputs(build)]
    states = [references.origin_for(each, build).state() for each in inputs]
    recipes = [_recipe_state(each) for each in inputs if isinstance(each, Build)]
    return InputDigests(
        None if None in states else digest(states), digest(recipes), installation_digest()
    )


def _recipe_state(build: Build) -> str:
    recipe = slice_for("exported", build.recipe)
    function = build.reward_function if recipe.reward else None
    return digest(
        recipe,
        build.settings.model,
        [capture(*named).identity for named in named_functions(recipe)],
        function and (function.digest, function.environment_state()),
        file_state([*named_files(recipe), labels_file(build)]),
        None if recipe.mix else build.toolbox.source,
    )


def files_read(build: Build) -> list[str]:
    """The paths and URLs that a build must never publish over."""
    data = [file.url or file.path for files in build.snapshot.splits.values() for file in files]
    others = [each.path for each in references.other_inputs(build) if isinstance(each, Source)]
    code = [capture(*named) for named in named_functions(build.recipe)]
    modules = [f"{each.folder}/{module}.py" for each in code for module, _ in each.sources]
    return [*data, *filter(None, others), *modules]


def _outputs_state(build: Build, version: str) -> str:
    states = []
    for store in map(open_store, build.destinations):
        listed = [*store.items(""), *store.items(version_folder(version))]
        kept = [i for i in listed if i.name == STAGING or not (i.is_folder or i.name[0] == ".")]
        states.append((store.url, kept))
    return digest(states)


def untouched_version(build: Build) -> str:
    """That of the last build, if every destination's files are as it left them."""
    last = last_build(build)
    is_trusted = last.version and not build.recompute
    return (
        last.version if is_trusted and _outputs_state(build, last.version) == last.outputs else ""
    )


def _file(build: Build) -> Path:
    return build.work / "last_build.json"


def last_build(build: Build) -> LastBuild:
    try:
        return msgspec.json.decode(_file(build).read_bytes(), type=LastBuild)
    except (OSError, msgspec.DecodeError, UnicodeDecodeError):
        return LastBuild()


def _is_recorded(build: Build) -> bool:
    """A trial and a rebuild leave the record of the last full build as it is."""
    return not (build.limit or build.scratch)


def note_start(build: Build) -> None:
    if not _is_recorded(build):
        return
    unfinished = msgspec.structs.replace(last_build(build), marks=None)
    with working(build.work):
        write_atomically(_file(build), msgspec.json.encode(unfinished))


def note_built(build: Build, version: str, read_logs: Sequence[str]) -> None:
    assert build.pin
    if not _is_recorded(build):
        return
    outputs = _outputs_state(build, version)
    current = [read_manifest(open_store(url)) for url in build.destinations]
    if not all(manifest and manifest.version == version for manifest in current):
        return  # another build has published since
    record = LastBuild(
        build.pin.marks,
        version,
        outputs,
        list(read_logs),
    )
    with working(build.work):
        write_atomically(_file(build), msgspec.json.encode(record))


def why_stale(build: Build, last: LastBuild) -> str | None:
    """None if nothing has changed since a build that succeeded."""
    if last.marks is None:
        return "its last build did not finish" if _file(build).exists() else "it was never built"
    then, now = last.marks, _marks(build)
    changes = {
        "its source has no ETag or modification time, so it must be read": now.source is None,
        "its source changed": now.source != then.source,
        "its recipe changed": now.recipe != then.recipe,
        "verl-assets or a library changed": now.code != then.code,
        "its published files changed": _outputs_state(build, last.version) != last.outputs,
    }
    return next((why for why, changed in changes.items() if changed), None) or why_outdated(
        last.read_logs
    )

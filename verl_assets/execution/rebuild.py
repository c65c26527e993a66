"""Building a version again from what its manifest pins, and proving that the bytes are the same."""

import glob
import json
import os
import posixpath
import tempfile
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from verl_assets.digests import file_sha256
from verl_assets.errors import DataError, UserError
from verl_assets.execution import runner
from verl_assets.manifest.model import REPORT, VERSIONS, Manifest
from verl_assets.manifest.publish import publish
from verl_assets.manifest.published import PublishedVersion
from verl_assets.masking import MASK
from verl_assets.recipe.document import validate
from verl_assets.settings import Settings
from verl_assets.sources.snapshot import Snapshot
from verl_assets.stages.build import Build, InputDigests, Pin
from verl_assets.storage.store import open_store

_CODE_KEYS = ("transform", "function", "reward", "toolbox", "labels")


def rebuild(reference: str, settings: Settings, out: str | None = None) -> PublishedVersion:
    """Publish the version under the root `out`, or mend it in place. No full export is replaced."""
    old = PublishedVersion.named(reference, settings)
    made, home = old.manifest, old.path.partition(f"/{VERSIONS}/{old.version}")[0]
    with tempfile.TemporaryDirectory(prefix="verl-assets-") as scratch:
        recipe = _recipe(old, Path(scratch, "kept"))
        pinned = replace(
            settings.at(out=posixpath.dirname(home)),
            model=made.model,
            part_versions=tuple(made.versions_read.items()),
        )
        build = Build(made.name, validate(recipe, Path(old.path)), pinned, folder=home)
        limit = build.recipe.source.limit if made.trial and build.recipe.source else None
        build = replace(build, limit=limit, scratch=Path(scratch, "work"))
        build = replace(build, pin=Pin(InputDigests(), _snapshot(build, made)))
        with runner.drafted(build) as draft:
            _require_same_files(made, draft.files.manifest)
            files = replace(draft.files, manifest=_as_first_made(old, draft.files.folder))
            store = open_store(settings.at(out=out).export_folder(made.name) if out else home)
            return PublishedVersion(publish(files, [store], keeps_current=True)[0])


def _refusal(made: Manifest, reasons: Iterable[str]) -> DataError:
    listed = "".join(f"\n  {reason}" for reason in reasons)
    return DataError(f"Version {made.version} of {made.name} cannot be built again:{listed}")


def _recipe(old: PublishedVersion, mirror: Path) -> dict[str, Any]:
    """The version's recipe. If a file has changed and the version has a copy, that is used."""
    made = old.manifest
    recipe = json.loads(json.dumps(made.recipe))
    source = recipe.get("source", {})
    if "hub" in source:
        source["revision"] = made.source["commit"]
    if MASK in json.dumps([source, recipe.get("mix"), recipe.get("curate"), recipe.get("replies")]):
        raise _refusal(made, ["A secret in its recipe was masked, so its data cannot be reached."])
    if made.source_override and not made.source_override.path:
        raise _refusal(made, ["Its rows came from tables in memory, which are not kept."])
    kept = (path for path in made.inputs if path.endswith(f"/{made.name}.labels.jsonl"))
    if source:  # decisions that were made since do not apply
        recipe.setdefault("labels", next(kept, str(mirror / "no.labels.jsonl")))
    local = {path: sha256 for path, sha256 in made.inputs.items() if path.startswith("/")}
    changed = [p for p in local if not os.path.isfile(p) or file_sha256(Path(p)) != local[p]]
    copies = {file.sha256: name for name, file in made.all_files.items()}
    if lost := [path for path in changed if local[path] not in copies]:
        raise _refusal(made, (f"{path} has changed, or is gone." for path in lost))
    if not changed:
        return dict(recipe)
    for path, sha256 in local.items():
        (target := mirror / path.lstrip("/")).parent.mkdir(parents=True, exist_ok=True)
        if sha256 in copies:
            target.write_bytes(b"".join(open_store(old.path).read(copies[sha256])))
        else:
            target.symlink_to(path)
    return dict(_moved(recipe, mirror))


def _moved(value: Any, mirror: Path, is_code: bool = False) -> Any:
    """The settings, with the paths of code, labels and the reward's files led into `mirror`."""
    if isinstance(value, dict):
        return {k: _moved(item, mirror, is_code or k in _CODE_KEYS) for k, item in value.items()}
    if isinstance(value, list):
        return [_moved(item, mirror, is_code) for item in value]
    is_path = is_code and isinstance(value, str) and value.startswith("/")
    return (
        f"{mirror}{value}" if is_path and os.path.exists(f"{mirror}{_folder_of(value)}") else value
    )


def _folder_of(path: str) -> str:
    return os.path.dirname(path.partition("{{")[0])


def _snapshot(build: Build, made: Manifest) -> Snapshot:
    """The source's pinned files alone, whatever has been added beside them."""
    wanted: dict[str, dict[str, str]] = made.source["files"]
    source = build.recipe.source
    if source and source.path and os.path.isdir(source.path):
        files = {split: list(map(glob.escape, names)) for split, names in wanted.items()}
        only = source.model_copy(update={"files": files, "splits": None, "config": None})
        build = replace(build, recipe=build.recipe.model_copy(update={"source": only}))
    try:
        found = build.origin().snapshot()
    except UserError as error:
        raise _refusal(made, [str(error)]) from None
    by_name = {file.name: file for files in found.splits.values() for file in files}
    if changed := [
        name
        for files in wanted.values()
        for name, sha256 in files.items()
        if name not in by_name or by_name[name].sha256 != sha256
    ]:
        raise _refusal(made, (f"The source's {name} has changed, or is gone." for name in changed))
    splits = {split: [by_name[name] for name in names] for split, names in wanted.items()}
    return msgspec.structs.replace(found, splits=splits)


def _require_same_files(made: Manifest, again: Manifest) -> None:
    before, after = ({n: f.sha256 for n, f in m.files.items()} for m in (made, again))
    differing = [n for n in {**before, **after} if n != REPORT and before.get(n) != after.get(n)]
    if not differing:
        return
    causes = [
        f"{name} has changed."
        for name, sha256 in made.inputs.items()
        if sha256 not in again.inputs.values()
    ]
    unknown = (
        f"It was built by verl-assets {made.generator_version}. Either that code or a library has "
        "changed, or the recipe's own code depends on more than its record and the pinned files."
    )
    raise _refusal(made, [f"{', '.join(differing)} would differ.", *(causes or [unknown])])


def _as_first_made(old: PublishedVersion, folder: Path) -> Manifest:
    """The version's own manifest, with the recipe and code that it keeps put beside the rows."""
    store = open_store(old.path)
    for name in old.manifest.provenance:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(b"".join(store.read(name)))
    return old.manifest

"""Paths as verl must be given them. It passes them to a glob, a shell and an interpolator."""

import glob
import re
import shlex
from collections.abc import Mapping
from typing import Any

import msgspec

from verl_assets.errors import RecipeError
from verl_assets.manifest import keys
from verl_assets.manifest.model import Manifest, Need
from verl_assets.settings import is_url

_DATA_KEYS = (keys.TRAIN_FILES, keys.VAL_FILES)
_REFUSED = {
    "${": "Hydra takes it for a reference to another setting",
    "::": "`datasets` takes it for a chain of file systems",
}


def require_usable(folder: str) -> None:
    """Refuses a destination that no escape makes readable. verl resolves `${` twice."""
    path = folder.split("/", 3)[-1] if is_url(folder) else folder
    for text, why in _REFUSED.items():
        if text in path:
            raise RecipeError(
                f"verl cannot read from {folder}: it holds '{text}', and {why}. "
                "Publish to another folder."
            )


def located(manifest: Manifest, folder: str) -> Manifest:
    """Return the manifest with its settings pointing at the version's copy in `folder`."""
    settings, code = dict(manifest.verl), shipped_code(manifest)
    for key in settings.keys() & _DATA_KEYS:
        paths = [f"{_for_data(folder, manifest.kind)}/{name}" for name in names(settings, key)]
        settings[key] = paths[0] if len(paths) == 1 else paths
    settings |= {key: f"{folder}/{name}" for key, name in code.items()}
    needs = [need for need in manifest.needs if need.setting not in code]
    if is_url(folder):
        why = "verl loads {} from a local path only: copy it to the trainer's machines."
        needs += [Need(key, why.format(name)) for key, name in code.items()]
    return msgspec.structs.replace(manifest, path=folder, verl=settings, needs=needs)


def names(settings: Mapping[str, Any], key: str) -> list[str]:
    """Return the names, without their folder, of the files that a setting lists."""
    paths = settings.get(key) or []
    return [str(p).rpartition("/")[2] for p in (paths if isinstance(paths, list) else [paths])]


def shipped_code(manifest: Manifest) -> dict[str, str]:
    """Each setting that names one of the version's Python files, and that file."""
    paths = (key for key in manifest.verl if key.endswith("path"))
    return {key: n for key in paths for n in names(manifest.verl, key) if n in manifest.files}


def _for_data(folder: str, kind: str) -> str:
    if folder.startswith("hdfs://"):  # verl writes it into an `hdfs dfs -get` command, which globs
        host, _, path = folder.removeprefix("hdfs://").partition("/")
        path = re.sub(r"[\\*?\[\]{}]", r"\\\g<0>", path)
        return f"hdfs://{host}/{shlex.quote(path)}"
    return glob.escape(folder) if kind == "rl" else folder  # the others are read with pandas

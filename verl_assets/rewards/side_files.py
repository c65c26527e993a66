"""The files that ship with a reward or a tool, and the names under which their code finds them."""

import functools
import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from verl_assets.digests import file_sha256, file_state
from verl_assets.errors import RecipeError
from verl_assets.recipe.paths import files_under


def side_files(listed: Iterable[str], code_folders: Iterable[str]) -> dict[str, Path]:
    """Each file of `reward.files`, by its path from the folder of the code that opens it.

    What lies outside all of those folders goes by its own name.
    """
    found: dict[str, Path] = {}
    for entry in map(Path, listed):
        if not (files := files_under(entry)):
            raise RecipeError(f"reward.files: there is no file at {entry}.")
        roots = [folder for folder in code_folders if entry.is_relative_to(folder)]
        for root in roots or [str(entry.parent)]:
            found = merged(found, {file.relative_to(root).as_posix(): file for file in files})
    return found


def merged(*groups: Mapping[str, Path]) -> dict[str, Path]:
    files: dict[str, Path] = {}
    for name, path in (item for group in groups for item in group.items()):
        if files.setdefault(name, path) != path:
            raise RecipeError(
                f"reward.files: {files[name]} and {path} would both ship as {name}. Rename one."
            )
    return files


def hashes_of(files: Mapping[str, Path]) -> dict[str, str]:
    return {name: _sha256(path, file_state([path])) for name, path in sorted(files.items())}


@functools.cache
def _sha256(path: Path, state: str) -> str:
    """A database may be large, and one build asks several times."""
    try:
        return file_sha256(path)
    except OSError as error:
        raise RecipeError(f"The reward's file {path} cannot be read: {error.strerror}.") from error


def link(files: Mapping[str, Path], folder: Path) -> None:
    """Make the files appear in a scratch folder, without copying them."""
    for name, path in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if not os.path.lexists(folder / name):
            (folder / name).symlink_to(path)

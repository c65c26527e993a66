"""The files that a recipe names, wherever in it they stand. Loading has made them absolute."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import BaseModel

_FUNCTION = re.compile(r"/.*\.py:\w+")


def _texts(value: Any, key: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(value, BaseModel | dict):
        for name, item in (value if isinstance(value, dict) else vars(value)).items():
            yield from _texts(item, f"{key}.{name}".lstrip("."))
    elif isinstance(value, list):
        for item in value:
            yield from _texts(item, key)
    elif isinstance(value, str) and value.startswith("/"):
        yield key, value


def named_functions(recipe: BaseModel) -> list[tuple[str, str]]:
    """Each `file.py:name`, with its recipe key."""
    return [(text, key) for key, text in _texts(recipe) if _FUNCTION.fullmatch(text)]


def named_files(recipe: BaseModel) -> list[Path]:
    """With the files in each folder. The source keeps track of its own."""
    texts = [text for key, text in _texts(recipe) if not key.startswith("source.")]
    paths = [Path(text) for text in texts if os.path.exists(text)]
    files = [file for path in paths for file in (path, *sorted(path.glob("*")))]
    listed = [Path(text) for key, text in _texts(recipe) if key.endswith("reward.files")]
    files += [file for path in listed for file in files_under(path)]
    if reward := getattr(recipe, "reward", None):
        files += reward.resolved_scorer.files().values()
    return list(dict.fromkeys(files))


def files_under(path: Path) -> list[Path]:
    """A file, or the files in a folder at any depth, less hidden ones and Python's caches."""
    if not path.is_dir():
        return [path] if path.is_file() else []
    files = []
    for folder, inner, names in os.walk(path, followlinks=True):
        inner[:] = [name for name in inner if not name.startswith((".", "__pycache__"))]
        files += [Path(folder, name) for name in names if not name.startswith(".")]
    return sorted(files)


def without_folders(value: Any) -> Any:
    """A recipe's plain values as they would be on any machine."""
    if isinstance(value, dict):
        return {key: without_folders(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(without_folders, value))
    return os.path.basename(value) if isinstance(value, str) and value.startswith("/") else value

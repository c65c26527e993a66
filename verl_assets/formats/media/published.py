"""Files that verl opens by path. Each is published in the version, under its content's hash."""

import hashlib
import io
import os
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from verl_assets.errors import RowError
from verl_assets.formats.clips import Stream, decoded_suffix
from verl_assets.formats.media.base import Media
from verl_assets.schema.schemas import Rule
from verl_assets.settings import is_url

FILE = pa.struct([("name", pa.string()), ("bytes", pa.binary()), ("path", pa.string())])
"""One with a path stays where it is until the export copies it."""


def described(content: bytes | Path, suffix_of: Callable[[IO[bytes]], str], noun: str) -> Any:
    """As FILE. `suffix_of` reads the content, and raises if it is unsound."""
    is_file = isinstance(content, Path)
    try:
        file: Any = content.open("rb") if isinstance(content, Path) else io.BytesIO(content)
        with file:
            suffix = suffix_of(file)
            file.seek(0)
            name = f"{hashlib.file_digest(file, 'sha256').hexdigest()[:32]}.{suffix}"
    except OSError as error:
        raise RowError(f"missing_{noun}", f"cannot read it: {error}") from error
    return {"name": name, **({"path": str(content)} if is_file else {"bytes": content})}


def clip(content: bytes | Path, kind: Stream) -> Any:
    return described(content, lambda file: decoded_suffix(file, kind), kind)


def path_rules(
    media: Media, kind: Stream, paths_of: Callable[[Any], Any], folder: str
) -> list[Rule]:
    """`paths_of` gives an item's path, or for frames a list of them."""

    def local(path: Any) -> str | None:
        """A copy of a version has its files beside the parquet file."""
        if not isinstance(path, str):
            return None
        path = path.removeprefix("file://")
        name = os.path.basename(path)
        beside = [os.path.join(folder, *part) for part in ([name], path.split("/")[-3:])]
        return next(filter(os.path.isfile, [path, *beside]), None)

    def is_missing(item: Any) -> bool:
        paths = paths_of(item)
        return not all(
            local(path) or (isinstance(path, str) and is_url(path.removeprefix("file://")))
            for path in (paths if isinstance(paths, list) and paths else [paths])
        )

    def is_unsound(item: Any) -> bool:
        try:
            if path := local(paths_of(item)):
                clip(Path(path), kind)
        except RowError:
            return True
        return False

    faults = {
        "missing_media": (f"its {kind} is not the path of a file that is here", is_missing),
        f"bad_{kind}": (f"its {kind} does not decode, or is truncated", is_unsound),
    }
    fix = f"Build the file with a recipe that has `{media.name}`, or remove the row."
    return [
        Rule(code, fault, fix, media.any_item(test), "verl raises on it.", needs=(media.name,))
        for code, (fault, test) in faults.items()
    ]

"""One module per file format. Each has `SUFFIXES` and `read`, and is listed here."""

import lzma
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path, PurePosixPath
from types import ModuleType

import pyarrow as pa

from verl_assets.errors import DataError, RecipeError
from verl_assets.sources.readers import columnar, delimited, json_text, workbook
from verl_assets.sources.readers.base import COMPRESSIONS, Chunk, Reading

_LFS_POINTER = b"version https://git-lfs"
_READERS: dict[str, ModuleType] = {
    suffix: module
    for module in (columnar, delimited, json_text, workbook)
    for suffix in module.SUFFIXES
}


def format_of(name: str, stated: str | None = None) -> tuple[str, str | None]:
    """A file's format suffix and compression. `stated` serves where the name gives no format."""
    path = PurePosixPath(name.lower())
    compression = COMPRESSIONS.get(path.suffix)
    suffix = PurePosixPath(path.stem).suffix if compression else path.suffix
    return f".{stated}" if stated and suffix not in _READERS else suffix, compression


def is_data_file(name: str) -> bool:
    return format_of(name)[0] in _READERS


def require_data_file(name: str, stated: str | None = None) -> None:
    if format_of(name, stated)[0] not in _READERS:
        raise RecipeError(
            f"Cannot tell how to read {name}. Set `source.format`, or save it as one of "
            f"{', '.join(sorted(_READERS))}, with .gz, .zst, .bz2 or .xz added if it is "
            "compressed."
        )


def finds_header(name: str) -> bool:
    """Whether the result may depend on `Reading.hints`."""
    reader = _READERS.get(format_of(name)[0])
    return reader is None or getattr(reader, "USES_HINTS", False)


def read_file(reading: Reading) -> Iterator[Chunk]:
    reader = _READERS[reading.suffix]
    try:
        _refuse_lfs_pointer(reading)
        with _seekable(reading, getattr(reader, "SEEKS", False)) as plain:
            yield from reader.read(plain)
    except UnicodeError as error:
        raise DataError(
            f"{reading.name} is not {reading.options.encoding} text ({error}). Save it as UTF-8, "
            "or set `source.encoding`, for example to cp1252 or utf-16."
        ) from error
    except (OSError, EOFError, lzma.LZMAError, pa.ArrowException) as error:
        raise DataError(
            f"Cannot read {reading.name}: {str(error).rstrip('.')}. The file may be truncated, or "
            "in another format than its name says."
        ) from error


def _refuse_lfs_pointer(reading: Reading) -> None:
    with reading.path.open("rb") as file:
        if file.read(len(_LFS_POINTER)) == _LFS_POINTER:
            raise DataError(
                f"{reading.name} is a Git LFS pointer, not the data. Run `git lfs pull` in its "
                "repository."
            )


@contextmanager
def _seekable(reading: Reading, needed: bool) -> Iterator[Reading]:
    if not (needed and reading.compression):
        yield reading
        return
    with tempfile.NamedTemporaryFile() as scratch, reading.open() as stream:
        shutil.copyfileobj(stream, scratch)
        scratch.flush()
        yield replace(reading, path=Path(scratch.name), compression=None)

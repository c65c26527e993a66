"""A folder on this machine."""

import errno
import os
import shutil
import stat
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from filelock import FileLock

from verl_assets.errors import DataError
from verl_assets.storage.store import CHUNK_BYTES, Item, Store

_RELEASED_BYTES = 32 << 20


class LocalStore(Store):
    def __init__(self, folder: str) -> None:
        self.url = folder
        self.root = Path(folder)

    @contextmanager
    def _at(self, path: str, *, create: bool = False) -> Iterator[Path]:
        try:
            if create:
                (self.root / path).parent.mkdir(parents=True, exist_ok=True)
            yield self.root / path
        except OSError as error:
            raise DataError(f"Cannot use {self.root / path}: {error.strerror}.") from error

    def stat(self, path: str) -> Item | None:
        with self._at(path) as file:
            try:
                found = file.stat()
            except FileNotFoundError:
                return None
        is_folder = stat.S_ISDIR(found.st_mode)
        return Item(file.name, is_folder, found.st_size, found.st_mtime, str(found.st_ctime_ns))

    def items(self, folder: str) -> list[Item]:
        with self._at(folder) as path:
            names = sorted(os.listdir(path)) if path.is_dir() else []
        return [item for name in names if (item := self.stat(os.path.join(folder, name)))]

    def read(self, path: str) -> Iterator[bytes]:
        with self._at(path) as file, file.open("rb") as stream:
            while chunk := stream.read(CHUNK_BYTES):
                yield chunk
                release_behind(stream)

    def write(self, path: str, chunks: Iterable[bytes]) -> None:
        with self._at(path, create=True) as file:
            with file.open("wb") as stream:
                for chunk in chunks:
                    stream.write(chunk)
                    release_behind(stream)
            _sync(file)

    def upload(self, file: Path, path: str) -> None:
        with self._at(path, create=True) as target:
            try:
                os.link(file, target)  # the build discards its own name for the file
            except OSError:
                shutil.copyfile(file, target)
            _sync(target)

    def replace(self, source: str, target: str) -> None:
        with self._at(target, create=True) as file:
            os.replace(self.root / source, file)

    def move_folder(self, source: str, target: str, last: str) -> None:
        self.replace(source, target)

    def delete(self, path: str) -> None:
        with self._at(path) as file:
            try:
                file.rmdir() if _is_real_folder(file) else file.unlink(missing_ok=True)
            except OSError as error:
                if error.errno != errno.ENOTEMPTY:
                    raise

    def clear(self, folder: str) -> None:
        with self._at(folder) as path:
            shutil.rmtree(path) if _is_real_folder(path) else path.unlink(missing_ok=True)

    @contextmanager
    def lock(self) -> Iterator[Callable[[], None]]:
        with self._at(".lock", create=True) as file:
            held = FileLock(file).acquire()
        with held:
            yield lambda: None

    def arrived(self, path: str, size: int, sha256: str) -> bool:
        # fsync has reported any failure, and reading back would only test the page cache.
        item = self.stat(path)
        return item is not None and item.size == size

    def local_copy(self, path: str, scratch: Path) -> Path:
        return self.root / path


def _is_real_folder(path: Path) -> bool:
    """A link is removed itself, and never followed."""
    return path.is_dir() and not path.is_symlink()


def release_behind(stream: BinaryIO) -> None:
    """For a large file that is passed through once, so that it does not fill the system's cache.

    Its last stretch starts going to disk, which shortens the `fsync`, and what is there already
    leaves memory. The pages of a disk that lags behind stay cached.
    """
    if (start := stream.tell() - _RELEASED_BYTES) > 0 and hasattr(os, "posix_fadvise"):
        os.posix_fadvise(stream.fileno(), start, _RELEASED_BYTES, os.POSIX_FADV_DONTNEED)


def _sync(file: Path) -> None:
    with file.open("rb") as stream:
        os.fsync(stream.fileno())


@contextmanager
def writing_atomically(file: Path) -> Iterator[BinaryIO]:
    file.parent.mkdir(parents=True, exist_ok=True)
    scratch = file.with_name(f".{uuid.uuid4().hex}")
    try:
        with scratch.open("wb") as stream:
            yield stream
        os.replace(scratch, file)
    finally:
        scratch.unlink(missing_ok=True)


def write_atomically(file: Path, content: Any) -> None:
    with writing_atomically(file) as stream:
        stream.write(content)

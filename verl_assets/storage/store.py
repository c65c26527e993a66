"""What publishing needs from a place that holds files. Paths are relative to its folder."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from verl_assets.errors import RecipeError, missing_extra
from verl_assets.settings import is_url

CHUNK_BYTES = 1 << 20


@dataclass(frozen=True)
class Item:
    name: str
    is_folder: bool
    size: int = 0
    modified: float = 0.0
    tag: str = ""
    """Changes with the content, where the store has such a mark."""


class Store(ABC):
    """Every method raises DataError for a failure. None reads an outage as "not there"."""

    url: str

    @abstractmethod
    def stat(self, path: str) -> Item | None: ...

    @abstractmethod
    def items(self, folder: str) -> list[Item]:
        """The folder's own entries; none if it does not exist."""

    @abstractmethod
    def read(self, path: str) -> Iterator[bytes]: ...

    @abstractmethod
    def write(self, path: str, chunks: Iterable[bytes]) -> None: ...

    @abstractmethod
    def replace(self, source: str, target: str) -> None:
        """Move a file over another, atomically."""

    @abstractmethod
    def move_folder(self, source: str, target: str, last: str) -> None:
        """Move a folder of files, so that `last` is never there before the others."""

    @abstractmethod
    def delete(self, path: str) -> None:
        """Remove a file or an empty folder. Anything else is left alone."""

    @abstractmethod
    def lock(self) -> AbstractContextManager[Callable[[], None]]:
        """Keep other builds out. Gives a function that raises if the lock has been lost."""

    def upload(self, file: Path, path: str) -> None:
        with file.open("rb") as stream:
            self.write(path, iter(lambda: stream.read(CHUNK_BYTES), b""))

    def copy(self, source: str, target: str) -> None:
        """Never a link: a script that overwrites train.parquet would change the version."""
        self.write(target, self.read(source))

    def clear(self, folder: str) -> None:
        for item in self.items(folder):
            (self.clear if item.is_folder else self.delete)(f"{folder}/{item.name}")
        self.delete(folder)

    def delete_within(self, folder: str, name: str) -> None:
        """Remove a file, and the folders between it and `folder` that this leaves empty."""
        while name:
            self.delete(f"{folder}/{name}".lstrip("/"))
            name = name.rpartition("/")[0]

    def sha256(self, path: str) -> str:
        hasher = hashlib.sha256()
        for chunk in self.read(path):
            hasher.update(chunk)
        return hasher.hexdigest()

    def arrived(self, path: str, size: int, sha256: str) -> bool:
        """Whether a file that was just written is what was sent."""
        return self.sha256(path) == sha256

    def local_copy(self, path: str, scratch: Path) -> Path:
        """The file on this machine: at `scratch`, unless it is here already."""
        with scratch.open("wb") as stream:
            stream.writelines(self.read(path))
        return scratch


def open_store(location: str) -> Store:
    scheme = location.partition("://")[0].lower() if is_url(location) else ""
    if scheme and "@" in split_url(location)[0]:
        raise RecipeError(
            f"Take the login out of the URL {location}, and give it in the environment."
        )
    try:
        if scheme == "hdfs":
            from verl_assets.storage.hdfs import HdfsStore

            return HdfsStore(location)
        if scheme == "s3":
            from verl_assets.storage.s3 import S3Store

            return S3Store(location)
    except ModuleNotFoundError as error:
        raise missing_extra(scheme, f"{scheme}://") from error
    if scheme:
        raise RecipeError(f"Cannot use {location}: give a folder, an hdfs:// or an s3:// URL.")
    from verl_assets.storage.local import LocalStore

    return LocalStore(location)


def split_url(url: str) -> tuple[str, str]:
    """The host and the path. Unlike urllib, this keeps `#`, `?` and `;` in a name."""
    host, _, path = url.partition("://")[2].partition("/")
    return host, path.strip("/")

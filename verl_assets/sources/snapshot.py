"""A source, pinned: local files for each split, and what they hashed to."""

import threading
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from verl_assets.digests import file_sha256, file_state
from verl_assets.errors import DataError
from verl_assets.manifest.model import Manifest
from verl_assets.manifest.routes import PinnedRoute

# A build waits for a hash that another thread has begun, and does not compute it again.
_HASHING = threading.Lock()


_MOST_REMEMBERED = 100_000
_hashes: dict[str, str] = {}
"""By the file's state, which names it too."""


def _remember(state: str, sha256: str) -> str:
    if len(_hashes) >= _MOST_REMEMBERED:
        _hashes.clear()
    return _hashes.setdefault(state, sha256)


class SourceFile(msgspec.Struct, frozen=True):
    name: str
    """As the user knows it. Its suffix gives the format."""
    path: str
    sha256: str
    state: str
    url: str = ""
    """Where a local copy came from, if that was HDFS or S3."""

    @classmethod
    def at(cls, name: str, path: Path) -> "SourceFile":
        state = file_state([path])
        try:
            with _HASHING:
                sha256 = (path.exists() and _hashes.get(state)) or file_sha256(path)
                return cls(name, str(path), _remember(state, sha256), state)
        except OSError as error:
            raise DataError(f"Cannot read {path}: {error.strerror}.") from error

    def is_unchanged(self) -> bool:
        return file_state([Path(self.path)]) == self.state

    def require_unchanged(self) -> None:
        if not self.is_unchanged():
            raise DataError(f"{self.name} has changed since the build began. Build again.")


def hashed(path: Path) -> SourceFile | None:
    """None if it cannot be read here."""
    with suppress(DataError):
        return SourceFile.at(path.name, path)
    return None


def remember(files: Iterable[SourceFile | None]) -> None:
    """So that they are not hashed again in this process."""
    for file in filter(None, files):
        _remember(file.state, file.sha256)


class MixedPart(msgspec.Struct):
    manifest: Manifest
    """For a file from elsewhere, one that holds what is known of it."""
    keys: list[str] = []
    """The recipe keys whose columns it has, such as `images` and `tools`."""
    recipes: list[dict[str, Any]] = []
    """Those that made its prompts."""
    rewards: dict[str, PinnedRoute] = {}
    """How the rows of each `data_source` are scored."""


class Snapshot(msgspec.Struct):
    splits: dict[str, list[SourceFile]]
    origin: dict[str, Any]
    """Where it came from, for the manifest."""
    notes: list[str] = []
    image_root: str | None = None
    parts: dict[str, MixedPart] = {}
    """Those of a mix."""

    @property
    def lacks_test(self) -> bool:
        """Whether `test_size` applies."""
        return "train" in self.splits and "test" not in self.splits

    @property
    def pin(self) -> dict[str, Any]:
        files = {s: {f.name: f.sha256 for f in files} for s, files in self.splits.items()}
        return {**self.origin, "files": files}

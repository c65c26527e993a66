"""A folder on HDFS, through hdfs-native, with a deadline on every call."""

import functools
import posixpath
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, wait
from contextlib import AbstractContextManager
from typing import Any, TypeVar

import hdfs_native

from verl_assets.errors import DataError
from verl_assets.storage.lease import lease
from verl_assets.storage.store import Item, Store, split_url

T = TypeVar("T")

DEADLINE_SECONDS = 15
_PACKET = 64 << 10
_MAX_WINDOW = 4 << 20
# By default a dead NameNode is retried for three minutes.
_CONFIG = {"dfs.client.failover.max.attempts": "3"}
_CAUSES = {
    "SafeMode": "the NameNode is in safe mode. Build again once it has left it",
    "QuotaExceeded": "the folder's quota is used up. Free some space, or run `verl-assets prune`",
    "AccessControl": "permission was refused. Check the folder's owner and HADOOP_USER_NAME",
    "could only be": "no DataNode can take the file: they are full or down",
    "refused": "the connection was refused. Check that HDFS is running at that address",
}


class HdfsStore(Store):
    def __init__(self, url: str) -> None:
        self.url = url.rstrip("/")
        host, folder = split_url(url)
        self._folder = f"/{folder}"
        self._silence: DataError | None = None
        address = f"hdfs://{host}" if host else None
        self._client = self._call(hdfs_native.Client, address, _CONFIG)

    def _path(self, path: str) -> str:
        return posixpath.normpath(posixpath.join(self._folder, path))

    def _call(self, function: Callable[..., T], *args: Any, absent: Any = DataError) -> T:
        """A frozen NameNode blocks a call for ever, Ctrl-C included, so a thread makes it."""
        if self._silence:
            raise self._silence
        result: Future[T] = Future()

        def run() -> None:
            try:
                result.set_result(function(*args))
            except BaseException as error:
                result.set_exception(error)

        threading.Thread(target=run, daemon=True).start()
        if not wait([result], DEADLINE_SECONDS).done:
            self._silence = DataError(
                f"HDFS at {self.url} did not answer for {DEADLINE_SECONDS} s. "
                "Check that the NameNode and the DataNodes are running."
            )
            raise self._silence
        failure = result.exception()
        if failure is None:
            return result.result()
        if isinstance(failure, FileNotFoundError) and absent is not DataError:
            return absent
        said = f"{type(failure).__name__}: {failure}"
        cause = next((text for sign, text in _CAUSES.items() if sign in said), "it failed")
        raise DataError(f"HDFS at {self.url}: {cause}. ({said.splitlines()[0][:300]})") from failure

    def stat(self, path: str) -> Item | None:
        status = self._call(self._client.get_file_info, self._path(path), absent=None)
        return _item(status) if status else None

    def items(self, folder: str) -> list[Item]:
        found = self._call(lambda: list(self._client.list_status(self._path(folder))), absent=[])
        return sorted(map(_item, found), key=lambda item: item.name)

    def read(self, path: str) -> Iterator[bytes]:
        reader = self._call(self._client.read, self._path(path))
        if size := len(reader):
            packets = self._call(reader.read_range_stream, 0, size)
            while (packet := self._call(functools.partial(next, packets, None))) is not None:
                yield bytes(packet)

    def write(self, path: str, chunks: Iterable[bytes]) -> None:
        options = hdfs_native.WriteOptions(overwrite=True, create_parent=True)
        # The raw writer: the wrapper closes itself when collected, which has no deadline.
        writer = self._call(self._client.inner.create, self._path(path), options)
        # The client buffers megabytes. Flushing about once a second keeps each wait short,
        # so a slow transfer that is still moving never meets the deadline.
        window, unsent, since = _PACKET, 0, time.monotonic()
        for chunk in chunks:
            for start in range(0, len(chunk), _PACKET):
                self._call(writer.write, piece := chunk[start : start + _PACKET])
                if (unsent := unsent + len(piece)) >= window:
                    self._call(writer.hsync)
                    quick = time.monotonic() - since < 0.5
                    window = min(window * 2, _MAX_WINDOW) if quick else max(window // 2, _PACKET)
                    unsent, since = 0, time.monotonic()
        self._call(writer.close)

    def replace(self, source: str, target: str) -> None:
        self._call(self._client.rename, self._path(source), self._path(target), True)

    def move_folder(self, source: str, target: str, last: str) -> None:
        self._call(self._client.mkdirs, posixpath.dirname(self._path(target)), 0o755, True)
        self.replace(source, target)

    def delete(self, path: str) -> None:
        item = self.stat(path)
        if item and not (item.is_folder and self.items(path)):
            self._call(self._client.delete, self._path(path), False, absent=None)

    def lock(self) -> AbstractContextManager[Callable[[], None]]:
        return lease(self)


def _item(status: Any) -> Item:
    name = posixpath.basename(status.path)
    return Item(name, status.isdir, status.length, status.modification_time / 1000)

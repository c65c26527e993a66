"""A folder on HDFS, through hdfs-native, with a deadline on every call."""

import functools
import posixpath
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, as_completed, wait
from contextlib import AbstractContextManager
from typing import Any, TypeVar

import hdfs_native

from verl_assets.errors import DataError, OutageError
from verl_assets.storage import hadoop
from verl_assets.storage.lease import lease
from verl_assets.storage.store import Item, Store, split_url

T = TypeVar("T")

DEADLINE_SECONDS = 15
_PACKET = 64 << 10
_MAX_WINDOW = 4 << 20
# By default a dead NameNode is retried for three minutes.
_CONFIG = {"dfs.client.failover.max.attempts": "3"}
_PASSING = ("SafeMode", "could only be", "refused", "Standby", "IO error")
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
        settings = hadoop.site_settings()
        self._umask = hadoop.umask(settings)
        address = f"hdfs://{host}" if host else None
        orders = hadoop.namenode_orders(settings, host)
        clients = [self._call(hdfs_native.Client, address, _CONFIG | order) for order in orders]
        self._client = self._first_to_answer(clients) if clients[1:] else clients[0]

    def _first_to_answer(self, clients: list[hdfs_native.Client]) -> hdfs_native.Client:
        """A client fails over from a NameNode that refuses, but waits for a silent one for ever."""
        asked = {_in_thread(client.get_file_info, "/"): client for client in clients}
        try:
            answers = as_completed(asked, DEADLINE_SECONDS)
            return next((asked[answer] for answer in answers if not answer.exception()), clients[0])
        except TimeoutError:
            raise self._silent() from None

    def _silent(self) -> DataError:
        self._silence = OutageError(
            f"HDFS at {self.url} did not answer for {DEADLINE_SECONDS} s. "
            "Check that the NameNode and the DataNodes are running."
        )
        return self._silence

    def _path(self, path: str) -> str:
        return posixpath.normpath(posixpath.join(self._folder, path))

    def _call(self, function: Callable[..., T], *args: Any, absent: Any = DataError) -> T:
        if self._silence:
            raise self._silence
        result = _in_thread(function, *args)
        if not wait([result], DEADLINE_SECONDS).done:
            raise self._silent()
        failure = result.exception()
        if failure is None:
            return result.result()
        if isinstance(failure, FileNotFoundError) and absent is not DataError:
            return absent
        said = f"{type(failure).__name__}: {failure}"
        cause = next((text for sign, text in _CAUSES.items() if sign in said), "it failed")
        kind = OutageError if any(sign in said for sign in _PASSING) else DataError
        raise kind(f"HDFS at {self.url}: {cause}. ({said.splitlines()[0][:300]})") from failure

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
        self._make_parent(path)
        options = hdfs_native.WriteOptions(permission=0o666 & ~self._umask, overwrite=True)
        # The raw writer: the wrapper closes itself when collected, which has no deadline.
        writer = self._call(self._client.inner.create, self._path(path), options)
        # The client buffers megabytes. Flushing about once a second keeps each wait short,
        # so a slow transfer that is still moving never meets the deadline.
        window, unsent, since = _PACKET, 0, time.monotonic()
        for chunk in chunks:
            for start in range(0, len(chunk), _PACKET):
                self._call(writer.write, piece := chunk[start : start + _PACKET])
                if (unsent := unsent + len(piece)) >= window:
                    self._call(_flush, writer)
                    quick = time.monotonic() - since < 0.5
                    window = min(window * 2, _MAX_WINDOW) if quick else max(window // 2, _PACKET)
                    unsent, since = 0, time.monotonic()
        self._call(writer.close)

    def replace(self, source: str, target: str) -> None:
        self._make_parent(target)
        self._call(self._client.rename, self._path(source), self._path(target), True)

    def move_folder(self, source: str, target: str, last: str) -> None:
        self.replace(source, target)

    def _make_parent(self, path: str) -> None:
        parent = posixpath.dirname(self._path(path))
        self._call(self._client.mkdirs, parent, 0o777 & ~self._umask, True)

    def delete(self, path: str) -> None:
        item = self.stat(path)
        if item and not (item.is_folder and self.items(path)):
            self._call(self._client.delete, self._path(path), False, absent=None)

    def lock(self) -> AbstractContextManager[Callable[[], None]]:
        return lease(self)


def _in_thread(function: Callable[..., T], *args: Any) -> Future[T]:
    """A frozen NameNode blocks a call for ever, Ctrl-C included."""
    result: Future[T] = Future()

    def run() -> None:
        try:
            result.set_result(function(*args))
        except BaseException as error:
            result.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return result


def _flush(writer: Any) -> None:
    """The client cannot flush an erasure-coded file, which it sends stripe by stripe anyway."""
    try:
        writer.hsync()
    except Exception as error:
        if "not supported for erasure-coded" not in str(error):
            raise


def _item(status: Any) -> Item:
    name = posixpath.basename(status.path)
    return Item(name, status.isdir, status.length, status.modification_time / 1000)

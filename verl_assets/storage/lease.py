"""A lock made of files, for stores that have none and cannot tell when its holder dies.

A build writes a claim, and holds the lock if no other claim is alive. It renews the claim while it
works. A claim is dead once it is stale by the store's own clock, or its process is gone.
"""

import os
import random
import re
import socket
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from verl_assets.digests import digest
from verl_assets.engine import progress
from verl_assets.errors import DataError, OutageError
from verl_assets.storage.store import Store, open_store

FOLDER = ".locks"
RENEW_SECONDS = 10
STALE_SECONDS = 90


@contextmanager
def lease(store: Store) -> Iterator[Callable[[], None]]:
    claim = _Claim(store)
    try:
        while holders := claim.contend(store):
            progress.report(f"Waiting for {store.url}, which is locked by {', '.join(holders)}")
            time.sleep(random.uniform(0.2, 2))
        threading.Thread(target=claim.keep_renewing, daemon=True).start()
        yield claim.confirm
    finally:
        claim.released.set()
        with suppress(DataError):
            store.delete(claim.path)


class _Claim:
    def __init__(self, store: Store) -> None:
        self.store = store
        # All is in the name, since an empty file can be written even when the quota is used up.
        host = re.sub(r"[^\w.-]", "_", socket.gethostname())
        self.name = f"{_machine()}-{os.getpid()}-{uuid.uuid4().hex}-{host}"
        self.path = f"{FOLDER}/{self.name}"
        self.released = threading.Event()
        self.renewed = 0.0

    def contend(self, store: Store) -> list[str]:
        """Take the lock, or withdraw and say who holds it."""
        started = time.time()
        store.write(self.path, [])
        claims = {item.name: item.modified for item in store.items(FOLDER)}
        if (now := claims.pop(self.name, None)) is None:
            return ["another build"]
        alive = [c for c, at in claims.items() if now - at <= STALE_SECONDS and not _has_exited(c)]
        for other in [*(c for c in claims if c not in alive), *([self.name] if alive else [])]:
            store.delete(f"{FOLDER}/{other}")
        if not alive:
            self.renewed = started
        return list(map(_holder, alive))

    def confirm(self) -> None:
        if not self._is_held(self.store):
            raise OutageError(f"Another build took over {self.store.url}. Run this one again.")

    def _is_held(self, store: Store) -> bool:
        """A claim that is close to stale may be taken at any moment, so it must win again."""
        if store.stat(self.path) is None:
            return False
        return time.time() - self.renewed < STALE_SECONDS / 2 or not self.contend(store)

    def keep_renewing(self) -> None:
        while not self.released.wait(RENEW_SECONDS):
            with suppress(DataError):
                # A store remembers an outage, which must not fail the build or later renewals.
                store, started = open_store(self.store.url), time.time()
                if not self._is_held(store):
                    return
                store.write(self.path, [])
                self.renewed = started
                if self.released.is_set():
                    store.delete(self.path)


def _holder(claim: str) -> str:
    _, pid, _, host, *_ = *claim.split("-", 3), "", "", ""
    return f"process {pid} on {host or 'another machine'}"


def _machine() -> str:
    """Process ids mean the same only on one host and in one container."""
    namespace = "/proc/self/ns/pid"
    return digest(socket.gethostname(), os.path.exists(namespace) and os.stat(namespace).st_ino)


def _has_exited(claim: str) -> bool:
    machine, _, rest = claim.partition("-")
    if machine != _machine():
        return False
    try:
        os.kill(int(rest.partition("-")[0]), 0)
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False

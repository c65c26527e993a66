"""A lock made of files, for stores that have none and cannot tell when its holder dies.

A build writes a claim, and holds the lock if no other claim is alive. It renews the claim while it
works. A claim is dead once it is stale by the store's own clock, or its process is gone.
"""

import os
import random
import socket
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from verl_assets.digests import digest
from verl_assets.errors import DataError
from verl_assets.storage.store import Store

FOLDER = ".locks"
RENEW_SECONDS = 10
STALE_SECONDS = 90


@contextmanager
def lease(store: Store) -> Iterator[Callable[[], None]]:
    name = f"{_machine()}-{os.getpid()}-{uuid.uuid4().hex}"
    claim = f"{FOLDER}/{name}"
    done = threading.Event()

    def confirm() -> None:
        if store.stat(claim) is None:
            raise DataError(f"Another build took over {store.url}. Run this one again.")

    def renew() -> None:
        with suppress(DataError):
            while not done.wait(RENEW_SECONDS):
                confirm()
                store.write(claim, [])

    try:
        while not _claim(store, name):
            time.sleep(random.uniform(0.2, 2))
        threading.Thread(target=renew, daemon=True).start()
        yield confirm
    finally:
        done.set()
        with suppress(DataError):
            store.delete(claim)


def _claim(store: Store, name: str) -> bool:
    store.write(f"{FOLDER}/{name}", [])
    claims = {item.name: item.modified for item in store.items(FOLDER)}
    now = claims.pop(name, None)
    dead = [
        other
        for other, modified in claims.items()
        if now is not None and (now - modified > STALE_SECONDS or _has_exited(other))
    ]
    won = now is not None and len(dead) == len(claims)
    for other in dead if won else [*dead, name]:
        store.delete(f"{FOLDER}/{other}")
    return won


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

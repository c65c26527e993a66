"""Fresh processes for users' Python code.

There it is not bound by this process's interpreter lock, imports its modules as they are now, and
can be stopped when it hangs.
"""

import os
import signal
import threading
import time
from collections.abc import Callable, Generator, Iterable
from typing import TypeVar

# Unlike the standard pool, it does not run the caller's script or notebook again in each worker.
import loky

from verl_assets.engine.local import in_order
from verl_assets.errors import DataError

T = TypeVar("T")
R = TypeVar("R")


def map_in_processes(function: Callable[[T], R], items: Iterable[T], count: int) -> Generator[R]:
    pool = loky.ProcessPoolExecutor(count, initializer=_start_worker, initargs=(os.getpid(),))
    try:
        yield from in_order(lambda x: pool.submit(function, x), lambda f: f.result(), items, count)
    except loky.BrokenProcessPool as error:
        raise DataError(
            "The recipe's `transform` ended its process, or ran out of memory. "
            "Nothing was published."
        ) from error
    finally:
        pool.shutdown(kill_workers=True)


def _start_worker(parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the build, which ends its workers
    threading.Thread(target=_end_with, args=(parent,), daemon=True).start()


def _end_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)

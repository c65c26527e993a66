"""The same parts as Ray tasks. Ray schedules them, and runs again those that a lost node held."""

import logging
import os
import secrets
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from verl_assets.digests import code_digest
from verl_assets.engine.local import in_order
from verl_assets.errors import DataError, UserError

T = TypeVar("T")
R = TypeVar("R")

LOOPBACK_ONLY = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
"""Ray reads the first on import. On any system, it makes the node's address 127.0.0.1."""

if os.environ.get("RAY_ADDRESS", "local") in ("", "local"):
    os.environ.update(LOOPBACK_ONLY)

import ray  # noqa: E402


def private_home() -> str:
    """A HOME for a Ray head.

    Even with usage statistics off, a head asks the cloud metadata addresses which provider it runs
    on, unless its home folder has this file. It may look at any time, so the folder stays.
    """
    home = Path(tempfile.mkdtemp(prefix="verl-assets-ray-"))
    (home / "ray_bootstrap_config.yaml").write_text("{}\n")
    return str(home)


def _connect() -> None:
    quiet = {"logging_level": logging.ERROR, "log_to_driver": False}
    if (address := os.environ.get("RAY_ADDRESS", "local")) not in ("", "local"):
        try:
            ray.init(address=address, **quiet)
        except (ConnectionError, ValueError) as error:
            raise DataError(f"Cannot reach Ray at RAY_ADDRESS={address}: {error}") from error
        return
    # Ray would save its token in the private home, where the workers do not look.
    os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))
    home = {"HOME": str(Path.home())}
    os.environ["HOME"] = private_home()
    try:
        ray.init("local", include_dashboard=False, runtime_env={"env_vars": home}, **quiet)
    finally:
        os.environ.update(home)


def _run(code: str, function: Callable[[T], R], item: T) -> R | UserError:
    if code != code_digest():
        return DataError("A Ray worker has another release of verl-assets or pyarrow.")
    try:
        return function(item)
    except UserError as error:
        return error
    except OSError as error:
        return DataError(f"On a Ray worker: {error}. Is VERL_ASSETS_WORK on shared storage?")


class RayTasks:
    def __init__(self) -> None:
        self._task = ray.remote(num_cpus=1, max_retries=3, scheduling_strategy="SPREAD")(_run)
        self.pending: set[Any] = set()

    def map(self, function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        return self._map(self._task, function, items)

    def map_in_subprocesses(self, function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        # Ray starts new workers for an environment that it has not seen.
        fresh = {"env_vars": {"VERL_ASSETS_WORKER_GROUP": secrets.token_hex(8)}}
        return self._map(self._task.options(runtime_env=fresh), function, items)

    def _map(self, task: Any, function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        shared, code = ray.put(function), code_digest()

        def submit(item: T) -> Any:
            self.pending.add(reference := task.remote(code, shared, item))
            return reference

        return in_order(submit, self._result, items, 2 * max(_cores(), 1))

    def _result(self, reference: Any) -> Any:
        try:
            while not ray.wait([reference], timeout=10, fetch_local=False)[0]:
                if not _cores():
                    raise DataError("The Ray cluster has no CPU left. Nothing was published.")
            result = ray.get(reference)
        except ray.exceptions.RayError as error:
            last = str(error).strip().splitlines()[-1]
            raise DataError(f"A Ray task failed: {last} Nothing was published.") from error
        self.pending.discard(reference)
        if isinstance(result, UserError):
            raise result
        return result


def _cores() -> int:
    return int(ray.cluster_resources().get("CPU", 0))


@contextmanager
def ray_tasks() -> Iterator[RayTasks]:
    """The connection lasts for the process, so that the stages share one start-up."""
    if not ray.is_initialized():
        _connect()
    engine = RayTasks()
    try:
        yield engine
    finally:
        for reference in engine.pending:
            ray.cancel(reference)

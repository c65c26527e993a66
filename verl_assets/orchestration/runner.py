"""Materializing one recipe's assets in this process, for the command line."""

import os
from contextlib import AbstractContextManager

import dagster as dg

from verl_assets.digests import code_digest
from verl_assets.errors import RecipeError
from verl_assets.orchestration.assets import recipe_assets
from verl_assets.orchestration.failures import BuildFailure
from verl_assets.orchestration.io_managers import io_managers
from verl_assets.orchestration.resources import OPTIONS, BuildOptions
from verl_assets.pipeline.build import Build

_QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


def materialize(build: Build) -> None:
    with _instance() as instance:
        try:
            dg.materialize(
                recipe_assets(build, code_digest()),
                resources={OPTIONS: BuildOptions(), **io_managers(build.settings)},
                run_config=_QUIET,
                instance=instance,
            )
        except BuildFailure as failure:
            raise failure.error from None
        except dg.DagsterExecutionInterruptedError:
            raise KeyboardInterrupt from None


def _instance() -> AbstractContextManager[dg.DagsterInstance]:
    """With DAGSTER_HOME set, the run is kept and shows in the UI."""
    home = os.environ.get("DAGSTER_HOME")
    if not home:
        return dg.DagsterInstance.ephemeral()
    if not (os.path.isabs(home) and os.path.isdir(home)):
        raise RecipeError(f"DAGSTER_HOME is {home}. It must be the absolute path of a folder.")
    return dg.DagsterInstance.get()

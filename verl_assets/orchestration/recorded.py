"""A command-line build as a Dagster run, so that it shows in the UI's history."""

import os

import dagster as dg

from verl_assets.errors import RecipeError
from verl_assets.execution.runner import Built
from verl_assets.manifest.published import PublishedVersion
from verl_assets.orchestration.failures import BuildFailure
from verl_assets.orchestration.naming import Naming
from verl_assets.orchestration.steps import run_in_dagster
from verl_assets.stages import stage_pointers
from verl_assets.stages.build import Build


def materialize(build: Build) -> Built:
    home = os.environ["DAGSTER_HOME"]
    if not (os.path.isabs(home) and os.path.isdir(home)):
        raise RecipeError(f"DAGSTER_HOME is {home}. It must be the absolute path of a folder.")
    with dg.DagsterInstance.get() as instance:
        try:
            run_id = run_in_dagster(build, Naming(), instance)
        except BuildFailure as failure:
            raise failure.error from None
        except dg.DagsterExecutionInterruptedError:
            raise KeyboardInterrupt from None
    published = stage_pointers.load_published(build.work, run_id)
    assert published
    return Built(build, list(map(PublishedVersion, published.manifests)), published.is_unchanged)

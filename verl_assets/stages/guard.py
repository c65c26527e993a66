"""Refusing an input that failed its check, or that is out of date.

A blocking check in Dagster gates only its own run, so a later run must look for itself.
"""

from dataclasses import replace

from verl_assets.errors import DataError
from verl_assets.schema.verdicts import first_failure
from verl_assets.stages import chain
from verl_assets.stages.build import Build
from verl_assets.stages.dataset import Dataset
from verl_assets.stages.freshness import pinned


def again(name: str) -> str:
    return (
        f"Materialize all of {name}'s assets in a new run, from `raw` on. Re-executing from the "
        "failure would use the same rows again."
    )


def after_mending(name: str) -> str:
    return f"After mending that: {again(name)}"


def vouched(upstream: Dataset, build: Build, is_of_this_run: bool) -> tuple[Dataset, Build]:
    """The rows to go on with, whose cache mends itself, and the build with their source pinned."""
    source = build.recipe.source
    keeps_pin = is_of_this_run or (source and source.asset)
    build = replace(build, pin=upstream.pin) if keeps_pin else pinned(build)
    for stored, (stage, rows) in zip(upstream.chain, chain.walk(build), strict=False):
        if (stored.stage, stored.key) != (rows.stage, rows.key):
            raise DataError(
                f"{build.name}/{upstream.stage} belongs to an older recipe or source: its "
                f"{stored.stage} stage is {stored.key}, and would now be {rows.key}. "
                + again(build.name)
            )
        rows = stored if is_of_this_run else rows
        if failure := first_failure(stage.verdicts(rows, build)):
            raise DataError(
                f"{build.name}/{stage.name} failed its check. {failure.explain()}\n"
                + after_mending(build.name)
            )
    return rows, build

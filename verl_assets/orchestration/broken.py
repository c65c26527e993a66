"""The assets of a recipe that does not load: they show its error, and fail with it."""

from dataclasses import replace
from typing import Any

import dagster as dg

from verl_assets.digests import digest
from verl_assets.errors import UserError
from verl_assets.execution import plan
from verl_assets.orchestration.assets import asset, checks_of
from verl_assets.orchestration.failures import BuildFailure
from verl_assets.orchestration.io_managers import STAGE_IO
from verl_assets.orchestration.markdown import literal
from verl_assets.orchestration.naming import Naming
from verl_assets.recipe.loading import BUILT_IN
from verl_assets.recipe.replies import ModelReplies
from verl_assets.settings import Settings
from verl_assets.stages.build import Build


def broken_assets(
    name: str, error: UserError, naming: Naming, *, is_graded: bool
) -> list[dg.AssetsDefinition]:
    """They have a usual recipe's keys and checks.

    So a selection in CI fails too, and a run that was planned before the recipe broke finds all
    that it has selected.
    """
    usual = Build.load(BUILT_IN / "demo.yaml", Settings())
    replies = ModelReplies(path="replies") if is_graded else None
    usual = replace(usual, recipe=usual.recipe.model_copy(update={"replies": replies}))

    def fail(_: dg.AssetExecutionContext) -> Any:
        raise BuildFailure(error)

    assets: list[dg.AssetsDefinition] = []
    for stage in plan.all_stages(usual.recipe):
        spec = dg.AssetSpec(
            naming.key(name, stage.name),
            group_name=naming.group(name),
            description=f"This recipe cannot be loaded.\n\n{literal(str(error))}",
            code_version=digest(str(error)),
            deps=[before.key for before in assets[-1:]],
            kinds={"broken"},
            metadata={"error": str(error)},
        ).with_io_manager_key(STAGE_IO)
        assets.append(
            asset(naming.unique(name), spec, checks_of(stage, usual), fail, can_subset=True)
        )
    return assets

"""A recipe's stages up to its export, and the work that shares their pass over the rows."""

from verl_assets.curation.duplicates import screening_steps
from verl_assets.export.exported import Exported
from verl_assets.export.row_groups import foreseen_steps
from verl_assets.recipe.model import Recipe
from verl_assets.schema.schemas import Schema
from verl_assets.stages import chain
from verl_assets.stages.base import Stage
from verl_assets.stages.raw import Raw

STEPS_AFTER: chain.StepsAfter = {"templated": screening_steps, "rewarded": foreseen_steps}


def all_stages(recipe: Recipe) -> list[type[Stage]]:
    return [*chain.stored_stages(recipe), Exported]


def schema_of(stage: type[Stage], recipe: Recipe) -> Schema:
    """Return a stage's schema. For `raw`, it has the fields that the later stages read."""
    if issubclass(stage, Raw):
        return stage.schema(recipe, chain.source_fields(recipe))
    return stage.schema(recipe)

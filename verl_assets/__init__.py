"""Dagster assets that turn raw datasets into checked parquet files for the verl RL trainer."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from verl_assets.api import Checked, build, check, label, preview, read, show
    from verl_assets.errors import DataError, RecipeError, UserError
    from verl_assets.manifest.model import Manifest
    from verl_assets.orchestration.component import RecipesComponent
    from verl_assets.orchestration.definitions import build_definitions
    from verl_assets.stages.dataset import Dataset
    from verl_assets.trainer.export import Export

__all__ = [
    "Checked",
    "DataError",
    "Dataset",
    "Export",
    "Manifest",
    "RecipeError",
    "RecipesComponent",
    "UserError",
    "build",
    "build_definitions",
    "check",
    "label",
    "preview",
    "read",
    "show",
]
# Each is imported on first use, so that the command starts quickly.
_MODULES = (
    "errors",
    "manifest.model",
    "api",
    "stages.dataset",
    "orchestration.definitions",
    "orchestration.component",
)


def __getattr__(name: str) -> Any:
    for module in _MODULES if name in __all__ else ():
        if found := getattr(importlib.import_module(f"{__name__}.{module}"), name, None):
            return found
    raise AttributeError(f"module 'verl_assets' has no attribute '{name}'")


def __dir__() -> list[str]:
    return __all__

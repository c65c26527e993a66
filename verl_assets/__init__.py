"""Dagster assets that turn raw datasets into checked parquet files for the verl RL trainer."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from verl_assets.orchestration.definitions import build_definitions

__all__ = ["build_definitions"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(name)
    from verl_assets.orchestration.definitions import build_definitions

    return build_definitions

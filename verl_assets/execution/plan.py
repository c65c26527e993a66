"""Which stages a recipe has, up to its export."""

from verl_assets.stages.chain import all_stages

__all__ = ["all_stages"]

"""The settings that a run can override in the launchpad."""

from dataclasses import replace
from typing import Any

import dagster as dg
from pydantic import Field

from verl_assets.errors import RecipeError, nearest
from verl_assets.pipeline.build import ENGINES, Build
from verl_assets.settings import absolute

OPTIONS = "verl_assets"


class BuildOptions(dg.ConfigurableResource[Any]):
    source: str = Field(
        default="", description="A file, folder or URL in place of the recipe's source."
    )
    limit: int = Field(
        default=0, ge=0, description="Keep only this many rows of each split; 0 for all."
    )
    out: str = Field(default="", description="The export root, in place of VERL_ASSETS_OUT.")
    engine: str = Field(default="", description="`local` (the default) or `ray`.")
    force: bool = Field(default=False, description="Replace files that verl-assets did not write.")

    def applied_to(self, build: Build) -> Build:
        if self.engine and self.engine not in ENGINES:
            raise RecipeError(
                f"There is no engine '{self.engine}'. {nearest(self.engine, ENGINES)}"
            )
        if build.recipe.source:
            build = build.overridden(source=self.source, limit=self.limit)
        if self.out:
            build = replace(build, settings=replace(build.settings, out=absolute(self.out)))
        return replace(build, engine=self.engine or build.engine, force=self.force or build.force)

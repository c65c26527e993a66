"""The settings that a run can override in the launchpad."""

from dataclasses import replace
from typing import Any

import dagster as dg
from pydantic import Field

from verl_assets.stages import last_source
from verl_assets.stages.build import Build

OPTIONS = "verl_assets"


class BuildOptions(dg.ConfigurableResource[Any]):
    source: str = Field(
        default="", description="A file, folder or URL in place of the recipe's source."
    )
    limit: int = Field(
        default=0, ge=0, description="Keep only this many rows of each split; 0 for all."
    )
    out: str = Field(default="", description="The export root, in place of VERL_ASSETS_OUT.")
    model: str = Field(default="", description="In place of VERL_ASSETS_MODEL.")
    engine: str = Field(default="", description="`local` (the default) or `ray`.")
    force: bool = Field(default=False, description="Replace files that verl-assets did not write.")
    recompute: bool = Field(default=False, description="Compute every stage, ignoring the cache.")
    as_last_built: list[str] = Field(
        default=[], description="Recipes that keep the source and limit of their last build."
    )

    def applied_to(self, build: Build, *, parts_are_in_run: bool = False) -> Build:
        """A mix has no source of its own, so `source` and `limit` can only reach its parts."""
        settings = build.settings.at(out=self.out)
        build = replace(
            build.with_engine(self.engine or build.engine),
            settings=replace(settings, model=self.model or settings.model),
            force=self.force or build.force,
            recompute=self.recompute or build.recompute,
        )
        if build.name in self.as_last_built:
            build = last_source.as_last_built(build) or build
        if build.recipe.mix and parts_are_in_run:
            return build
        return build.overridden(source=self.source, limit=self.limit)

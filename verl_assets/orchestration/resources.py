"""The settings that a run can override in the launchpad."""

from dataclasses import replace
from typing import Any

import dagster as dg
from pydantic import Field

from verl_assets.orchestration.io_managers import IO_MANAGERS
from verl_assets.stages.build import Build

OPTIONS = "verl_assets"


class BuildOptions(dg.ConfigurableResource[Any]):
    source: str = Field(
        default="", description="A file, folder or URL in place of the recipe's source."
    )
    limit: int = Field(
        default=0, ge=0, description="Build a trial of this many rows of each split; 0 for all."
    )
    out: str = Field(default="", description="The export root, in place of VERL_ASSETS_OUT.")
    model: str = Field(default="", description="In place of VERL_ASSETS_MODEL.")
    engine: str = Field(default="", description="`local` (the default) or `ray`.")
    force: bool = Field(default=False, description="Replace files that verl-assets did not write.")
    recompute: bool = Field(default=False, description="Compute every stage, ignoring the cache.")

    def applied_to(self, build: Build) -> Build:
        """With all options but `source` and `limit`, which the recipes that it reads do not get."""
        settings = build.settings.at(out=self.out)
        return replace(
            build.with_engine(self.engine or build.engine),
            settings=replace(settings, model=self.model or settings.model),
            force=self.force,
            recompute=self.recompute,
        )


RESOURCES = {OPTIONS: BuildOptions(), **IO_MANAGERS}
"""The same objects every time, or Dagster would refuse to merge two sets of definitions."""

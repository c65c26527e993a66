"""What Dagster calls a recipe's assets, group, ops and jobs."""

import re
from dataclasses import dataclass

import dagster as dg

from verl_assets.digests import digest
from verl_assets.recipe.slices import STAGES

SOURCE = "source"
"""The last part of the key of a recipe's observable source."""


@dataclass(frozen=True)
class Naming:
    prefix: tuple[str, ...] = ()

    def key(self, name: str, stage: str) -> dg.AssetKey:
        return dg.AssetKey([*self.prefix, name, stage])

    def group(self, name: str) -> str:
        """Groups, ops and jobs allow fewer characters than a recipe's name."""
        return re.sub(r"\W", "_", "_".join([*self.prefix, name]), flags=re.ASCII)

    def unique(self, name: str) -> str:
        """Even for `a-b` beside `a_b`."""
        plain = self.group(name)
        is_as_written = plain == "_".join([*self.prefix, name])
        return plain if is_as_written else f"{plain}_{digest(*self.prefix, name)[:4]}"

    def recipe_of(self, key: dg.AssetKey) -> str | None:
        """The name, if the key has the shape of one of ours."""
        is_ours = len(key.path) > 1 and tuple(key.path[:-2]) == self.prefix
        return key.path[-2] if is_ours and key.path[-1] in (SOURCE, *STAGES) else None

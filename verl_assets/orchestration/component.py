"""The recipes as a Dagster Component, for a project that `dg` manages."""

import dagster as dg

from verl_assets.orchestration.definitions import build_definitions
from verl_assets.settings import absolute


class RecipesComponent(dg.Component, dg.Model, dg.Resolvable):
    """The assets, checks and schedules of verl-assets recipes.

    Folders are relative to this defs.yaml, and default to the VERL_ASSETS_* variables.
    """

    recipes: str | None = None
    out: str | None = None
    work: str | None = None
    engine: str = "local"
    select: list[str] | None = None
    key_prefix: str | None = None

    def build_defs(self, context: dg.ComponentLoadContext) -> dg.Definitions:
        folders = {"recipes": self.recipes, "out": self.out, "work": self.work}
        recipes, out, work = (path and absolute(path, context.path) for path in folders.values())
        return build_definitions(
            recipes=recipes,
            out=out,
            work=work,
            engine=self.engine,
            select=self.select,
            key_prefix=self.key_prefix,
        )

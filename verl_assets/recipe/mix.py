"""The recipe's `mix` section."""

from pathlib import PurePosixPath
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from verl_assets.recipe.fields import name_of
from verl_assets.recipe.terms import RewardFrame
from verl_assets.templates.keys import Function, Section


def is_parquet(reference: Any) -> bool:
    return isinstance(reference, str) and reference.lower().endswith(".parquet")


class MixPart(Section):
    """One recipe or file in a mix. With neither `weight` nor `count`, it is taken whole."""

    recipe: str | None = None
    """Its name or file. It may be a mix itself."""
    path: str | None = None
    """In place of a recipe, a parquet file in verl's shape from elsewhere. It is training data,
    unless its name says `test`, `validation` or `holdout`."""
    function: Function | None = None
    """That file's reward function, where verl has no scorer for its `data_source`."""
    weight: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    """Its share of the weighted training rows."""
    count: int | None = Field(default=None, ge=1)
    """Its number of training rows. If it has fewer, they are repeated evenly."""

    @property
    def name(self) -> str:
        if self.recipe:
            return name_of(self.recipe)
        file = PurePosixPath(self.path or "")
        is_usual = file.stem in ("train", "test", "val", "validation")
        return f"{file.parent.name}.{file.stem}" if is_usual else file.stem

    @model_validator(mode="after")
    def _one_of_each(self) -> Self:
        if self.weight and self.count:
            raise ValueError("takes a weight or a count, not both")
        if bool(self.recipe) == bool(self.path):
            raise ValueError("needs exactly one of recipe and path")
        if self.function and self.recipe:
            raise ValueError("function goes with path only")
        return self


class Mix(Section):
    """Combines the current exports of other recipes, all RL or all SFT. Training rows are drawn,
    and other splits are taken whole."""

    parts: list[MixPart] = Field(min_length=1)
    """The recipes and files."""
    size: int | None = Field(default=None, ge=1)
    """Training rows that the weighted parts share. By default, as many as need no repeats."""
    seed: int = 0
    """Picks the rows."""
    rewards: Literal["scaled", "own"] = "scaled"
    """`scaled` brings each part's score into 0 to 1. `own` keeps its score."""
    reward: RewardFrame = Field(default_factory=RewardFrame)
    """Thinking and terms for all rows. Write it as the recipe's top-level `reward`."""
    kind: Literal["rl", "sft"] = "rl"
    """Follows from the parts that are recipes. Set it for a mix of SFT files alone."""

    @field_validator("parts", mode="before", json_schema_input_type=list[str | MixPart])
    @classmethod
    def _bare_names(cls, parts: Any) -> Any:
        if not isinstance(parts, list):
            return parts
        return [{"recipe": part} if isinstance(part, str) else part for part in parts]

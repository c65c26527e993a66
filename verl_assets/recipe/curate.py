"""The recipe's `curate` section."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from verl_assets.recipe.fields import ONE_OR_MANY
from verl_assets.recipe.replies import ModelReplies
from verl_assets.templates.keys import Section, Text

Action = Literal["drop", "report"]
BY_PASS_RATE = ("easy_first", "hard_first")


class PassRate(Section):
    """Keeps rows by how often a model solves them. With neither `min` nor `max`, rows that are
    always or never solved go. A row with no rate is kept and counted."""

    field: Text | None = None
    """The field that holds the rate, from 0 to 1. By default it comes from the recipe's
    `replies`."""
    replies: ModelReplies | None = None
    """Another place to write the recipe's `replies`, which are then for `splits` alone."""
    min: float | None = Field(default=None, ge=0, le=1)
    """The lowest rate that is kept."""
    max: float | None = Field(default=None, ge=0, le=1)
    """The highest rate that is kept."""
    splits: list[str] = Field(default_factory=lambda: ["train"])
    """The splits to filter."""

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("min is above max")
        return self

    def keeps(self, rate: float) -> bool:
        if self.min is None and self.max is None:
            return 0 < rate < 1
        return (self.min or 0) <= rate <= (1 if self.max is None else self.max)


class Curate(Section):
    """Removes rows on purpose. They do not count towards `max_rejected`."""

    duplicates: Action | None = None
    """Within a split, repeats of a prompt keep the first. Those that disagree on the answer all
    go, even without this key. `report` keeps and lists both kinds."""
    leaks: Action | None = None
    """Training rows that copy or reword an evaluation row. Close variants are listed and kept.
    Copies of the recipe's own held-out rows go even without this key, and `report` keeps them."""
    against: Annotated[list[str], ONE_OR_MANY] = Field(default_factory=list)
    """Recipes or files that `leaks` is checked against, besides the recipe's other splits."""
    max_prompt_tokens: int | None = Field(default=None, ge=1)
    """Removes longer prompts, counted as verl counts them."""
    tokenizer: str | None = None
    """A Hub model or local folder with a chat template."""
    tool_schemas: str | None = None
    """verl's tool configuration file, whose schemas count towards a prompt's length."""
    pass_rate: PassRate | None = None
    """Keeps rows by how often a model solves them."""
    suspects: Action | None = None
    """Rows whose `replies` agree on another answer than the ground truth."""
    order: Text | None = None
    """Sorts the training rows: `easy_first` or `hard_first` by pass rate, or rising by a field or
    template. Rows without a value come last. The settings then turn verl's shuffle off."""

    @model_validator(mode="after")
    def _paired(self) -> Self:
        if (self.max_prompt_tokens is None) != (self.tokenizer is None):
            raise ValueError("max_prompt_tokens and tokenizer go together")
        if self.against and not self.leaks:
            raise ValueError("`against` needs `leaks: drop` or `leaks: report`")
        return self

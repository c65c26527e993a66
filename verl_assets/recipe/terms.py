"""The keys of `reward` that a recipe and a whole mix both take."""

import re
from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from verl_assets.recipe.fields import ONE_OR_MANY
from verl_assets.templates.keys import Function, Section

_TAKEN_NAMES = ("score", "acc", "reward")
_TERM_KEYS = {"format": {"pattern"}, "length": {"from_tokens", "to_tokens"}}


class Term(Section):
    """An addition to the score: `format`, `length`, or any name with a `function`. Its value
    appears in verl's metrics under its name."""

    weight: float = Field(allow_inf_nan=False)
    """What its value is multiplied by. A penalty is negative, and 0 only logs."""
    pattern: str | None = None
    """For `format`: a regular expression to find in the last turn, thinking included. Without one,
    the value is 1 for closed thinking followed by a marked answer."""
    from_tokens: int = Field(default=0, ge=0)
    """For `length`: up to this many of the model's tokens, the value is 0."""
    to_tokens: int | None = Field(default=None, ge=1)
    """For `length`: from this many on, the value is 1. Between the two it rises evenly."""
    function: Function | None = None
    """Your own term, as `file.py:name`. It is called like `reward.function`."""

    @property
    def span(self) -> tuple[float, float]:
        """The least and the most that it adds to a score, for a value from 0 to 1."""
        return min(self.weight, 0.0), max(self.weight, 0.0)

    @field_validator("pattern")
    @classmethod
    def _compiles(cls, pattern: str | None) -> str | None:
        try:
            re.compile(pattern or "")
        except re.error as error:
            raise ValueError(f"is not a valid regular expression: {error}") from None
        return pattern

    def check_as(self, name: str) -> None:
        if name in _TAKEN_NAMES or not re.fullmatch(r"[^\W\d]\w*", name):
            raise ValueError(
                f"'{name}' cannot name a term: use letters, digits and '_', "
                f"and none of {', '.join(_TAKEN_NAMES)}"
            )
        if not self.function and name not in _TERM_KEYS:
            raise ValueError(f"'{name}' needs a `function`: only format and length are built in")
        allowed = {"weight", *(("function",) if self.function else _TERM_KEYS[name])}
        if extra := sorted(self.model_dump(exclude_defaults=True).keys() - allowed):
            raise ValueError(f"'{name}' takes only {', '.join(sorted(allowed))}, not {extra[0]}")
        if name == "length" and not self.function and (self.to_tokens or 0) <= self.from_tokens:
            raise ValueError("'length' needs `to_tokens`, greater than `from_tokens`")


class RewardFrame(Section):
    """What goes around the parts' own rewards. A mix takes it under the top-level key `reward`."""

    thinking: Literal["auto", "required", "off"] | None = None
    """`auto`, the default: only what follows the last `</think>` counts, and thinking that is
    never closed gets nothing. `required`: so does a reply with no `</think>`. `off`: all of the
    text counts, earlier turns too."""
    terms: dict[str, Term] = Field(default_factory=dict)
    """Named additions to the score."""
    files: Annotated[list[str], ONE_OR_MANY] = Field(default_factory=list)
    """Files or folders that your functions and tools open. They ship beside `reward.py`."""

    @model_validator(mode="after")
    def _sound_terms(self) -> Self:
        for name, term in self.terms.items():
            term.check_as(name)
        return self

"""The recipe's `reward` section."""

import re
from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import Field, create_model, field_validator, model_validator

from verl_assets.errors import nearest
from verl_assets.recipe.fields import Function, Nested, Section, Text
from verl_assets.scorers import BUILT_IN, scorer_named, scorers
from verl_assets.scorers.base import Scorer
from verl_assets.scorers.extractors import NAMED

_SCORER_KEYS: dict[str, Any] = {
    key: (field.annotation, field)
    for scorer in BUILT_IN.values()
    for key, field in type(scorer.parameters).model_fields.items()
}
if TYPE_CHECKING:
    _ScorerKeys = Section
else:
    _ScorerKeys = create_model("_ScorerKeys", __base__=Section, **_SCORER_KEYS)


class Reward(_ScorerKeys):
    """How a reply is scored. Makes the recipe an RL dataset."""

    scorer: str | None = None
    """Sets `data_source`, the style and the form of the ground truth. Optional with `function`."""
    answer: Text | dict[str, Nested] | None = None
    """The field that holds the answer (dots reach into nested ones), or a template. A mapping is
    written like `extra_info`, and `function` gets it as a dict of typed values."""
    extract: str | None = None
    """Finds the answer in a worked solution: `boxed` (the last box), `hash_number` (what follows
    the last `####`), or a regular expression (the last match's first group)."""
    function: Function | None = None
    """Your own reward function, as `file.py:name`. It is embedded in `reward.py`."""
    implementation: Literal["ours", "verl"] = "ours"
    """`verl` scores with verl's own function, unchanged, as published results did."""
    thinking: Literal["auto", "required", "off"] = "auto"
    """`auto`: only what follows the last `</think>` counts, and thinking that is never closed gets
    nothing. `required`: so does a reply with no `</think>`. `off`: the whole reply counts."""
    reply: str | None = None
    """For the audit: the reply format that `function` expects, with `{answer}` in it."""
    solution: Text | None = None
    """For the audit: the field that holds a right answer, where the ground truth is not one."""
    wrong: Text | None = None
    """For the audit: the field that holds an answer which must lose."""
    audit: Literal["enforce", "report", "skip"] = "enforce"
    """What becomes of a row that fails the audit: it is rejected, or kept and named in a warning.
    `skip` runs no audit."""
    full_reward: float = Field(default=1.0, gt=0)
    """The score that counts as a win."""
    timeout: float | None = Field(default=None, gt=0)
    """Seconds that the audit allows one row. By default 10, or more for a slow scorer."""
    run_code: bool = False
    """Lets the audit run each row's `solution` on this machine, with no sandbox."""
    choices: Text | list[Text] | None = None
    """For `choice`: the field with the options, or one field for each. An answer may then be an
    option's text or label, and `{{ verl.choices }}` lists the options in the prompt."""
    distractors: Text | list[Text] | None = None
    """For `choice`: the fields with the wrong options, or one field with a list. `answer` is then
    the text of the right one, and all are shuffled."""
    seed: int = 0
    """For `choice`: seeds the shuffle of `distractors`."""
    first_choice: Literal[0, 1] | None = None
    """For `choice`: the number of the first option, where answers are numbers."""
    style: Text | None = None
    """Replaces the scorer's `reward_model.style`."""
    fields: dict[str, Nested] = Field(default_factory=dict)
    """Further entries of `reward_model`, written like `extra_info`."""

    @property
    def resolved_scorer(self) -> Scorer:
        """The scorer that `scorer` names, with its parameters."""
        scorer = scorer_named(self.scorer or "external")
        kind = type(scorer.parameters)
        if not kind.model_fields:
            return scorer
        return scorer.given(kind(**{key: getattr(self, key) for key in kind.model_fields}))

    rules = resolved_scorer

    @field_validator("scorer")
    @classmethod
    def _known_scorer(cls, name: str | None) -> str | None:
        return name if name is None else scorer_named(name).name

    @field_validator("extract")
    @classmethod
    def _known_extractor(cls, text: str | None) -> str | None:
        if text is None or text in NAMED:
            return text
        if re.fullmatch(r"[\w -]*", text):
            raise ValueError(f"is no extractor and no regular expression. {nearest(text, NAMED)}")
        try:
            re.compile(text)
        except re.error as error:
            raise ValueError(f"is not a valid regular expression: {error}") from None
        return text

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if not self.scorer and not self.function:
            raise ValueError(f"needs a scorer or a function. Scorers: {', '.join(scorers())}")
        if not self.answer and self.scorer != "model":
            raise ValueError("needs `answer`, the field that holds the answer")
        own = type(self.resolved_scorer.parameters).model_fields.keys()
        for key in sorted(_SCORER_KEYS.keys() - own):
            if getattr(self, key) != type(self).model_fields[key].default:
                takers = [n for n, s in BUILT_IN.items() if key in type(s.parameters).model_fields]
                raise ValueError(f"`{key}` goes with the scorer {' or '.join(takers)} only")
        if self.extract and isinstance(self.answer, dict):
            raise ValueError("`extract` reads one text, and `answer` is a mapping")
        if self.distractors and (self.choices or self.first_choice is not None):
            raise ValueError("`distractors` takes the place of `choices` and `first_choice`")
        if self.distractors and (self.extract or isinstance(self.answer, dict)):
            raise ValueError("with `distractors`, `answer` is the right option's text as it stands")
        if self.reply and "{answer}" not in self.reply:
            raise ValueError("`reply` must hold {answer}")
        if {"style", "ground_truth"} & self.fields.keys():
            raise ValueError("`fields` cannot set style or ground_truth: use `style` and `answer`")
        return self

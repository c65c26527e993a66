"""The recipe's `reward` section."""

import re
from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import Field, create_model, field_validator, model_validator

from verl_assets.errors import nearest
from verl_assets.recipe.fields import Nested
from verl_assets.recipe.terms import RewardFrame
from verl_assets.scorers import BUILT_IN, scorer_named, scorers
from verl_assets.scorers.base import Scorer
from verl_assets.scorers.extractors import NAMED
from verl_assets.scorers.judge import JudgeParameters
from verl_assets.templates.keys import Function, Section, Text

_SCORER_KEYS: dict[str, Any] = {
    key: (field.annotation, field)
    for scorer in BUILT_IN.values()
    for key, field in type(scorer.parameters).model_fields.items()
}
if TYPE_CHECKING:

    class _ScorerKeys(JudgeParameters): ...

else:
    _ScorerKeys = create_model("_ScorerKeys", __base__=Section, **_SCORER_KEYS)


class _CommonKeys(Section):
    """The keys that go with any scorer."""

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
    reply: str | None = None
    """For the audit: the reply format that `function` expects, with `{answer}` in it."""
    solution: Text | None = None
    """For the audit: the field that holds a right answer, where the ground truth is not one."""
    wrong: Text | None = None
    """For the audit: the field that holds an answer which must lose."""
    audit: Literal["enforce", "report", "skip"] = "enforce"
    """What becomes of a row that fails the audit: it is rejected, or kept and named in a warning.
    `skip` runs no audit."""
    audit_calls: int | None = Field(default=None, gt=0)
    """The most calls that the audit makes of a slow or paid reward. By default 200, or 8,000 for
    each split where it runs programs."""
    full_reward: float = Field(default=1.0, gt=0)
    """The score of a right reply, where `function` gives no `acc`."""
    timeout: float | None = Field(default=None, gt=0)
    """Seconds that the audit allows one reply. By default 10, or more for a slow scorer."""
    run_code: bool = False
    """Lets the audit run solutions with a function that does not confine them: yours, or verl's."""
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


class Reward(_ScorerKeys, RewardFrame, _CommonKeys):
    """How a reply is scored. Makes the recipe an RL dataset."""

    @property
    def resolved_scorer(self) -> Scorer:
        """The scorer that `scorer` names, with its parameters."""
        scorer = scorer_named(self.scorer or "external")
        kind = type(scorer.parameters)
        if not (keys := kind.model_fields.keys() & _SCORER_KEYS.keys()):
            return scorer
        return scorer.given(kind(**{key: getattr(self, key) for key in keys}))

    @property
    def second_opinion(self) -> Scorer | None:
        """The judge that is asked about the replies which another scorer does not pay."""
        if self.judge is None or (self.scorer == "judge" and not self.function):
            return None
        return BUILT_IN["judge"].given(JudgeParameters(judge=self.judge))

    @property
    def has_function(self) -> bool:
        """False where a learned model or the trainer's own function scores the replies."""
        scorer = self.resolved_scorer
        return bool(self.function or scorer.is_ours or scorer.data_sources)

    @property
    def truth_spec(self) -> Any:
        """What the ground truth is made from: `answer`, and any further fields of its scorer's."""
        if not (further := self.resolved_scorer.truth_fields()):
            return self.answer
        specs = {**({"answer": self.answer} if self.answer else {}), **further}
        return {key: _as_template(spec) for key, spec in specs.items()}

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
        if not self.answer and self.resolved_scorer.needs_answer:
            raise ValueError("needs `answer`, the field that holds the answer")
        if self.implementation == "verl" and (
            self.function or not self.resolved_scorer.data_sources
        ):
            theirs = ", ".join(name for name, scorer in BUILT_IN.items() if scorer.data_sources)
            raise ValueError(f"`implementation: verl` needs no function, and one of: {theirs}")
        if (self.terms or self.thinking) and not self.has_function:
            raise ValueError(
                f"`terms` and `thinking` go into reward.py, which the scorer {self.scorer} has "
                "none of. Give another scorer, or a `function`"
            )
        if self.second_opinion and not (self.has_function and self.resolved_scorer.plain_answers):
            raise ValueError(
                f"`judge` compares a reply with a reference answer, and the scorer {self.scorer} "
                "has none, or nothing for the judge to follow. Use `scorer: judge`"
            )
        own = type(self.resolved_scorer.parameters).model_fields.keys()
        for key in sorted(_SCORER_KEYS.keys() - own - {"judge"}):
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


def _as_template(spec: Any) -> Any:
    """A field's name as a template. A path, which loading has made absolute, names no field."""
    from verl_assets.templates.template import field_or_template

    return field_or_template(spec).text if isinstance(spec, str) and spec[:1] != "/" else spec

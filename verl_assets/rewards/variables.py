"""The template variables that a reward gives the prompt, such as `verl.choices`."""

import re
from dataclasses import dataclass
from typing import Self

import pyarrow as pa

from verl_assets.errors import RecipeError
from verl_assets.recipe.model import Recipe
from verl_assets.recipe.reward import Reward
from verl_assets.records.batch import Batch, Columns, Problems
from verl_assets.rewards.options import listings
from verl_assets.rewards.side_files import hashes_of
from verl_assets.rewards.system_text import with_system_text
from verl_assets.scorers import BUILT_IN
from verl_assets.scorers.base import Scorer
from verl_assets.templates.template import Template, field_or_template

_CHOICES = "choices"


@dataclass(frozen=True)
class PromptVariables:
    """It holds only what the variables are made from, so another reward key renews no prompt."""

    options: Reward | None
    scorer: Scorer | None
    names: tuple[str, ...]
    """Those of the scorer's variables that the prompt uses."""
    file_hashes: dict[str, str]
    """Of the scorer's files. Only the cache key reads them, so an edit renews the prompts."""
    added: str
    """The one among them, if any, that goes into the system message."""

    @classmethod
    def of(cls, recipe: Recipe, templates: list[Template]) -> Self | None:
        """None where the prompt uses none. Raises RecipeError for one that nothing gives."""
        reward = recipe.reward
        scorer = reward.resolved_scorer if reward else None
        has_options = bool(reward and (reward.choices or reward.distractors))
        given = [*(scorer.variables if scorer else ()), *[_CHOICES] * has_options]
        for name, source in _sources().items():
            if name not in given and any(
                re.search(rf"\bverl\.{name}\b", t.text) for t in templates
            ):
                raise RecipeError(f"`verl.{name}` needs {source}.")
        used = [name for name in given if any(each.reads_verl(name) for each in templates)]
        added = _left_out(scorer, templates) if scorer else ""
        used += [added] if added else []
        if not (reward and scorer and used):
            return None
        keys = ("answer", "distractors", "seed") if reward.distractors else (_CHOICES,)
        options = Reward.model_construct(**{key: getattr(reward, key) for key in keys})
        names = tuple(name for name in used if name != _CHOICES)
        hashes = hashes_of(scorer.files()) if names else {}
        return cls(
            options if _CHOICES in used else None, scorer if names else None, names, hashes, added
        )

    def columns(self, batch: Batch, problems: Problems) -> Columns:
        made = {_CHOICES: listings(self.options, batch, problems)} if self.options else {}
        if self.scorer:
            made |= {name: self.scorer.variable(name, batch, problems) for name in self.names}
        return made

    def completed(self, prompts: pa.Array, made: Columns) -> pa.Array:
        """The prompts, with what the scorer needs the model to see and they did not show."""
        return with_system_text(prompts, made[self.added]) if self.added else prompts


def _left_out(scorer: Scorer, templates: list[Template]) -> str:
    """The scorer's `system_variable`, unless the prompt shows it or the field it is made from."""
    name = scorer.system_variable
    if not name or any(each.reads_verl(name) for each in templates):
        return ""
    sources = {
        path for text in scorer.truth_fields().values() for path in field_or_template(text).fields
    }
    return "" if any(sources.intersection(each.fields) for each in templates) else name


def _sources() -> dict[str, str]:
    by_scorer = {v: f"`reward.scorer: {name}`" for name, s in BUILT_IN.items() for v in s.variables}
    return {**by_scorer, _CHOICES: "`reward.choices` or `reward.distractors`"}

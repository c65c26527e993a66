"""A reward that the trainer brings, or that `reward.function` supplies."""

from typing import Any

from verl_assets.records.values import to_text
from verl_assets.scorers.base import Scorer


class External(Scorer):
    name = "external"
    summary = "The trainer brings its own function. The answer is stored as it is."
    form = "any"

    def clean(self, answer: Any) -> str:
        return to_text(answer)


SCORER = External()

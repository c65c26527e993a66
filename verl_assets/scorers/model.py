"""A learned reward model, which needs no ground truth."""

from typing import Any

from verl_assets.records.values import to_text
from verl_assets.scorers.base import Scorer


class Model(Scorer):
    name = "model"
    summary = "A learned reward model. An answer is optional, and is stored as it is."
    style = "model"
    form = "any"
    allows_no_answer = True
    needs_answer = False

    def clean(self, answer: Any) -> str:
        return "" if answer is None else to_text(answer)


SCORER = Model()

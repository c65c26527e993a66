"""verl's Search-R1 scorer: any of several targets, less case, punctuation and articles."""

import re
import string
from typing import Any

from verl_assets.records.values import is_null, parsed, to_text
from verl_assets.scorers.base import Scorer

_SOURCES = ("nq", "triviaqa", "popqa", "hotpotqa", "2wikimultihopqa", "musique", "bamboogle")
_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ARTICLES = re.compile(r"\b(?:an?|the)\b")


def _has_substance(target: str) -> bool:
    return bool(_ARTICLES.sub("", target.lower().translate(_NO_PUNCTUATION)).strip())


class SearchQa(Scorer):
    name = "search_qa"
    summary = (
        "One of a list of targets, inside `<answer>` tags. "
        "A target that an empty answer would match is dropped."
    )
    data_sources = tuple(f"searchR1_{source}" for source in _SOURCES)
    ability = "fact-reasoning"
    instruction = "Give the final answer inside <answer> </answer> tags."
    reply_formats = ("<answer>{answer}</answer>",)
    form = "targets"

    def clean(self, answer: Any) -> dict[str, list[str]]:
        answer = parsed(answer)
        answer = answer.get("target") if isinstance(answer, dict) else answer
        targets = answer if isinstance(answer, list) else [answer]
        texts = [to_text(target) for target in targets if not is_null(target)]
        return {"target": [text for text in texts if _has_substance(text)] or texts}

    def fault(self, ground_truth: Any) -> str | None:
        targets = _targets(ground_truth)
        if not targets or not all(isinstance(target, str) for target in targets):
            return "has no `target` list of texts"
        if not all(map(_has_substance, targets)):
            return "has a target of only punctuation and articles, which an empty answer matches"
        return None

    def right_answer(self, ground_truth: Any) -> str:
        return str(_targets(ground_truth)[0])

    def other_answers(self, ground_truth: Any) -> list[str]:
        return list(map(str, _targets(ground_truth)[1:]))


def _targets(ground_truth: Any) -> list[Any]:
    targets = ground_truth.get("target") if isinstance(ground_truth, dict) else None
    return targets if isinstance(targets, list) else [targets]


SCORER = SearchQa()

"""Any of several targets, apart from case, punctuation and articles, as in Search-R1."""

import re
import string
from typing import Any

from verl_assets.records.values import is_null, parsed, to_text
from verl_assets.scorers.base import Scorer
from verl_assets.shipped.attempt import Attempt
from verl_assets.shipped.decoration import folded, spellings
from verl_assets.shipped.marks import Place
from verl_assets.shipped.replies import final_answers

_SOURCES = ("nq", "triviaqa", "popqa", "hotpotqa", "2wikimultihopqa", "musique", "bamboogle")
_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ARTICLES = re.compile(r"\b(?:an?|the)\b")
# A sign, and a mark between two digits, are part of a number: -5 is not 5, nor 1.5 15.
_PUNCTUATION = re.compile(r"((?<!\S)-(?=\d)|(?<=\d)[-./:](?=\d))|[!-/:-@\[-`{-~\u2010-\u2027]")
# Punctuation may stand for a space or for none: `Jean-Paul`, `J.K.` and `U.S.A.`
_SPACE_BETWEEN_LETTERS = re.compile(r"(?<=[^\W\d]) (?=[^\W\d])")


def _key(text: str) -> str:
    plain = folded(text).lower().replace("\N{EN DASH}", "-").replace("%", " percent ")
    words = _ARTICLES.sub(" ", _PUNCTUATION.sub(r"\1", plain))
    return _SPACE_BETWEEN_LETTERS.sub("", " ".join(words.split()))


def grade(attempt: Attempt) -> bool:
    targets = attempt.truth["target"]
    keys = [_key(target) for target in ([targets] if isinstance(targets, str) else targets)]
    keys += [key.removesuffix("percent").strip() for key in keys]
    # Search-R1's own loop puts what it finds in these tags, within the model's turn.
    reply = attempt.reply.rpartition("</information>")[2].partition("<information>")[0]
    answers = final_answers(reply, (Place.TAGS,))
    bare = ([*spellings(answer)][-1] for answer in answers)
    return bool(answers) and all(_key(text) and _key(text) in keys for text in bare)


def _has_substance(target: str) -> bool:
    return bool(_ARTICLES.sub("", target.lower().translate(_NO_PUNCTUATION)).strip())


class SearchQa(Scorer):
    name = "search_qa"
    summary = (
        "One of a list of targets, inside `<answer>` tags. "
        "A target that an empty answer would match is dropped."
    )
    grade = staticmethod(grade)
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

"""Whether a reply's final answer has the ground truth's value. Plain numbers need no worker."""

import re
from collections.abc import Sequence
from decimal import Decimal

from verl_assets.shipped.attempt import Attempt
from verl_assets.shipped.marks import Place
from verl_assets.shipped.maths.copies import is_unevaluated
from verl_assets.shipped.maths.quantities import Quantity, conversions, plain_value
from verl_assets.shipped.maths.question import Question
from verl_assets.shipped.maths.spelling import tidy
from verl_assets.shipped.maths.structure import Answer, Listing, Named, readings
from verl_assets.shipped.maths.workers import compare_in_worker
from verl_assets.shipped.replies import boxed_parts, final_answers

_PLAIN = re.compile(r"-?[0-9]+(?:\.[0-9]+)?")
_LONGEST = 2000
_LONGEST_WITHOUT_WORKER = 200
_SEVERAL_PARTS = re.compile(r"[,;]|\\pm|\b(?:and|or)\b")
_BOX_BEFORE_SCALE = re.compile(
    r"(\\boxed\{(?:[^{}]|\{[^{}]{0,60}\}){1,60})\}"
    r"(?=(?:[ $*~]|\\[ ,;)]|\\(?:text|mathrm)\{){0,9}"
    r"((?i:dozen|thousand|million|billion|trillion))s?(?![\w-]))"
)


def has_right_value(attempt: Attempt, places: Sequence[Place]) -> bool:
    """Each answer that stands is right, or else the boxes together are a truth of several parts."""
    # A scale changes the number, so `\boxed{42} million` is read as `\boxed{42 million}`.
    reply = _BOX_BEFORE_SCALE.sub(r"\1 \2}", attempt.reply)
    truth, answers = str(attempt.truth).strip(), final_answers(reply, places)
    if not answers or sum(map(len, answers)) > max(_LONGEST, 4 * len(truth)):
        return False
    if all(is_same_answer(truth, answer, attempt.question) for answer in answers):
        return True
    if "box" not in reply and "box" not in str(attempt.info.get("solution")):
        return False
    # Where the row's own solution ends in several boxes, the ground truth is only the last.
    solution = str(attempt.info.get("solution") or "")
    reference = boxed_parts(solution) if final_answers(solution, (Place.BOX,))[1:] else []
    parts = boxed_parts(reply)
    if truth in reference and reference[1:]:
        truth = " , ".join(reference)
    elif not (parts[1:] and _SEVERAL_PARTS.search(truth)):
        return False
    whole = " , ".join(parts)
    is_all = set(answers) <= set(parts) and len(whole) <= max(_LONGEST, 4 * len(truth))
    return is_all and is_same_answer(truth, whole, attempt.question)


def is_same_answer(truth: str, answer: str, question: str) -> bool:
    """Compares two answers that have been taken out of their markers."""
    if answer == truth:
        return True
    if _PLAIN.fullmatch(truth):
        if _PLAIN.fullmatch(answer):
            return Decimal(truth) == Decimal(answer)
        if len(answer) <= _LONGEST_WITHOUT_WORKER:
            verdict = _is_the_number(truth, tidy(answer), Question(question))
            if verdict is not None:
                return verdict
    return compare_in_worker(truth, answer, question)


def _is_the_number(truth: str, answer: str, question: Question) -> bool | None:
    """Decides on `$18`, `18 eggs` or `17 or 18`. It returns None where there is a formula."""
    verdicts = {_has_value(truth, reading, question) for reading in readings(answer, question)}
    if True in verdicts:
        return not is_unevaluated(answer, truth, question)
    return None if None in verdicts else False


def _has_value(truth: str, given: Answer, question: Question) -> bool | None:
    if isinstance(given, Named):
        return _has_value(truth, given.value, question)
    if isinstance(given, Listing) and len(given.items) != 1:
        return False
    if not isinstance(given, Quantity):
        return None
    if (number := plain_value(given.text)) is None:
        is_prose = re.search(r"«\w{4}", given.text) or not re.search(r"[\d\\]", given.text)
        return False if is_prose and not given.text.startswith("(") else None
    factors = conversions(Quantity(truth), given, question)
    return any(number * factor == plain_value(truth) for factor in factors)

"""Whether an answer's text says the same as the ground truth, however each may be read."""

import itertools
import re

from verl_assets.shipped.maths.comparison import is_number, same
from verl_assets.shipped.maths.copies import is_unevaluated
from verl_assets.shipped.maths.quantities import wording
from verl_assets.shipped.maths.question import Question
from verl_assets.shipped.maths.spelling import tidy
from verl_assets.shipped.maths.structure import read, readings

_DOMAIN_WORDS = (
    "for|where|with|all|any|every|each|some|is|are|an?|and|arbitrary|positive|non|negative|"
    "nonnegative|real|reals|integers?|natural|numbers?|constants?|in"
)
# `for all real x`, `where k is an integer` or `, k ∈ Z` at the end.
_DOMAIN = re.compile(
    r"(?<=.)[,;]? ?\(? ?(?:«(?:for|where|with)»|\\forall|(?<=[,;( ])[a-z] ?\\in(?= ?\\?[mZRN]))"
    rf"(?:«(?:{_DOMAIN_WORDS}|[a-z])»|\\in|\\mathbb|\\cdot|(?<![A-Za-z])[A-Za-z](?![A-Za-z])"
    r"|[ ,{}^+*-])+\)?$"
)
_OPTION = re.compile(r"\(? ?«?([A-E])»? ?\)[ :]*(?![ :]*(?:[,;]|«(?:or|and)»))(.+)")
_VARIABLE = re.compile(r"\\[A-Za-z]+|«\w+»|([A-Za-z])")


def equivalent(ground_truth: str, answer: str, question: Question) -> bool:
    """Tells whether the answer has the ground truth's value, and is worked out."""
    truth, given = tidy(ground_truth), tidy(answer)
    return not is_unevaluated(given, truth, question) and _same_value(truth, given, question)


def _same_value(truth: str, given: str, question: Question) -> bool:
    if wording(truth) == wording(given):
        return bool(wording(truth))
    (truth_letter, truth), (given_letter, given) = _without_letter(truth), _without_letter(given)
    if truth_letter and given_letter and truth_letter != given_letter:
        return False
    for letter, other in ((truth_letter, given), (given_letter, truth)):
        if letter and letter == wording(other).strip("()"):
            return True
    (truth, truth_domain), (given, given_domain) = _without_domain(truth), _without_domain(given)
    if truth_domain and given_domain and _numbers(truth_domain) != _numbers(given_domain):
        return False
    spellings = [given, *_renamed(truth, given, given_domain)]
    answers = (reading for text in spellings for reading in readings(text, question))
    pairs = itertools.product(readings(truth, question), answers)
    return any(same(wanted, found, question) for wanted, found in pairs)


def _without_letter(text: str) -> tuple[str, str]:
    """`(C) 12` names an option and its value, and either is the answer."""
    option = _OPTION.fullmatch(text)
    return (option[1], option[2]) if option and is_number(read(option[2])) else ("", text)


def _without_domain(text: str) -> tuple[str, str]:
    match = _DOMAIN.search(text)
    return (text[: match.start()].strip(" ,;"), match[0]) if match else (text, "")


def _numbers(domain: str) -> tuple[bool, bool]:
    whole = re.search(r"integer|natural|\b[ZN]\b", domain)
    return bool(whole), bool(re.search(r"positive|negative|natural|\bN\b|\+", domain))


def _renamed(truth: str, given: str, domain: str) -> list[str]:
    """The answer with the truth's letter for its own, where the choice of letter is free."""
    ours, theirs = (set(_VARIABLE.findall(text)) - {""} for text in (truth, given))
    free = set(_VARIABLE.findall(domain)) | set(re.findall(r"[A-Za-z]\( ?([a-z]) ?\) ?=", given))
    if all(re.search(r"[kmn] ?\\pi|\\pi ?[kmn]\b", text) for text in (truth, given)):
        free |= set("kmn")
    if all(re.match(r"[fg]\( ?[a-z] ?\) ?=", text) for text in (truth, given)):
        free |= set("ck")  # the constant of a family of functions

    def rename(old: str, new: str) -> str:
        return _VARIABLE.sub(lambda match: new if match[1] == old else match[0], given)

    pairs = itertools.product(sorted((theirs - ours) & free), sorted(ours - theirs))
    return [rename(old, new) for old, new in itertools.islice(pairs, 12)]

"""Whether an answer's text says the same as the ground truth, however each may be read."""

import itertools
import re
from collections.abc import Iterator

from verl_assets.shipped.maths.comparison import is_number, same
from verl_assets.shipped.maths.quantities import wording
from verl_assets.shipped.maths.spelling import tidy
from verl_assets.shipped.maths.structure import Answer, read

_THOUSANDS = re.compile(r"(?<![\d.])(?<!\d,)[1-9]\d{0,2}(?:,\d{3})+(?!,?\d)")
_DECIMAL_COMMA = re.compile(r"-?(?:0,\d+|\d+,\d\d?)")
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
_OPTION = re.compile(r"\(? ?«?([A-E])»? ?\)[ :]*(.+)")
_VARIABLE = re.compile(r"\\[A-Za-z]+|«\w+»|([A-Za-z])")


def equivalent(ground_truth: str, answer: str) -> bool:
    truth, given = tidy(ground_truth), tidy(answer)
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
    pairs = itertools.product(_readings(truth), (r for s in spellings for r in _readings(s)))
    return any(same(wanted, found) for wanted, found in pairs)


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


def _readings(text: str) -> Iterator[Answer]:
    """`100,200` may be one number or two, and so may `2,5`."""
    if _DECIMAL_COMMA.fullmatch(text):
        yield read(text.replace(",", "."))
    joined = _THOUSANDS.sub(lambda match: match[0].replace(",", ""), text)
    if joined != text and ("," in joined or not re.search(r"[(\[{][^(]*,", text) or "frac" in text):
        yield read(joined)
        if re.search(r"\d,0\d\d", text):
            return
    yield read(text)

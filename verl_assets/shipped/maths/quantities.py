"""A single value with its scale and unit, and what the question lets those stand for.

Nothing here needs SymPy, so a plain number with a unit is decided without a worker.
"""

import math
import re
from dataclasses import dataclass
from fractions import Fraction

from verl_assets.shipped.maths.question import Question
from verl_assets.shipped.maths.spelling import NUMBER_WORDS
from verl_assets.shipped.maths.units import Unit, leading_unit, ratio, senses, unit_words

DEGREE = Fraction(math.pi / 180)
"""It stands for the radians in a degree, which `values` replaces with the exact number."""
SCALES = {
    "": Fraction(1),
    "%": Fraction(1, 100),
    "°": DEGREE,
    "dozen": Fraction(12),
    "hundred": Fraction(100),
    "thousand": Fraction(10**3),
    "million": Fraction(10**6),
    "billion": Fraction(10**9),
    "trillion": Fraction(10**12),
    "万": Fraction(10**4),
    "亿": Fraction(10**8),
}
_NO_UNIT = re.compile(
    r"«(?:not?|least|most|than|plus|minus|over|maybe|perhaps|possibly|probably|wrong|incorrect|"
    r"if|unless|factorial|point|negative|doubled|halved|divided|multiplied|或)»"
    rf"|^«(?:squared|cubed|[xyz])»|«(?:times|and|to)» «(?:an?|{'|'.join(NUMBER_WORDS)})»",
    re.IGNORECASE,
)
# These change a number, unless they are what the question counts: "how many quarters?"
_CHANGES_THE_NUMBER = re.compile(
    r"half|halves|(?:third|quarter|(?:four|fif|six|seven|eigh|nin|ten|eleven|twelf|twentie)th)s?"
    r"|(?:dozen|hundred|thousand|[mb]illion)(?:th)?s?|(?:lakh|crore)s?|tens|k|bn|mil|mille|grand"
    r"|more|less|fewer|times|twice|pairs|score|[多余]"
    rf"|{'|'.join(NUMBER_WORDS)}"
)
_UNIT_TAIL = re.compile(r"(?:\^\{)?(?:«\w+»|[ /.()'}-]|(?<= )a(?= )|\\cdot|\^\{-?\d\})+")
_LETTER_UNIT = re.compile(r"([-\d.]+) ([msgLNJWVK](?:\^\{\d\})?(?:/[sh](?:\^\{2\})?)?)")
_TWO_UNITS = re.compile(r"(\d{1,9}) ?«(\w+)» (\d{1,9}) ?«(\w+)»")


@dataclass(frozen=True)
class Quantity:
    """A number, a formula or a name, apart from what it is measured in."""

    text: str
    scale: str = ""
    """A key of SCALES."""
    words: tuple[str, ...] = ()
    """What follows the value and its scale, such as a unit or the thing that is counted."""
    base: str = ""
    """The 2 of `101_2`."""

    @property
    def unit(self) -> Unit | None:
        return leading_unit(self.words)

    @property
    def noun(self) -> str:
        return self.words[0] if len(self.words) == 1 else ""


def quantity(text: str) -> Quantity:
    """Reads tidied text that has no list or relation in it."""
    text = re.sub(r"(?<=\d) ?«?([apAP])»?\. ?«?[mM]»?\.?$", r" «\1m»", text)
    text = re.sub(r"° ?([CF])$", r"° «\1»", text)
    text = re.sub(r"(?<=»/)([sh])\b", r"«\1»", text)
    if spaced := _LETTER_UNIT.fullmatch(text):
        text = spaced[1] + re.sub("[A-Za-z]", r"«\g<0>»", spaced[2])
    text, scale = _in_one_unit(text), ""
    words: list[str] = []
    measured = re.fullmatch(r"([^«]*?[\w})%°!]) ?((?:\^\{ ?|[(/] ?)?«.*)", text)
    if measured and _UNIT_TAIL.fullmatch(measured[2]) and not _NO_UNIT.search(measured[2]):
        text, words = measured[1], unit_words(measured[2].replace(r"\cdot", " "))
    if words and words[0] != "s" and words[0].removesuffix("s") in SCALES:
        scale = words.pop(0).removesuffix("s")
    elif words and words[0][0] in SCALES:  # Chinese has no space after its scale
        scale = words[0][0]
    elif re.fullmatch(r"(?:[^%°+\-]|(?<![\w})] )(?<![\w})])-)*[%°]", text) and not re.search(
        r"\\(?:sin|cos|tan|cot|sec|csc)", text
    ):
        text, scale = text[:-1].strip(), text[-1]
    if based := re.fullmatch(r"(-?\d[\dA-F.]*)_\{(\w+)\}(\d?)", text):
        return Quantity(based[1], scale, tuple(words), based[2] + based[3])
    return Quantity(text, scale, tuple(words))


def _in_one_unit(text: str) -> str:
    """Rewrites `1 hour 20 minutes` as `80 minutes`."""
    both = _TWO_UNITS.fullmatch(text)
    times = ratio(*(leading_unit(unit_words(both[at])) for at in (2, 4))) if both else None
    if both and times and int(both[3]) < times:
        return f"{int(both[1]) * times + int(both[3])} «{both[4]}»"
    return text


def plain_value(text: str) -> Fraction | None:
    """Returns the value of an integer or a decimal, and None for anything else."""
    is_plain = re.fullmatch(r"[-+]?[0-9]{1,4000}(?:\.[0-9]{1,200})?", text)
    return Fraction(text) if is_plain else None


def conversions(truth: Quantity, given: Quantity, question: Question) -> list[Fraction]:
    """Returns each factor that may take the given number to the truth's scale and unit.

    There is none where the two cannot be the same answer, whatever their numbers.
    """
    ours, theirs = senses(truth.words), senses(given.words)
    if (ours and theirs and ours != theirs) or _is_changed(truth, given, question):
        return []
    if given.base and given.base != (truth.base or _base(given.base, question)):
        return []
    factor = _unit_factor(truth.unit, given.unit, question)
    return [factor * scale for scale in _scale_factors(truth, given, question)] if factor else []


def _base(given: str, question: Question) -> str:
    """A truth that names no base is in the given one only if the question may mean that."""
    is_about_bases = question.is_missing or question.says(r"base|binary|octal|hexadec|\d_|进制")
    in_base_ten = question.asks(r"\b(?:in|to|into|as a) (?:base.(?:ten|10)|decimal)\b")
    return given if is_about_bases and not in_base_ten else "10"


def _is_changed(truth: Quantity, given: Quantity, question: Question) -> bool:
    """Tells whether a word after the given number, as in `3 quarters`, makes it another one."""
    added = set(given.words[:2]) - set(truth.words) if given.unit is None else set()
    changing = filter(_CHANGES_THE_NUMBER.fullmatch, added)
    return any(not question.asks(rf"(?<!\d )\b{word.removesuffix('s')}") for word in changing)


def _unit_factor(truth: Unit | None, given: Unit | None, question: Question) -> Fraction | None:
    if given is None or (given.agrees_with(truth) if truth else question.allows(given)):
        return Fraction(1)
    is_asked = truth and any(map(truth.agrees_with, question.units))
    return None if is_asked else ratio(given, truth)


def _scale_factors(truth: Quantity, given: Quantity, question: Question) -> list[Fraction]:
    """A scale that only one side writes is either worked out, or understood on the other side."""
    as_written, worked_out = Fraction(1), SCALES[given.scale] / SCALES[truth.scale]
    if bool(truth.scale) == bool(given.scale):
        return [worked_out]
    scale, number = truth.scale or given.scale, plain_value(truth.text)
    if scale == "%" and truth.scale:
        is_understood, converts = True, not question.asks_for_percent
    elif scale == "%":
        is_above_one = number is not None and abs(number) > 1
        may_be_share = question.asks_for_share or question.is_missing
        is_understood = question.asks_for_percent or (may_be_share and is_above_one)
        converts = not (is_understood and is_above_one)
    elif scale == "°":
        in_radians, in_degrees = question.asks("radian"), question.asks(r"(?<!\d )\bdegree")
        is_measured = given.unit is None and any(unit.name != "degree" for unit in question.units)
        is_understood = bool(truth.scale) or not (
            r"\pi" in truth.text or (not in_degrees and (is_measured or question.asks("how many")))
        )
        converts = not (in_degrees if truth.scale else in_radians)
    else:
        is_asked = question.asks(rf"(?:\bin|many|of|_) {scale}|多少{scale}|_{scale}")
        is_understood = is_asked or (not truth.scale and question.says(scale))
        converts = not is_asked
    return [as_written] * is_understood + [worked_out] * converts


def wording(text: str) -> str:
    """Returns the text without spacing and without the case of words, to compare it as text."""
    text = re.sub(r"«\w{2,}»", lambda match: match[0].lower(), text)
    return re.sub(r"[«»]|(?<!\d) | (?!\d)", "", text)

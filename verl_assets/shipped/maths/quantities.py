"""A single value, with its unit, and when two of them are equal."""

import functools
import random
import re
from dataclasses import dataclass
from typing import Any

import sympy
from latex2sympy2_extended.latex2sympy2 import ConversionConfig, latex2sympy
from math_verify import verify

from verl_assets.shipped.maths.units import ratio, unit_of

_DIGITS = 100
_MAX_EXPONENT = 10**6
_SCALES = {
    "%": sympy.Rational(1, 100),
    "°": sympy.pi / 180,
    "«thousand»": 10**3,
    "«million»": 10**6,
    "«billion»": 10**9,
    "«trillion»": 10**12,
}
_NO_UNIT = re.compile(
    r"«(?:not?|more|less|fewer|least|most|than|plus|minus|over|maybe|perhaps|possibly|wrong|"
    r"incorrect|if|unless|factorial|hundred|dozen|half|halves|thirds|fourths|tenths)»"
    r"|^«(?:squared|cubed|[xyz])»",
    re.IGNORECASE,
)
_UNIT_TAIL = re.compile(r"(?:\^\{)?(?:«\w+»|[ /.()'}-]|\\cdot|\^\{-?\d\})+")
_LETTER_UNIT = re.compile(r"([-\d.]+) ([msgLNJWVK](?:\^\{\d\})?(?:/[sh](?:\^\{2\})?)?)")
_TWO_UNITS = re.compile(r"(\d{1,9}) ?«(\w+)» (\d{1,9}) ?«(\w+)»")
_DECIMAL = re.compile(r"[-+]? ?(\d+)\.(\d+)(?: ?\\cdot ?10\^\{(-?\d{1,3})\})?")
_CLOCK = re.compile(r"0?(\d{1,2}) ?: ?([0-5]\d)")
_WHOLE_ONLY = (sympy.floor, sympy.ceiling, sympy.factorial, sympy.binomial, sympy.Mod)


@dataclass(frozen=True)
class Quantity:
    text: str
    """Without its scale and its unit."""
    scale: str = ""
    units: frozenset[str] = frozenset()
    base: str = ""
    """The 2 of `101_2`."""
    noun: str = ""
    """The one word after it, if there is no more than that: `km` or `boys`, but not `km^2`."""

    @property
    def bare(self) -> Any:
        return expression(self.text)

    @property
    def value(self) -> Any:
        return self.bare * _SCALES[self.scale] if self.scale and self.bare else self.bare


def quantity(text: str) -> Quantity:
    text = re.sub(r"(?<=\d) ?«?([apAP])»?\. ?«?[mM]»?\.?$", r" «\1m»", text)
    text = re.sub(r"° ?([CF])$", r"° «\1»", text)
    if spaced := _LETTER_UNIT.fullmatch(text):
        text = spaced[1] + re.sub("[A-Za-z]", r"«\g<0>»", spaced[2])
    text, noun = _in_one_unit(text), ""
    words: list[str] = []
    measured = re.fullmatch(r"([^«]*?[\w})%°!]) ?((?:\^\{ ?|[(/] ?)?«.*)", text)
    if measured and _UNIT_TAIL.fullmatch(measured[2]) and not _NO_UNIT.search(measured[2]):
        text, words = measured[1], re.findall("«(.*?)»", measured[2].lower())
        noun = words[0] if re.fullmatch(r"«\w+»", measured[2]) else ""
    scale = f"«{words[0]}»" if words and f"«{words[0]}»" in _SCALES else ""
    if re.fullmatch(r"(?:[^%°+\-]|(?<![\w})] )(?<![\w})])-)*[%°]", text) and not re.search(
        r"\\(?:sin|cos|tan|cot|sec|csc)", text
    ):
        text, scale = text[:-1].strip(), text[-1]
    units = frozenset(filter(None, map(unit_of, words)))
    if based := re.fullmatch(r"(-?\d[\dA-F.]*)_\{(\w+)\}(\d?)", text):
        return Quantity(based[1], scale, units, based[2] + based[3])
    return Quantity(text, scale, units, noun=noun)


def _in_one_unit(text: str) -> str:
    """`1 hour 20 minutes` as `80 minutes`."""
    both = _TWO_UNITS.fullmatch(text)
    times = ratio(unit_of(both[2].lower()), unit_of(both[4].lower())) if both else None
    if both and times and int(both[3]) < times:
        return f"{int(both[1]) * times + int(both[3])} «{both[4]}»"
    return text


@functools.lru_cache(maxsize=4096)
def expression(text: str) -> Any:
    """The exact value that tidied LaTeX stands for, or None."""
    if re.fullmatch(r"-?[0-9]{1,4000}(?:\.[0-9]{1,200})?", text):
        return sympy.Rational(text)
    latex = re.sub(r"«(\w{1,3})»", r"\1", text)
    if re.search(r"«|\\dots|\d \d|[,;=<>]|\d_|[({]{12}", latex):
        return None
    try:
        config = ConversionConfig(lowercase_symbols=False)
        parsed = latex2sympy(
            _unambiguous(latex), is_real=True, normalization_config=None, conversion_config=config
        )
        if not isinstance(parsed, sympy.Expr) or parsed.is_Matrix:
            return None
        exact = {number: sympy.Rational(str(number)) for number in parsed.atoms(sympy.Float)}
        with sympy.evaluate(False):
            parsed = parsed.xreplace({**exact, sympy.Symbol("i", real=True): sympy.I})
        return None if _too_large(parsed) else parsed.doit()
    except Exception:  # the parser raises plain Exception
        return None


def _unambiguous(latex: str) -> str:
    """The parser would read `2(3)` as a mixed number, `x(x+1)` as a call, and `da` as one name."""
    latex = re.sub(r"(\d*)\.(\d*)\\overline ?\{?(\d+)\}?", _repeating, latex)
    latex = re.sub(r"(?<=[\d)!]) ?(?=\(|\\binom)|(?<=\)) ?(?=\d|\\frac)", r"\\cdot ", latex)
    latex = re.sub(
        r"(\\[A-Za-z]+|[A-Za-z]) ?\(",
        lambda m: rf"{m[1]}\cdot (" if re.fullmatch(r"[a-ei-z]|\\pi", m[1]) else m[0],
        latex,
    )
    if r"\int" not in latex:
        latex = re.sub(r"(\\[A-Za-z]+)|d(?= ?[A-Za-z\\])", lambda m: m[1] or "{d}", latex)
    latex = re.sub(r"([\d.]+) ?°", r"(\\frac{\1\\pi}{180})", latex)
    return re.sub(r"([\d.]+) ?%", r"(\1/100)", latex)


def _repeating(match: re.Match[str]) -> str:
    whole, fixed, cycle = match.groups()
    above = int(whole + fixed + cycle) - int(whole + fixed or "0")
    return f"({above}/{'9' * len(cycle)}{'0' * len(fixed)})"


def _too_large(parsed: Any) -> bool:
    """Whether working it out would never end, as for 9^{9^{9^9}}. Inner parts are tried first."""
    for part in sympy.postorder_traversal(parsed):
        if part.is_Pow or isinstance(part, sympy.factorial):
            size = part.args[-1]
            if size.is_number and size.is_finite and abs(size.evalf()) > _MAX_EXPONENT:
                return True
    return False


def same_quantity(truth: Quantity, given: Quantity) -> bool:
    if truth.units and given.units and truth.units != given.units:
        times = ratio(unit_of(given.noun), unit_of(truth.noun))
        if times is None or truth.bare is None or given.bare is None:
            return False
        return same_expression(truth.bare, given.bare * sympy.Rational(times))
    if truth.base and given.base and truth.base != given.base:
        return False
    if truth.scale and given.scale and truth.scale != given.scale:
        return _same_number(truth, given, scaled=True)
    if wording(truth.text) == wording(given.text) and truth.scale == given.scale:
        return bool(wording(truth.text))
    if (one := _CLOCK.fullmatch(truth.text)) and (other := _CLOCK.fullmatch(given.text)):
        return one.groups() == other.groups()
    if _is_name(truth.text) or _is_name(given.text):
        return _letters(truth.text) == _letters(given.text)
    if truth.bare is None or given.bare is None:
        return False
    if truth.scale == given.scale:
        return _same_number(truth, given, scaled=False)
    if _same_number(truth, given, scaled=True):
        return True
    # `25` answers "what percent", but `0.25%` is not the share 0.25.
    share = given.scale == "%" and truth.bare.is_number and abs(truth.bare) < 1
    radians = given.scale == "°" and truth.bare.has(sympy.pi)
    return not share and not radians and _same_number(truth, given, scaled=False)


def wording(text: str) -> str:
    """For comparing as text: without spacing, and without the case of words."""
    text = re.sub(r"«\w{2,}»", lambda match: match[0].lower(), text)
    return re.sub(r"[«»]|(?<!\d) | (?!\d)", "", text)


def _is_name(text: str) -> bool:
    """A word or an option's letter, whose letters are not factors that may swap."""
    return bool(re.fullmatch(r"\(? ?(?:«\w+»[ '.-]*)+\)?|[A-Z]{3,}", text))


def _letters(text: str) -> str:
    return re.sub(r"^«(?:the|an?)» (?=«)|[«» ().]", "", text.lower())


def _same_number(truth: Quantity, given: Quantity, *, scaled: bool) -> bool:
    if truth.bare is None or given.bare is None:
        return False
    wanted, found = (truth.value, given.value) if scaled else (truth.bare, given.bare)
    if same_expression(wanted, found):
        return True
    if not all(value.is_number and value.is_real and value != 0 for value in (wanted, found)):
        return False
    # Each is taken in the other's scale, as 1/15 is for 6.67%.
    return _rounds(truth, found * truth.bare / wanted, given, is_truth=True) or _rounds(
        given, wanted * given.bare / found, truth, is_truth=False
    )


def _rounds(short: Quantity, exact: Any, other: Quantity, *, is_truth: bool) -> bool:
    """Whether a decimal is `exact` rounded, with enough digits to tell it from a near miss."""
    decimal = _DECIMAL.fullmatch(short.text)
    if not decimal:
        return False
    places, digits = len(decimal[2]), len((decimal[1] + decimal[2]).lstrip("0"))
    half = sympy.Integer(10) ** (int(decimal[3] or 0) - places) / 2
    if abs(exact - short.bare).evalf(30) > half * (1 + sympy.Rational(1, 10**20)):
        return False
    endless = not exact.is_Rational or pow(10, exact.q.bit_length(), exact.q) != 0
    if not is_truth:
        return endless and digits >= 4 and places >= 2
    # 2.5, 0.75 and 3.125 are far more often exact than rounded.
    fraction = sympy.Rational(f"0.{decimal[2]}")
    if fraction.q in (1, 2, 4, 8, 16) and (places < 2 or not decimal[2].endswith("0")):
        return False
    if endless:
        return digits >= 3 or (digits == 2 and places >= 2)
    return digits >= 3 and places >= 2


def same_expression(wanted: Any, found: Any) -> bool:
    if wanted == found:
        return not wanted.has(sympy.nan, sympy.zoo)
    if any(side.has(sympy.oo, -sympy.oo, sympy.zoo, sympy.nan) for side in (wanted, found)):
        return False
    wanted, found = _one_case(wanted, found)
    difference = wanted - found
    if difference.is_Rational:
        return bool(difference == 0)
    agreed = 0
    for point in sample_points(wanted, found):
        terms = [value_at(term, point) for term in sympy.Add.make_args(difference)]
        if None in terms:
            continue
        # Outside a real formula's domain, equal formulas may take different branches.
        if point and not difference.has(sympy.I) and not all(term.is_real for term in terms):
            continue
        if abs(sum(terms)) > max(map(abs, terms)) / 10 ** (_DIGITS - 15):
            return False
        agreed += 1
    if agreed >= (3 if difference.free_symbols else 1):
        return True
    return bool(verify(wanted, found, numeric_precision=_DIGITS, timeout_seconds=None))


def _one_case(*sides: Any) -> list[Any]:
    """`C` may stand for `c`, unless one side uses both."""
    names = [{symbol.name for symbol in side.free_symbols} for side in sides]
    if any(len({name.lower() for name in used}) < len(used) for used in names):
        return list(sides)
    lower = {
        sympy.Symbol(name, real=True): sympy.Symbol(name.lower(), real=True)
        for name in set().union(*names)
    }
    return [side.xreplace(lower) for side in sides]


def sample_points(*sides: Any) -> list[dict[Any, Any]]:
    """Always the same values for the variables: small, large and negative, or whole for counts."""
    symbols = sorted(set().union(*(side.free_symbols for side in sides)), key=str)
    if not symbols:
        return [{}]
    counts = any(
        side.has(*_WHOLE_ONLY) or any(power.base.is_negative for power in side.atoms(sympy.Pow))
        for side in sides
    )
    chance = random.Random(0)

    def value(symbol: Any, low: float, high: float) -> Any:
        if counts and symbol.name in "djklmnpqrN":
            return sympy.Integer(chance.randint(1, 24))
        return sympy.Float(chance.uniform(low, high), _DIGITS + 20)

    spans = [(0, 1), (1, 4), (-4, 4), (4, 30), (-1, 0), (-30, -1)] * (6 if counts else 3)
    return [{symbol: value(symbol, *span) for symbol in symbols} for span in spans]


def value_at(formula: Any, point: dict[Any, Any]) -> Any:
    """A finite number, or None."""
    try:
        value = formula.xreplace(point).evalf(_DIGITS)
    except (ArithmeticError, ValueError, TypeError):
        return None
    return (
        value if all(part.is_Number and part.is_finite for part in value.as_real_imag()) else None
    )

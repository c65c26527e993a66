"""The exact value of a quantity, worked out by SymPy, and when two of them are equal."""

import functools
import random
import re
from fractions import Fraction
from typing import Any

import sympy
from latex2sympy2_extended.latex2sympy2 import ConversionConfig, latex2sympy
from math_verify import verify

from verl_assets.shipped.maths.quantities import DEGREE, SCALES, Quantity, conversions, wording
from verl_assets.shipped.maths.question import Question

_DIGITS = 100
_MAX_EXPONENT = 10**6
_DECIMAL = re.compile(r"[-+]? ?(\d+)(?:\.(\d+))?(?: ?\\cdot ?10\^\{(-?\d{1,3})\})?")
_CLOCK = re.compile(r"0?(\d{1,2}) ?: ?([0-5]\d)")
_WHOLE_ONLY = (sympy.floor, sympy.ceiling, sympy.factorial, sympy.binomial, sympy.Mod)


def value_of(quantity: Quantity) -> Any:
    """Returns the value with its scale worked out, or None."""
    bare = expression(quantity.text)
    return bare * _exactly(SCALES[quantity.scale]) if quantity.scale and bare else bare


def _exactly(factor: Fraction) -> Any:
    radians = {DEGREE: sympy.pi / 180, 1 / DEGREE: 180 / sympy.pi}
    return radians.get(factor) or sympy.Rational(factor)


@functools.lru_cache(maxsize=4096)
def expression(text: str) -> Any:
    """The exact value that tidied LaTeX stands for, or None."""
    if re.fullmatch(r"-?[0-9]{1,4000}(?:\.[0-9]{1,200})?", text):
        return sympy.Rational(text)
    if fraction := re.fullmatch(r"(-?)\\frac\{([0-9]{1,999})\}\{([1-9][0-9]{0,999})\}", text):
        return sympy.Rational(int(fraction[1] + fraction[2]), int(fraction[3]))
    latex = re.sub(r"«(\w{1,3})»", r"\1", text)
    if re.search(r"«|\\dots|\d \d|[,;<>]|(?<!_\{[a-z])=|\d_|[({]{12}", latex):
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


def same_quantity(truth: Quantity, given: Quantity, question: Question) -> bool:
    factors = conversions(truth, given, question)
    if 1 in factors and wording(truth.text) == wording(given.text):
        return bool(wording(truth.text))
    if (one := _CLOCK.fullmatch(truth.text)) and (other := _CLOCK.fullmatch(given.text)):
        return 1 in factors and one.groups() == other.groups()
    if _is_name(truth.text) or _is_name(given.text):
        return 1 in factors and _letters(truth.text) == _letters(given.text)
    return any(_same_number(truth, given, _exactly(factor), question) for factor in factors)


def _is_name(text: str) -> bool:
    """A word or an option's letter, whose letters are not factors that may swap."""
    return bool(re.fullmatch(r"\(? ?(?:«\w+»[ '.-]*)+\)?|[A-Z]{3,}", text))


def _letters(text: str) -> str:
    return re.sub(r"^«(?:the|an?)» (?=«)|[«» ().]", "", text.lower())


def _same_number(truth: Quantity, given: Quantity, factor: Any, question: Question) -> bool:
    wanted, found = expression(truth.text), expression(given.text)
    if wanted is None or found is None:
        return False
    if same_expression(wanted, found * factor):
        return True
    if not all(value.is_number and value.is_real and value != 0 for value in (wanted, found)):
        return False
    if question.asks_for_exact_value and not question.asks_for_rounding:
        return False
    # Each is taken in the other's scale, as 1/15 is for 6.67%.
    if _DECIMAL.fullmatch(truth.text):
        # The dataset rounded of its own accord. Where the question asks for it, the reply must too.
        may_be_rounded = not (question.asks_for_rounding or question.is_arithmetic)
        return may_be_rounded and _rounds(truth.text, found * factor, least_digits=3)
    if question.places is not None:
        return _rounded_to(given.text, wanted / factor) == question.places
    return _rounds(given.text, wanted / factor, least_digits=4)


def _rounded_to(text: str, exact: Any) -> int | None:
    """Returns the decimal places of the text, if it is `exact` rounded to those."""
    if not (decimal := _DECIMAL.fullmatch(text)):
        return None
    places = len(decimal[2] or "")
    half = sympy.Integer(10) ** (int(decimal[3] or 0) - places) / 2
    is_near = abs(exact - expression(text)).evalf(30) <= half * (1 + sympy.Rational(1, 10**20))
    return places if is_near else None


def _rounds(text: str, exact: Any, least_digits: int) -> bool:
    """Tells whether a decimal is an endless one rounded, with enough digits to be no near miss."""
    decimal = _DECIMAL.fullmatch(text)
    if not decimal or not (places := _rounded_to(text, exact)):
        return False
    is_endless = not exact.is_Rational or pow(10, exact.q.bit_length(), exact.q) != 0
    digits = len((decimal[1] + decimal[2]).lstrip("0"))
    # 12.5, 2.75 and 3.125 are far more often exact than rounded.
    looks_exact = 16 % sympy.Rational(f"0.{decimal[2]}").q == 0
    is_enough = digits >= least_digits and (places >= 2 or least_digits < 4)
    return is_endless and is_enough and not (looks_exact and least_digits < 4)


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

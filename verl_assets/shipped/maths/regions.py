"""Sets of real numbers, however they are written: intervals, unions, inequalities, set-builders."""

import functools
import re
from typing import Any

import sympy

from verl_assets.shipped.maths.quantities import Quantity
from verl_assets.shipped.maths.structure import (
    Answer,
    Chain,
    Listing,
    Named,
    Ordered,
    SetBuilder,
)
from verl_assets.shipped.maths.values import same_expression, value_of

REVERSED = {"<": ">", ">": "<", r"\le": r"\ge", r"\ge": r"\le", r"\ne": r"\ne", "=": "="}
_OPERATIONS = {
    r"\cup": sympy.Union,
    r"\cap": sympy.Intersection,
    r"\setminus": sympy.Complement,
    "-": sympy.Complement,
}
_REALS = re.compile(r"\\mathbb\{R\}|«(?:all|any)» (?:«real» «numbers?»|«reals»)", re.IGNORECASE)
_LINE = sympy.Interval(-sympy.oo, sympy.oo)


class NoRegionError(Exception):
    pass


def is_region(answer: Answer) -> bool:
    """Whether it can be nothing else. `(1, 2)` may be a point."""
    if isinstance(answer, Chain):
        return not answer.signs or not set(answer.signs) <= {"=", r"\approx"}
    if isinstance(answer, Listing):
        return any(map(is_region, answer.items))
    if isinstance(answer, Named):
        return is_region(answer.value)
    if isinstance(answer, Quantity):
        return bool(_REALS.fullmatch(answer.text))
    return isinstance(answer, SetBuilder)


def same_region(truth: Answer, given: Answer) -> bool:
    """Raises NoRegionError unless both are sets of values of one variable."""
    variables: set[str] = set()
    try:
        wanted, found = (_pieces(_region(side, variables)) for side in (truth, given))
    except (TypeError, ValueError) as error:  # such as an end that is not real
        raise NoRegionError from error
    if len(variables) > 1:
        raise NoRegionError

    def within(pieces: list[Any], others: list[Any]) -> bool:
        return all(any(_same_piece(piece, other) for other in others) for piece in pieces)

    return within(wanted, found) and within(found, wanted)


def _same_piece(one: Any, other: Any) -> bool:
    return one[2:] == other[2:] and all(map(same_expression, one[:2], other[:2]))


def _pieces(region: Any) -> list[Any]:
    if isinstance(region, sympy.Union):
        return [piece for part in region.args for piece in _pieces(part)]
    if isinstance(region, sympy.FiniteSet):
        return [(point, point, False, False) for point in region.args]
    if isinstance(region, sympy.Interval):
        return [region.args]
    raise NoRegionError


def _region(answer: Answer, variables: set[str]) -> Any:
    if isinstance(answer, Named):
        variables.add(answer.name.lower())
        return _region(answer.value, variables)
    if isinstance(answer, SetBuilder):
        return _region(answer.condition, set())
    if isinstance(answer, Quantity):
        whole = _REALS.fullmatch(answer.text) or answer.text == "R"
        return _LINE if whole else sympy.FiniteSet(_end(answer))
    if isinstance(answer, Ordered):
        if len(answer.items) != 2 or len(answer.brackets) != 2:
            raise NoRegionError
        low, high = map(_end, answer.items)
        return _interval(low, high, answer.brackets[0] == "(", answer.brackets[1] == ")")
    if isinstance(answer, Chain) and not set(answer.signs) <= _OPERATIONS.keys():
        return _solved(answer, variables)
    parts = [_region(item, variables) for item in answer.items]
    if isinstance(answer, Chain):
        steps = zip(answer.signs, parts[1:], strict=True)
        return functools.reduce(lambda to, step: _OPERATIONS[step[0]](to, step[1]), steps, parts[0])
    # `x > 0, x ≠ 1` means both, and `x < 0, x > 1` either.
    common = sympy.Intersection(*parts) if parts and answer.joint in (",", ";", "and") else None
    return sympy.Union(*parts) if common is None or common.is_empty else common


def _interval(low: Any, high: Any, left_open: bool, right_open: bool) -> Any:
    interval = sympy.Interval(low, high, left_open, right_open)
    if interval.is_empty:
        raise NoRegionError
    return interval


def _end(answer: Answer) -> Any:
    if not isinstance(answer, Quantity) or (value := value_of(answer)) is None:
        raise NoRegionError
    return value


def _around(inside: Any, sign: str, radius: Any, variables: set[str]) -> Any:
    """`|x| > 1` or `|x - 2| ≤ 3`."""
    offset, variable = inside.as_coeff_Add()
    if not variable.is_Symbol or sign not in ("<", ">", r"\le", r"\ge"):
        raise NoRegionError
    variables.add(variable.name.lower())
    is_open = sign in ("<", r"\ge")
    near = _interval(-offset - radius, -offset + radius, is_open, is_open)
    return near if sign in ("<", r"\le") else _LINE - near


def _solved(chain: Chain, variables: set[str]) -> Any:
    """`x > 1`, `1 < x` or `1 < x ≤ 2`."""
    terms, signs = list(map(_end, chain.items)), list(chain.signs)
    if len(terms) == 2 and isinstance(terms[0], sympy.Abs) and terms[1].is_positive:
        return _around(terms[0].args[0], signs[0], terms[1], variables)
    if not set(signs) <= REVERSED.keys() - {"="} or len(terms) > 3:
        raise NoRegionError
    if signs[0] in (">", r"\ge") if len(terms) == 3 else not terms[0].is_Symbol:
        terms, signs = terms[::-1], [REVERSED[sign] for sign in reversed(signs)]
    variable = terms.pop(len(terms) - 2)
    if not variable.is_Symbol or any(term.has(variable) for term in terms):
        raise NoRegionError
    variables.add(variable.name.lower())
    if len(terms) == 2:
        if not set(signs) <= {"<", r"\le"}:
            raise NoRegionError
        return _interval(terms[0], terms[1], signs[0] == "<", signs[1] == "<")
    below = sympy.Interval(-sympy.oo, terms[0], True, signs[0] != r"\le")
    above = sympy.Interval(terms[0], sympy.oo, signs[0] != r"\ge", True)
    return {"<": below, r"\le": below, ">": above, r"\ge": above}.get(signs[0], below | above)

"""Whether two answers that have been read into their structure are equal."""

import contextlib
import itertools
import re
from collections.abc import Sequence
from typing import Any

import sympy

from verl_assets.shipped.maths.quantities import Quantity
from verl_assets.shipped.maths.question import Question
from verl_assets.shipped.maths.regions import (
    REVERSED,
    NoRegionError,
    is_region,
    same_region,
)
from verl_assets.shipped.maths.structure import Answer, Chain, Listing, Named, Ordered, read
from verl_assets.shipped.maths.values import (
    same_expression,
    same_quantity,
    sample_points,
    value_at,
    value_of,
)

_NAME = r"«?[A-Z]{1,4}»?(?:_\{[^{}]*\})?"
_RATIO_OF_NAMES = re.compile(rf"{_NAME} ?[:/] ?{_NAME}|\\frac\{{{_NAME}\}}\{{{_NAME}\}}")


def same(truth: Answer, given: Answer, question: Question) -> bool:
    if is_region(truth) or is_region(given):
        with contextlib.suppress(NoRegionError):
            return same_region(truth, given)
    if _is_working(given):
        return _is_sound(given, question) and same(truth, _result(given), question)
    if _is_working(truth):
        return any(same(step, given, question) for step in _results(truth))
    if isinstance(truth, Named) or isinstance(given, Named):
        return _same_named(truth, given, question)
    if isinstance(truth, Chain) or isinstance(given, Chain):
        return _same_chain(truth, given, question)
    if isinstance(truth, Listing) or isinstance(given, Listing):
        return _same_listing(truth, given, question)
    if isinstance(truth, Ordered) and isinstance(given, Ordered):
        return _same_ordered(truth, given, question)
    if isinstance(truth, Quantity) and isinstance(given, Quantity):
        return same_quantity(truth, given, question)
    return truth == given


def _in_order(truths: Sequence[Answer], givens: Sequence[Answer], question: Question) -> bool:
    return len(truths) == len(givens) and all(
        same(*pair, question) for pair in zip(truths, givens, strict=True)
    )


def _in_any_order(truths: Sequence[Answer], givens: Sequence[Answer], question: Question) -> bool:
    if len(truths) != len(givens):
        return False
    left = list(givens)
    for truth in truths:
        match = (
            truth if truth in left else next((g for g in left if same(truth, g, question)), None)
        )
        if match is None:
            return False
        left.remove(match)
    return True


def _formula(answer: Answer) -> Any:
    return value_of(answer) if isinstance(answer, Quantity) else None


def _is_working(answer: Answer) -> bool:
    """One value in several forms, as `1/3 ≈ 0.33` is, and not an equation."""
    if not isinstance(answer, Chain) or not answer.signs or is_region(answer):
        return False
    first, last = _formula(answer.items[0]), _formula(answer.items[-1])
    if r"\approx" in answer.signs or len(answer.items) > 2:
        return True
    if first is None or last is None:
        return False
    return (first.is_number and last.is_number) or same_expression(first, last)


def _results(chain: Any) -> list[Answer]:
    """The last exact form, and what it is rounded to."""
    return list(chain.items[[*chain.signs, r"\approx"].index(r"\approx") :])


def _result(chain: Any) -> Answer:
    exact, *rounded = _results(chain)
    return exact if not rounded or is_number(exact) else rounded[0]


def is_number(answer: Answer) -> bool:
    return _formula(answer) is not None and bool(_formula(answer).is_number)


def _is_sound(chain: Any, question: Question) -> bool:
    """`3 = 4` and `3 ≈ 7` name two answers."""
    numbers = [item for item in chain.items if is_number(item)]
    for one, other in itertools.pairwise(numbers):
        near = abs(_formula(one) - _formula(other)).evalf() <= abs(_formula(one)).evalf() / 20
        if not (near if r"\approx" in chain.signs else same(other, one, question)):
            return False
    return True


def _same_named(truth: Answer, given: Answer, question: Question) -> bool:
    if isinstance(truth, Named) and isinstance(given, Named):
        if _same_name(truth.name, given.name):
            return same(truth.value, given.value, question)
        return _same_chain(_equation(truth), _equation(given), question)
    named, other = (truth, given) if isinstance(truth, Named) else (given, truth)
    assert isinstance(named, Named)
    if isinstance(named.value, Listing) and named.value.items[1:] and isinstance(other, Ordered):
        return False  # two values of one variable are no point, and no interval
    plain = named.value
    if isinstance(other, Chain) and other.signs == ("=",):
        plain = _equation(named)
    elif isinstance(other, Listing) and _names(other) and isinstance(named.value, Ordered):
        names = re.split(r",(?![^(]*\))", named.name[1:-1])
        if len(names) == len(named.value.items):
            plain = Listing(tuple(map(Named, names, named.value.items)), ",")
    return same(plain, given, question) if named is truth else same(truth, plain, question)


def _same_name(one: str, other: str) -> bool:
    """`x` is not `y`. A function may be called `y`, and a quantity by a word."""
    names = {one.lower(), other.lower()}
    if len(names) == 1 or any(re.fullmatch("[a-z]{4,}", name) for name in names):
        return not (any("max" in n for n in names) and any("min" in n for n in names))
    return "y" in names and any(name.endswith("(x)") for name in names)


def _equation(named: Named) -> Chain:
    return Chain((read(named.name), named.value), ("=",))


def _names(listing: Listing) -> list[str]:
    """The names, if each item has one of its own."""
    names = [item.name for item in listing.items if isinstance(item, Named)]
    return names if len(set(names)) == len(listing.items) else []


def _nouns(listing: Listing) -> dict[str, Answer]:
    """The items by what they count, if each counts something of its own."""
    counts = [item for item in listing.items if isinstance(item, Quantity) and item.noun]
    found: dict[str, Answer] = {count.noun.removesuffix("s"): count for count in counts}
    return found if len(found) == len(listing.items) else {}


def _by_position(listing: Listing) -> list[Answer]:
    """`y = 2, x = 1` is the point (1, 2). Names that are no run of letters stay as written."""
    names = _names(listing)
    if names and "".join(sorted(names)) in "abcdefghijklmnopqrstuvwxyz":
        return [listing.items[names.index(name)] for name in sorted(names)]
    return list(listing.items)


def _same_listing(truth: Answer, given: Answer, question: Question) -> bool:
    if isinstance(truth, Listing) and isinstance(given, Listing):
        if _names(truth) and not _names(given):
            return given.joint != "or" and _in_order(truth.items, given.items, question)
        wanted, found = _nouns(truth), _nouns(given)
        if wanted and wanted.keys() == found.keys():  # 12 boys and 8 girls
            return all(same(item, found[noun], question) for noun, item in wanted.items())
        if _keeps_order(truth, question) and not _names(truth):
            return given.joint != "or" and _in_order(truth.items, _by_position(given), question)
        return _in_any_order(truth.items, given.items, question)
    listing, other = (truth, given) if isinstance(truth, Listing) else (given, truth)
    assert isinstance(listing, Listing)
    if len(listing.items) == 1:
        ours, theirs = list(listing.items), [other]
    elif isinstance(other, Ordered) and listing.joint in (",", ";", "and") and _is_tuple(other):
        ours, theirs = _by_position(listing), list(other.items)
    else:
        return False
    return (
        _in_order(ours, theirs, question) if listing is truth else _in_order(theirs, ours, question)
    )


def _keeps_order(truth: Listing, question: Question) -> bool:
    """Parts divided by `;` answer one blank each. A set, or a list of points, has no order."""
    are_values = all(isinstance(item, Quantity) for item in truth.items)
    return truth.joint == ";" or (
        truth.joint in (",", "and") and are_values and question.asks_for_order
    )


def _is_tuple(answer: Ordered) -> bool:
    return answer.brackets in ("()", "vector", "matrix") or (
        answer.brackets == "[]" and (len(answer.items) > 2 or isinstance(answer.items[0], Ordered))
    )


def _same_ordered(truth: Ordered, given: Ordered, question: Question) -> bool:
    kinds = {truth.brackets, given.brackets}
    if kinds == {"ratio"} and len(truth.items) == len(given.items):
        ours, theirs = list(map(_formula, truth.items)), list(map(_formula, given.items))
        if None not in ours + theirs and ours[0] != 0 and theirs[0] != 0:
            pairs = zip(ours, theirs, strict=True)
            return all(same_expression(a * theirs[0], b * ours[0]) for a, b in pairs)
    alike = len(kinds) == 1 or kinds == {"vector", "[]"} or (_is_tuple(truth) and _is_tuple(given))
    return alike and _in_order(truth.items, given.items, question)


def _ascending(chain: Chain) -> Chain:
    if not chain.signs or not set(chain.signs) <= {">", r"\ge", "="}:
        return chain
    return Chain(chain.items[::-1], tuple(REVERSED[sign] for sign in reversed(chain.signs)))


def _same_chain(truth: Answer, given: Answer, question: Question) -> bool:
    if isinstance(truth, Chain) and isinstance(given, Chain):
        truth, given = _ascending(truth), _ascending(given)
        if truth.signs != given.signs:
            return False
        if set(truth.signs) == {r"\cup"}:
            return _in_any_order(truth.items, given.items, question)
        return _in_order(truth.items, given.items, question) or _same_relation(truth, given)
    if isinstance(given, Chain) and given.signs == ("=",) and isinstance(given.items[0], Quantity):
        # `a + b = 5` gives the sum. `2x = 5` is an equation that is not yet solved.
        plain = not re.search(r"(?<![\w{])\d", given.items[0].text)
        return plain and same(truth, given.items[1], question)
    if isinstance(truth, Chain) and truth.signs == ("=",):
        return _solves_for_y(truth, _formula(given)) or (
            _names_a_ratio(truth.items[0]) and same(truth.items[1], given, question)
        )
    if isinstance(truth, Chain) and isinstance(given, Listing) and len(truth.items) > 2:
        return set(truth.signs) in ({"<"}, {">"}) and _in_order(truth.items, given.items, question)
    return False


def _names_a_ratio(side: Answer) -> bool:
    """The left side of `AB:CD = 7:32` says what was asked for, and is no part of the answer."""
    return isinstance(side, Quantity) and bool(_RATIO_OF_NAMES.fullmatch(side.text))


def _difference(chain: Chain) -> Any:
    sides = list(map(_formula, chain.items))
    return None if len(sides) != 2 or None in sides else sides[0] - sides[1]


def _same_relation(truth: Chain, given: Chain) -> bool:
    """One is the other times a constant, which for an inequality is positive."""
    wanted, found = _difference(truth), _difference(given)
    if wanted is None or found is None or not wanted.free_symbols or truth.signs[0] not in REVERSED:
        return False
    values = (value_at(wanted / found, point) for point in sample_points(wanted, found))
    ratios = [ratio for ratio in values if ratio is not None]
    if len(ratios) < 3 or not ratios[0].is_real or ratios[0] == 0:
        return False
    constant = all(abs(ratio / ratios[0] - 1) < 1e-60 for ratio in ratios)
    return constant and (truth.signs[0] in ("=", r"\ne") or bool(ratios[0] > 0))


def _solves_for_y(equation: Chain, formula: Any) -> bool:
    y, difference = sympy.Symbol("y", real=True), _difference(equation)
    if formula is None or difference is None or not formula.free_symbols:
        return False
    linear = difference.has(y) and not difference.diff(y).has(y)
    return linear and same_expression(-difference.subs(y, 0) / difference.diff(y), formula)

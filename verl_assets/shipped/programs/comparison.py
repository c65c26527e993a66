"""Whether what a program printed or returned is what a test expects."""

import math
import re
from typing import Any

TOLERANCE = 1e-6
"""Absolute or relative, and only for decimals."""
_DECIMAL_TOKEN = re.compile(r"[-+]?(?:(?:\d+\.\d*|\.\d+)(?:[eE][-+]?\d+)?|\d+[eE]-\d+)", re.ASCII)
_NUMBER_TOKEN = re.compile(r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?", re.ASCII)


def has_decimals(outputs: list[str]) -> bool:
    tokens = (token for output in outputs if "." in output for token in output.split())
    return any(map(_DECIMAL_TOKEN.fullmatch, tokens))


def same_tokens(expected: str, printed: str, *, among_decimals: bool = False) -> bool:
    """Spacing and line breaks do not count, and a whole number must be spelled as expected.

    `among_decimals` says that the problem's other answers are decimals, so `2` stands for `2.0`.
    """
    wanted, given = expected.split(), printed.split()
    return len(wanted) == len(given) and all(
        one == other or _is_close_token(one, other, among_decimals)
        for one, other in zip(wanted, given, strict=True)
    )


def _is_close_token(expected: str, printed: str, among_decimals: bool) -> bool:
    if not (_NUMBER_TOKEN.fullmatch(expected) and _NUMBER_TOKEN.fullmatch(printed)):
        return False
    if _DECIMAL_TOKEN.fullmatch(expected):
        return _is_close(float(expected), float(printed))
    is_decimal = among_decimals and _DECIMAL_TOKEN.fullmatch(printed)
    # A float holds 15 digits exactly.
    is_short = len(expected) <= 15
    return bool(is_decimal and is_short and abs(float(expected) - float(printed)) <= TOLERANCE)


def _is_close(expected: float, given: float) -> bool:
    return math.isfinite(expected) and abs(expected - given) <= TOLERANCE * max(1, abs(expected))


def same_value(expected: Any, returned: Any) -> bool:
    """Python's equality of two values read from JSON, with the tolerance for an expected float."""
    if isinstance(expected, list) and isinstance(returned, list):
        return len(expected) == len(returned) and all(map(same_value, expected, returned))
    if isinstance(expected, dict) and isinstance(returned, dict):
        has_keys = expected.keys() == returned.keys()
        return has_keys and all(same_value(expected[key], returned[key]) for key in expected)
    if expected == returned:
        return True
    is_number = type(returned) is float or (type(returned) is int and abs(returned) < 1e300)
    return isinstance(expected, float) and is_number and _is_close(expected, returned)


def same_results(expected: list[Any], returned: list[Any]) -> bool:
    """APPS wraps the results of some problems in a list each, and does not say which."""
    return same_value(expected, returned) or same_value(expected, [[each] for each in returned])

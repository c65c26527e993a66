"""Lists and mappings that were saved as text, as in a cell of a CSV file."""

import ast
import contextlib
import re
from typing import Any

from verl_assets.records.values import parsed

_PRINTED = re.compile(r"""\s*[\[{]\s*['"{]""")
_NOT_A_LITERAL = (ValueError, SyntaxError, TypeError, RecursionError, MemoryError)


def structure(value: Any) -> Any:
    """What JSON text, or Python's own print of a list or dict, stands for. Else the value."""
    value = parsed(value)
    if isinstance(value, str) and _PRINTED.match(value):
        with contextlib.suppress(*_NOT_A_LITERAL):
            return ast.literal_eval(value.strip())
    return list(value) if isinstance(value, tuple) else value

"""Values as they pass between the tests and the program: as plain data, with no behaviour."""

import collections
import decimal
import fractions
from collections.abc import Callable
from typing import Any

_COLLECTIONS: dict[str, Any] = {
    kind.__name__: kind for kind in (list, tuple, set, frozenset, collections.deque)
}
_SCALARS: dict[str, tuple[Any, Callable[[Any], str], Callable[[str], Any]]] = {
    "int": (int, lambda value: hex(int.__int__(value)), lambda text: int(text, 16)),
    "float": (float, float.__repr__, float),
    "complex": (complex, complex.__repr__, complex),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "bytearray": (bytearray, bytearray.hex, bytearray.fromhex),
    "fraction": (fractions.Fraction, str, fractions.Fraction),
    "decimal": (decimal.Decimal, str, decimal.Decimal),
}


def encode(value: Any, refer: Callable[[Any], int]) -> Any:
    """`refer` gives a number for any other object, which stays on its own side."""
    if value is None or isinstance(value, (bool, str)):
        return value
    if type(value).__module__ == "numpy" and hasattr(value, "tolist"):
        return encode(value.tolist(), refer)
    for name, (kind, spell, _) in _SCALARS.items():
        if isinstance(value, kind):
            return [name, spell(value)]
    if isinstance(value, dict):
        return ["dict", [encode(item, refer) for item in value.items()]]
    for name, kind in _COLLECTIONS.items():
        if isinstance(value, kind):
            return [name, [encode(item, refer) for item in value]]
    return ["object", refer(value)]


def decode(data: Any, resolve: Callable[[int], Any]) -> Any:
    if data is None or isinstance(data, (bool, str)):
        return data
    name, content = data
    if name == "object":
        return resolve(content)
    if name in _SCALARS:
        return _SCALARS[name][2](content)
    return (dict if name == "dict" else _COLLECTIONS[name])(decode(x, resolve) for x in content)

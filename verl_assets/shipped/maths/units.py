"""The units that an answer may name, and the sizes of those that convert into each other."""

from fractions import Fraction

_NAMES = (
    "mm millimeter millimetre|cm centimeter centimetre|m meter metre|km kilometer kilometre|"
    "in inch inche|ft foot feet|yd yard|mi mile|mph|mg milligram|g gram|kg kilogram|lb pound|"
    "oz ounce|ml milliliter millilitre|l liter litre|s sec second|min minute|h hr hour|day|week|"
    "month|year yr|dollar usd|cent|euro|c celsius|f fahrenheit|k kelvin|j joule|kj|n newton|"
    "w watt|kw|v volt|rad radian|am|pm|bc|ad|north|south|east|west|left|right|up|down|"
    "clockwise|counterclockwise|increase gain profit|decrease loss"
)
_UNITS = {name: names.split()[0] for names in _NAMES.split("|") for name in names.split()}
_FAMILIES = (
    {"mm": 1, "cm": 10, "m": 1000, "km": 10**6},
    {"in": 1, "ft": 12, "yd": 36, "mi": 63360},
    {"mg": 1, "g": 1000, "kg": 10**6},
    {"oz": 1, "lb": 16},
    {"ml": 1, "l": 1000},
    {"s": 1, "min": 60, "h": 3600, "day": 86400, "week": 604800},
    {"month": 1, "year": 12},
    {"cent": 1, "dollar": 100},
    {"j": 1, "kj": 1000},
    {"w": 1, "kw": 1000},
)


def unit_of(word: str) -> str | None:
    """One spelling for a lower-case word that is a unit. `ms` is not the plural of `m`."""
    return _UNITS.get(word) or (_UNITS.get(word.removesuffix("s")) if len(word) > 2 else None)


def ratio(unit: str | None, other: str | None) -> Fraction | None:
    """How many of `other` one `unit` is, if they measure the same thing."""
    sizes = next((each for each in _FAMILIES if unit in each and other in each), None)
    return Fraction(sizes[str(unit)], sizes[str(other)]) if sizes else None

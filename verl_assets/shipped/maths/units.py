"""The units that an answer or a question may name, and the sizes of those that convert."""

import re
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

_NAMES = {
    "length": "mm millimeter millimetre|cm centimeter centimetre|m meter metre|"
    "km kilometer kilometre|in inch inche|ft foot feet|yd yard|mi mile",
    "mass": "mg milligram|g gram|kg kilogram|lb pound|oz ounce|ton tonne",
    "volume": "ml milliliter millilitre|l liter litre|cup|pint|quart|gal gallon",
    "time": "ms millisecond|s sec second|min minute|h hr hour|day|week|month|year yr",
    "money": "dollar usd|cent|euro",
    "temperature": "c celsius|f fahrenheit|k kelvin",
    "energy": "j joule|kj kilojoule",
    "power": "w watt|kw kilowatt",
    "force": "n newton",
    "voltage": "v volt",
    "angle": "rad radian|degree",
}
_SENSES = (
    "am|pm|bc|ad|north|south|east|west|left|right|up|down|clockwise|counterclockwise|"
    "increase gain profit|decrease loss"
)
_SPELLINGS = {
    name: names.split()[0]
    for names in "|".join([*_NAMES.values(), _SENSES]).split("|")
    for name in names.split()
}
DIMENSIONS = {
    names.split()[0]: dimension for dimension, units in _NAMES.items() for names in units.split("|")
}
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
_POWERS = {"square": 2, "sq": 2, "squared": 2, "2": 2, "cubic": 3, "cubed": 3, "3": 3}
_PER = ("per", "/", "a", "an", "each", "every")
_TOKEN = re.compile(r"[^\W\d_]+|-?\d|/")
_RATES = {"mph": "mi / h", "kph": "km / h", "kmph": "km / h"}


class Unit(NamedTuple):
    """What a value is measured in, such as square centimetres or miles per hour."""

    name: str
    power: int = 1
    per: str = ""

    def agrees_with(self, other: "Unit") -> bool:
        """Either may leave out its rate: "how many hours a day" is answered in hours."""
        return self[:2] == other[:2] and (self.per == other.per or not (self.per and other.per))


def spelling_of(word: str) -> str:
    """Returns one spelling for a lower-case word that is a unit or a direction, or else ''."""
    return _SPELLINGS.get(word) or (_SPELLINGS.get(word[:-1], "") if word[2:][-1:] == "s" else "")


def unit_words(text: str) -> list[str]:
    """Splits text into the lower-case words, slashes and exponents that `leading_unit` reads."""
    return [
        part for word in _TOKEN.findall(text.lower()) for part in _RATES.get(word, word).split()
    ]


def leading_unit(words: Sequence[str]) -> Unit | None:
    """Returns the unit that the words begin with, if they do."""
    rest, power = [*words, "", "", ""], 1
    if rest[0] in _POWERS:
        power = _POWERS[rest.pop(0)]
    name = spelling_of(rest[0])
    if name not in DIMENSIONS or (rest.pop(0) == "in" and rest[0].isalpha() and rest[0] != "per"):
        return None
    if rest[0] in _POWERS:
        power = _POWERS[rest.pop(0)]
    per = rest[1] if rest[0] in _PER else rest[0] if rest[1].startswith("-") else ""
    is_squared = {"2", "-2", "squared"} & {*rest[1:3]}
    return Unit(name, power, spelling_of(per) + "^2" * bool(spelling_of(per) and is_squared))


def ratio(unit: Unit | None, other: Unit | None) -> Fraction | None:
    """Returns how many of `other` one `unit` is, if they measure the same thing."""
    if unit is None or other is None or unit[1:] != other[1:]:
        return None
    sizes = next((each for each in _FAMILIES if unit.name in each and other.name in each), None)
    return Fraction(sizes[unit.name], sizes[other.name]) ** unit.power if sizes else None


def senses(words: Sequence[str]) -> frozenset[str]:
    """Returns the words that give a value its direction, such as `pm`, `north` or `loss`."""
    return frozenset(map(spelling_of, words)) - DIMENSIONS.keys() - {""}

"""What a question says about the form of its answer: its unit, its rounding and its order."""

import re
from functools import cached_property

from verl_assets.shipped.maths.spelling import NUMBER_WORDS
from verl_assets.shipped.maths.units import DIMENSIONS, Unit, leading_unit, spelling_of, unit_words

_LONGEST = 6000
_MARKUP = re.compile(r"(?s)\[asy\].*?\[/asy\]|\\(?:text[a-z]*|mathrm|mbox)\b|\\[ ,;()]|[${}~]")
_SENTENCE_END = re.compile(r"(?<=[.?!])\s+(?=[A-Z(])|(?<=[\u3002\uff1f])|\n(?=[A-Z])| (?=Let's )")
_ABOUT_THE_REPLY = re.compile(
    r"(?s)(?!.*[\d?]).*(?:step.by.step|\\boxed|####|<answer>|<think>|answer:|reasoning process)"
)
_ASKS = re.compile(
    r"\?|\uff1f|__|\b(?:what|how|find|compute|calculate|determine|evaluate|express|give|write|state"
    r"|convert|round|enter|answer|list|sort|order|arrange|simplify|expand|factor\w*|solve)\b"
)
_PROBLEM = re.compile(
    r"[?=\uff1f\u3040-\u9fff]|__|\d\D+\d"
    r"|\b(?:what|how|find|compute|calculate|determine|evaluate|convert|simplify|count|solve)\b"
)
_UNIT_FOLLOWS = re.compile(
    r"\b(?:how many|number of)(?: (?:more|fewer|less|total|whole|full|extra|additional))*\b"
    r"|\b(?:in|into|to)\b(?= (?:[a-z]+s|feet|square|cubic|[ckm]m|k[gj]|ml|mph|ft|m|g)\b)|__+"
)
_PERCENT = re.compile(
    r"(?<![\d ]) *\bper ?cent|percentage|(?:^|[^\d\s\\}]) *\\?%|百分之几|百分[比率数]|パーセント"
)
_SHARE = re.compile(
    r"\b(?:probability|chance|likel\w+|concentration|efficiency|rate of (?:interest|return))\b"
    r"|\b(?:interest|tax|growth|discount|success|pass|annual) rate\b|[^速]率"
)
_SHARE_OR_AMOUNT = re.compile(
    r"\b(?:rate|share|discount|interest|increase|decrease|change|profit|gain|loss|margin|yield"
    r"|return|score|grade|average|charge|error|tax|growth)\b"
)
_PLACES = {"tenth": 1, "hundredth": 2, "cent": 2, "penny": 2, "thousandth": 3}
_ROUNDING = re.compile(
    r"\bnearest (?P<nearest>\w+)|\b(?P<count>\d|one|two|three|four|five|six) "
    r"(?:decimal|d\.?p\b|(?:digits?|places?) after)|\bround(?:ed)?(?: (?:to|off|your|the)\b| \d)"
    r"|significant (?:fig|digit)|精确到|保留"
)
_EXACT = re.compile(
    r"\bexact (?:value|form|answer|number|decimal)|\bexactly[.?]|\bfraction\b|radical form"
    r"|in terms of|lowest terms|simplest form|as a (?:terminating )?decimal"
)
_ORDER = re.compile(
    r"\b(?:(?:in|de)creasing|(?:a|de)scending|that|this|the same|numerical) order"
    r"|in order(?! to| for)"
    r"|\b(?:least|smallest|lowest|greatest|largest|highest) to (?:the )?[a-z]+st\b|respectively"
    r"|\b(?:sort|arrange|rank)\b|^order\b|\bcoordinates\b"
    r"|\b(?:find|are|determine|compute|for|values? of) [a-z](?:, [a-z])*,? and [a-z] ?[.?:]"
    r"|\b(?:first|next) \w+ terms|\band then the\b"
    r"|\b(?:find|give|determine|compute|what (?:is|are)) "
    r"(?:the|its) (?!m[ia][nx]|positive|real)[a-z]+ and (?:the |its )?[a-z]+(?: of\b|[.?])"
    r"|从[小大]到|分别|依次"
)
_SEVERAL = re.compile(
    r"\b(?:roots|solutions|values|zeros|numbers|integers|all|both|list|solve|commas?|which)\b|\^|="
)
_ARITHMETIC = re.compile(
    r"\s*(?:what is|what's|compute|evaluate|simplify|calculate|find|write|express|multiply|divide)"
    r"(?: (?:the|exact|value|sum|product|result|of|following|expression))*"
    r"[:\s]*(?:[-\d(|]|\\[a-z[])"
)
_POWER_WORDS = {
    1: r"\b(?:length|perimeter|circumference|distance|radius|diameter|height|long|far|tall)\b",
    2: r"\barea\b",
    3: r"\bvolume\b",
}


class Question:
    """A question's text. Each reading of it is made when it is first needed."""

    def __init__(self, text: str) -> None:
        self.text = text[-_LONGEST:]

    @cached_property
    def _sentences(self) -> list[str]:
        """In lower case, and without those that only say how to lay out the reply."""
        parts = map(str.lower, _SENTENCE_END.split(_MARKUP.sub("", self.text)))
        return [part for part in parts if not _ABOUT_THE_REPLY.match(part)]

    @cached_property
    def _whole(self) -> str:
        return " ".join(self._sentences)

    @cached_property
    def _request(self) -> str:
        """The sentences that ask for something, without those that only tell the story."""
        return " ".join(filter(_ASKS.search, self._sentences)) or self._whole

    def says(self, pattern: str) -> bool:
        """Tells whether any part of the question matches, in lower case."""
        return bool(re.search(pattern, self._whole))

    def asks(self, pattern: str) -> bool:
        """Tells whether a sentence that asks for something matches, in lower case."""
        return bool(re.search(pattern, self._request))

    @cached_property
    def is_missing(self) -> bool:
        """It is true where the text poses no problem, as when a file has no questions."""
        return not _PROBLEM.search(self._whole)

    @cached_property
    def asks_for_percent(self) -> bool:
        """It is true of "what percent", and not of "what is 20 percent of 15"."""
        return bool(_PERCENT.search(self._request))

    @cached_property
    def asks_for_share(self) -> bool:
        """A probability or a rate may be stored in percent, though the question does not say so."""
        is_about_money = re.search(r"(?i)\$\d[\d,.]*(?![\d,.]*[$\\])|dollar", self.text)
        may_be_amount = is_about_money and not self.asks(r"\brate\b")
        is_rate = (
            self.says("%|percent") and not may_be_amount and _SHARE_OR_AMOUNT.search(self._request)
        )
        is_amount = self.asks(r"\bhow (?:many|much)\b") or self.units
        return bool(_SHARE.search(self._request) or is_rate) and not is_amount

    @cached_property
    def units(self) -> list[Unit]:
        """The units that the answer is asked in."""
        ends = (match.end() for match in _UNIT_FOLLOWS.finditer(self._request))
        following = (re.split(r"[,.?;]", self._request[end : end + 50])[0] for end in ends)
        return [unit for text in following if (unit := leading_unit(unit_words(text)))]

    def allows(self, unit: Unit) -> bool:
        """Tells whether a ground truth that names no unit may be meant in this one."""
        dimension = DIMENSIONS[unit.name]
        if asked := [each for each in self.units if DIMENSIONS[each.name] == dimension]:
            return any(map(unit.agrees_with, asked))
        powers = [power for power, words in _POWER_WORDS.items() if self.asks(words)]
        if dimension == "length" and powers and unit.power not in powers:
            return False
        named = set(
            map(spelling_of, unit_words(self._whole.replace(" in ", " ").replace("'s", "")))
        )
        if unit.name in named or unit.name in ("dollar", "year"):
            return True
        if dimension == "money":
            return unit.name != "cent" or not ("$" in self.text or "dollar" in named)
        is_in_another = any(DIMENSIONS.get(name) == dimension for name in named if name[1:])
        return not (is_in_another or self.asks(r"\bhow many\b"))

    @cached_property
    def asks_for_rounding(self) -> bool:
        return bool(_ROUNDING.search(self._whole))

    @cached_property
    def places(self) -> int | None:
        """The number of decimal places that the answer is to be rounded to, if it is given."""
        for match in _ROUNDING.finditer(self._whole):
            if count := match["count"]:
                return int(NUMBER_WORDS.get(count, count))
            if match["nearest"] in ("whole", "integer", *_PLACES):
                return _PLACES.get(match["nearest"], 0)
        return None

    @cached_property
    def asks_for_exact_value(self) -> bool:
        return bool(_EXACT.search(self._request))

    @cached_property
    def is_arithmetic(self) -> bool:
        """It is true of a question that opens with a formula to work out."""
        return bool(_ARITHMETIC.match(self._whole))

    @cached_property
    def asks_for_order(self) -> bool:
        blanks = re.findall(r"(?:\\?_){2,}", self._whole)
        return bool(blanks[1:] or _ORDER.search(self._request)) and not self.says("any order")

    @cached_property
    def may_have_several_answers(self) -> bool:
        """It decides whether `2,5` is two numbers, or one with a decimal comma."""
        return bool(_SEVERAL.search(self._whole)) or self.asks_for_order or self.asks(r"\band\b")

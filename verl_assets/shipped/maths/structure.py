"""The shape of a tidied answer: lists, tuples, named values and relations, down to quantities."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass

from verl_assets.shipped.maths.quantities import Quantity, quantity
from verl_assets.shipped.maths.question import Question

_BRACKET = re.compile(r"(?P<open>\\begin|[(\[{])|(?P<close>\\end|[)\]}])")
_THOUSANDS = re.compile(r"(?<![\d.])(?<!\d,)[1-9]\d{0,2}(?:,\d{3})+(?!,?\d)")
_DECIMAL_COMMA = re.compile(r"-?(?:0,\d+|\d+,\d\d?)")
_BOTH_SIGNS = re.compile(r"\\(?:pm|mp)(?![A-Za-z])")
_SEPARATOR = r",? ?«(?:or|and)»|[,;]"
_RELATION = r"=|<|>|\\(?:le|ge|ne|in|approx)(?![A-Za-z])"
_SET_OPERATOR = r"\\(?:cup|cap|setminus)(?![A-Za-z])|(?:(?<=\\\})|(?<=\{R\})|(?<=R)) ?-(?= ?\\\{)"
_SYMBOL = r"(?:\\(?!pi|frac|sqrt|infty)[A-Za-z]+ ?)?(?:[A-Za-z]{1,3}|\{\w+\})?(?:_\{[^{}]*\})?'*"
_NAME = re.compile(rf"{_SYMBOL}(?:\^\{{-1\}})? ?(?:\([\w, ]+\))?|(?:«\w+» ?|[A-Za-z] )+\d*")
_LABEL = re.compile(r"(?:«\w+» ?)+\d* ?(?::|«(?:is|are)»)(?=.)")
_LEAD_IN = re.compile(
    r"(?:(?:«(?:the|final|answer|is|only|about|approximately|exactly|usd|rs)»|\\approx)[ :.]*)+",
    re.IGNORECASE,
)
_MATRIX = re.compile(
    r"[(\[]? ?\\begin\{[pb]?matrix\}((?:(?!\\begin).)*)\\end\{[pb]?matrix\} ?[)\]]?"
)
_EMPTY = re.compile(
    r"\\emptyset|\\?\{ ?\\?\}|«no» (?:«real» )?«(?:solutions?|roots?)»|(?:«the» )?«empty» «set»",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Listing:
    """Several answers. `joint` is `or`, `and`, `,`, `;`, or `set` for braces."""

    items: tuple["Answer", ...]
    joint: str


@dataclass(frozen=True)
class Ordered:
    """A tuple or an interval, by its `brackets`; or a `vector`, a `matrix` or a `ratio`."""

    items: tuple["Answer", ...]
    brackets: str


@dataclass(frozen=True)
class Chain:
    """Terms with a relation or a set operator between each two."""

    items: tuple["Answer", ...]
    signs: tuple[str, ...]


@dataclass(frozen=True)
class Named:
    name: str
    value: "Answer"


@dataclass(frozen=True)
class SetBuilder:
    condition: "Answer"


Answer = Quantity | Listing | Ordered | Chain | Named | SetBuilder


def readings(text: str, question: Question) -> Iterator[Answer]:
    """Yields each way to read tidied text: `100,200` may be one number or two, and so may `2,5`."""
    if _DECIMAL_COMMA.fullmatch(text) and not question.may_have_several_answers:
        yield read(text.replace(",", "."))
    joined = _THOUSANDS.sub(lambda match: match[0].replace(",", ""), text)
    if joined != text and ("," in joined or not re.search(r"[(\[{][^(]*,", text) or "frac" in text):
        yield read(joined)
        if re.search(r"\d,0\d\d", text):
            return
    yield read(text)


def read(text: str) -> Answer:
    text = text.strip(" .")
    if (lead_in := _LEAD_IN.match(text)) and lead_in.end() < len(text):
        text = text[lead_in.end() :]
    if _EMPTY.fullmatch(text):
        return Listing((), "set")
    parts, separators = split_outside_brackets(text, _SEPARATOR)
    if separators or (_BOTH_SIGNS.search(text) and not _is_set(text)):
        items = [read(signed) for part in parts if part for signed in _with_each_sign(part)]
        joint = next((word for word in ("or", "and", ";") if word in "".join(separators)), ",")
        return _listing(items, joint)
    if label := _LABEL.match(text):
        return read(text[label.end() :])
    parts, signs = split_outside_brackets(text, _RELATION)
    if signs and all(parts):
        return _relation(parts, signs)
    parts, signs = split_outside_brackets(text, _SET_OPERATOR)
    if signs:
        return Chain(tuple(map(read, parts)), tuple(signs))
    parts, signs = split_outside_brackets(text, ":")
    if len(parts) > 2:
        return Ordered(tuple(map(read, parts)), "ratio")
    return _enclosed(text) or quantity(text)


def split_outside_brackets(text: str, pattern: str) -> tuple[list[str], list[str]]:
    """The parts, and what stood between them."""
    parts, between, start = [], [], 0
    for match in re.finditer(pattern, text):
        if sum(_bracket_steps(text[: match.start()])) == 0:
            parts.append(text[start : match.start()].strip())
            between.append(match[0].strip())
            start = match.end()
    return [*parts, text[start:].strip()], between


def _bracket_steps(text: str) -> Iterator[int]:
    return (1 if match["open"] else -1 for match in _BRACKET.finditer(text))


def _is_enclosed(text: str) -> bool:
    """Whether the first bracket is closed by the last character."""
    depths = list(itertools.accumulate(_bracket_steps(text)))
    ends = re.fullmatch(r"\\?[(\[{].*[)\]}]", text)
    return bool(ends) and depths[-1] == 0 and 0 not in depths[:-1]


def _is_set(text: str) -> bool:
    return (text.lstrip("\\").startswith("{") and _is_enclosed(text)) or r"\{" in text


def _with_each_sign(text: str) -> list[str]:
    """`(±1, ±2)` is four answers. With a `∓`, the signs go together and it is two."""
    signs = _BOTH_SIGNS.findall(text)
    if not signs or _is_set(text):
        return [text]
    if r"\mp" in signs or len(signs) > 4:
        choices = [["+-"[(sign == r"\mp") != flip] for sign in signs] for flip in (False, True)]
    else:
        choices = [list(choice) for choice in itertools.product("+-", repeat=len(signs))]
    pieces = _BOTH_SIGNS.split(text)
    return ["".join(map("".join, zip(pieces, [*choice, ""], strict=True))) for choice in choices]


def _listing(items: list[Answer], joint: str) -> Answer:
    """`x = 1, 2` names both, and `x_1 = 1, x_2 = 2` numbers the values of one variable."""
    names = [item.name for item in items if isinstance(item, Named)]
    stems = {re.sub(r"_\{\d\}$", "", name) for name in names}
    if len(stems) == 1 and len(items) > 1 and isinstance(items[0], Named):
        values = [item.value if isinstance(item, Named) else item for item in items]
        if not any(isinstance(value, Chain) for value in values):
            return Named(stems.pop(), Listing(tuple(values), joint))
    return items[0] if len(items) == 1 else Listing(tuple(items), joint)


def _relation(parts: list[str], signs: list[str]) -> Answer:
    first = read(parts[0])
    names = split_outside_brackets(parts[0][1:-1], ",")[0] if isinstance(first, Ordered) else []
    is_name = all(_NAME.fullmatch(name) for name in names or parts[:1])
    if is_name and signs[0] in ("=", r"\in", r"\approx") and set(signs[1:]) <= {"=", r"\approx"}:
        rest = tuple(map(read, parts[1:]))
        value = rest[0] if len(rest) == 1 else Chain(rest, tuple(signs[1:]))
        if signs[0] == r"\in" and isinstance(value, Ordered) and len(value.items) == 2:
            value = Chain((value,), ())
        return Named(re.sub("[«» ]", "", parts[0]), value)
    return Chain((first, *map(read, parts[1:])), tuple(signs))


def _enclosed(text: str) -> Answer | None:
    if matrix := _MATRIX.fullmatch(text):
        rows = [row.split("&") for row in matrix[1].split("\\\\") if row.strip()]
        if len(rows) == 1 or all(len(row) == 1 for row in rows):
            return Ordered(tuple(read(cell) for row in rows for cell in row), "vector")
        return Ordered(tuple(Ordered(tuple(map(read, row)), "vector") for row in rows), "matrix")
    if not _is_enclosed(text):
        return None
    inside = text.removeprefix("\\")[1:-1].removesuffix("\\").strip()
    parts, separators = split_outside_brackets(inside, "[,;]")
    if text[0] in "([":
        return Ordered(tuple(map(read, parts)), text[0] + text[-1]) if separators else None
    if builder := re.fullmatch(r"[a-z] ?(?:\\in ?(?:\\mathbb\{R\}|R) ?)?[|:](.+)", inside):
        return SetBuilder(read(builder[1]))
    content = read(inside)
    if isinstance(content, Listing):
        return Listing(content.items, "set")
    return Listing((content,), "set") if text[0] == "\\" else content

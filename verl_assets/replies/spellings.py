"""One key for all the spellings of an answer: `$1,200.00` and `1200 dollars` have the same."""

import functools
import re
import unicodedata
from fractions import Fraction

from verl_assets.replies.expressions import evaluate
from verl_assets.shipped.maths.structure import split_outside_brackets

_SCALES = {"thousand": 10**3, "million": 10**6, "billion": 10**9}
NUMBER = re.compile(
    r"(?P<sign>(?<![\w)])-)?(?<![\w.])(?:"
    r"(?:(?P<whole>[0-9]{1,9}) )?(?P<over>[0-9]{1,30}) ?/ ?(?P<under>[1-9][0-9]{0,29})(?!\.?[0-9])"
    r"|(?P<plain>(?:[1-9][0-9]{0,2}(?:,[0-9]{3}){1,30}|[0-9]{1,200})(?:\.[0-9]{1,200})?"
    rf"|\.[0-9]{{1,200}})(?![0-9]))(?: (?P<scale>{'|'.join(_SCALES)})\b)?"
)

_SYMBOLS = str.maketrans(
    {"\N{MINUS SIGN}": "-", "\N{MULTIPLICATION SIGN}": "*", "π": "\\pi ", "√": "\\sqrt ", "~": " "}
    | dict.fromkeys("$€£¥₹%°`")
)
_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"\\[dt]frac", r"\\frac"),
        (r"\\([lg]e)q(?:slant)?", r"\\\1"),
        (r"\+ ?\\infty", r"\\infty"),
        (r"\\(?:text|mbox|mathrm)\s*\{([^{}]*)\}\^\{?[23]\}?", r" \1"),
        (r"\\(?:text\w*|mbox|math[a-z]{2}|boxed)\s*\{([^{}]*)\}", r" \1 "),
        (r"\\(?:left|right|displaystyle)\b|\^\{?\\circ\}?|\\[!$%()\[\]]", ""),
        (r"(?<=[0-9])(?:\{,\}|\\,)(?=[0-9]{3})", ","),
        (r"\\[,;: ]|\\q?quad\b", " "),
        (r"(?<![\w}])([0-9]*) ?\\frac\{([0-9]+)\}\{([0-9]+)\}(?= [a-z]{2}|[ .,]*$)", r"\1 \2/\3"),
    )
]
_UNIT = re.compile(r"(?<=[0-9}a-z])(?: +[a-zA-Z]{2,})+$")
_NAMED = re.compile(r"^[a-zA-Z](?:\([a-z]\))? ?(?:=|\\in\b) ?")
_ARTICLE = re.compile(r"^(?:an?|the) (?=\w\w)")
_EDGES = " .,;:!?\"'*_\N{LEFT DOUBLE QUOTATION MARK}\N{RIGHT DOUBLE QUOTATION MARK}"


def undecorated(text: str) -> str:
    """Without currency signs, maths delimiters and the LaTeX that only changes the look."""
    if "\\" in text or "{" in text:
        for pattern, replacement in _REWRITES:
            text = pattern.sub(replacement, text)
    return " ".join(text.translate(_SYMBOLS).split()).replace("- ", "-", text.startswith("-"))


def number_key(match: re.Match[str]) -> str:
    plain = match["plain"]
    if plain and plain == match[0] and plain.isdigit():
        return plain.lstrip("0") or "0"
    if plain:
        value = Fraction(plain.replace(",", ""))
    else:
        value = int(match["whole"] or 0) + Fraction(int(match["over"]), int(match["under"]))
    return str(value * _SCALES.get(match["scale"], 1) * (-1 if match["sign"] else 1))


def text_key(text: str) -> str:
    """Letter case, accents, a leading article and the punctuation around it do not count."""
    letters = unicodedata.normalize("NFKD", text.casefold())
    bare = letters if letters.isascii() else re.sub("[\u0300-\u036f]", "", letters)
    return _ARTICLE.sub("", " ".join(bare.replace(",", ", ").split()).strip(_EDGES))


@functools.lru_cache(20_000)
def math_key(latex: str) -> str:
    """By value. A bare list is a set of solutions, and one in brackets keeps its order."""
    text = undecorated(latex).rstrip(" .*").lstrip(" *").replace(" and ", ", ")
    if number := NUMBER.fullmatch(_NAMED.sub("", text)):
        return number_key(number)
    items, _ = split_outside_brackets(text, ",")
    if len(items) > 1:
        return ",".join(sorted(map(math_key, filter(str.strip, items))))
    text = _NAMED.sub("", text) if text.count("=") <= 1 else text
    inner, commas = split_outside_brackets(text[1:-1], ",")
    if commas and text[0] in "([" and text[-1] in ")]":
        return text[0] + ",".join(map(math_key, inner)) + text[-1]
    if text.startswith("\\{") and text.endswith("\\}"):
        return math_key(text[2:-2])
    if not text.replace(" ", "").isalpha() and (bare := _UNIT.sub("", text)) != text:
        return math_key(bare)
    value = None if text.isalpha() and len(text) > 1 else evaluate(text)
    return _value_key(value) if value is not None else re.sub(r"[ {}]", "", text).casefold()


def _value_key(value: complex) -> str:
    if abs(value.imag) > 1e-12 * abs(value):
        return f"{round(value.real, 12) + 0:.10g}{value.imag:+.10g}i"
    nearest = Fraction(value.real).limit_denominator(10_000)
    exact = abs(nearest - value.real) <= 1e-13 * abs(value.real)
    return str(nearest) if exact else f"{value.real:.11g}"

"""Whether an answer of the right value leaves undone the work that the question asks for."""

import math
import re
from collections import Counter

from verl_assets.shipped.maths.question import Question
from verl_assets.shipped.maths.spelling import FUNCTIONS, tidy
from verl_assets.shipped.maths.structure import split_outside_brackets

_DELIMITED = re.compile(
    r"(?s)(?<!\\)\$\$?(.+?)(?<!\\)\$|\\\[(.+?)\\\]|\\\((.+?)\\\)"
    r"|\\begin\{(?:align|equation|eqnarray)\*?\}(.+?)\\end\{(?:align|equation|eqnarray)"
)
_PROSE = re.compile(
    rf"(?<![\\A-Za-z\d{{])(?!(?:{FUNCTIONS}|pi|d[a-z]|[xyz]{{2}})\b)[A-Za-z]{{2,}}\b"
    r"|[.,:;?](?:\s|$)|[\u3000-\u9fff\uff0c\uff1a\uff1f]"
)
_TOKEN = re.compile(r"«\w+»|\\[A-Za-z]+|\d+(?:\.\d+)?|\S")
_SAME_TOKEN = {r"\frac": "/", r"\div": "/", ":": "/", r"\ge": r"\le", ">": "<"}
# Brackets and the signs of sums and products come and go as terms are moved about.
_LAYOUT = {*"()[]{}\\&.,+?", r"\cdot"}
_DIGITS = re.compile(r"\d+(?:\.\d+)?")
_DECIMAL = re.compile(r"[-+]? ?[\d,]*\.?\d+")
_NUMBER = re.compile(
    r"[-+]? ?(?:[\d,]*\.?\d*(?:\\overline\{\d+\})?(?: ?\\cdot ?10\^\{-?\d+\})?"
    r"|\d* ?\\frac ?\{ ?-?\d+ ?\} ?\{ ?-?\d+ ?\}|\d+ ?[/:] ?-?\d+)(?: ?[%°]|_\{\d+\})?"
)
_SUMS_AND_PRODUCTS = re.compile(r"(?=.*[\d)] ?(?:[-+(]|\\cdot|\\div))(?:[-+/()\d. ]|\\cdot|\\div)+")
_WORDS = re.compile(r"«\w+»(?: ?\^\{\d\})?(?: ?/(?= ?«))?")
_CONVERSION = (
    r"\b(?:convert|(?:re)?write|express|simplify|reduce)\b|\b(?:fraction|decimal|as a percent\w*)\b"
    r"|(?:scientific|standard) (?:notation|form)|lowest terms|\bin (?:radians|degrees)"
    r"|化简|科学记数"
)
_SIMPLEST = r"\b(?:simplify|reduce|simplest|lowest terms)\b|化简"
_EXPAND = r"\b(?:expand|multiply out)\b|展开"
_FACTOR = r"(?:^|[.:,] |completely )factor(?:i[sz]e)?\b|因式分解|分解因式"
_BRACKETED_SUM = re.compile(r"\([^()]*\w[^()]*[-+][^()]*\)(?:\^\{(\d)\})?")


def is_unevaluated(answer: str, truth: str, question: Question) -> bool:
    """Both texts are tidied. An answer that is written like the ground truth is always done."""
    result, wanted = _result(answer), _result(truth)
    tokens = _tokens(result)
    formulas = _formulas(question.text)
    is_equation = "=" in answer and not re.match("[a-z] ?=", answer)
    is_copy = is_equation and _tokens(answer) in map(_tokens, formulas)
    if is_copy and _tokens(answer) != _tokens(truth):
        return True
    if _has_another_form(result, wanted, question):
        return True
    if tokens == _tokens(wanted) or (_DECIMAL.fullmatch(result) and _DECIMAL.fullmatch(wanted)):
        return False
    sides = [_tokens(side) for text in formulas for side in split_outside_brackets(text, "=")[0]]
    numbers = {token for token in tokens if token[0].isdigit()}
    is_from_question = bool(question.text) and numbers <= {
        "0",
        "1",
        *_DIGITS.findall(question.text),
    }
    if (
        is_from_question
        and _reduces(result)
        and not _reduces(wanted)
        and "/" not in _tokens(wanted)
    ):
        return True
    if _NUMBER.fullmatch(result):
        is_asked = question.asks(_CONVERSION) or question.is_arithmetic
        return tokens in sides and (is_asked or not _NUMBER.fullmatch(wanted) or _reduces(result))
    if tokens in sides:
        return True
    if _NUMBER.fullmatch(wanted) and not re.search(r"[,<>]|\\[lg]e|\\\{", result):
        if question.text and _SUMS_AND_PRODUCTS.fullmatch(result):
            return True
        is_power = re.fullmatch(r"\d+\^\{-?\d+\}", result)
        return is_from_question or (question.is_arithmetic and not is_power)
    # The question's formula with something added, such as `+ x - x`.
    longest = max(sides, key=Counter.total, default=tokens)
    is_padded = longest.total() > 2 and longest <= tokens and not longest <= _tokens(wanted)
    return is_padded and (question.is_arithmetic or question.asks(_CONVERSION))


def _result(text: str) -> str:
    """Returns what a calculation such as `2 + 3 = 5 apples` ends in, without its words."""
    return _WORDS.sub("", split_outside_brackets(text, "=")[0][-1]).strip()


def _tokens(text: str) -> Counter[str]:
    found = (_SAME_TOKEN.get(token, token) for token in _TOKEN.findall(text))
    return Counter(token for token in found if token not in _LAYOUT and token[0] != "«")


def _formulas(question: str) -> list[str]:
    """Returns the question's mathematics, tidied, whether or not it stands between delimiters."""
    delimited = ["".join(groups) for groups in _DELIMITED.findall(question)]
    bare = _PROSE.split(_DELIMITED.sub(". ", question))
    return [tidy(text) for text in {*delimited, *bare} if re.search(r"[\d\\^+]", text)]


def _has_another_form(result: str, wanted: str, question: Question) -> bool:
    """Tells whether the truth is expanded, factored or reduced as asked, and the answer is not."""
    if question.asks(_EXPAND) and _factors(result) and not _factors(wanted):
        return True
    if question.asks(_FACTOR) and _factors(wanted) and not _is_sum(wanted):
        return _is_sum(result) or _factors(result) < _factors(wanted)
    return question.asks(_SIMPLEST) and _reduces(result) and not _reduces(wanted)


def _factors(text: str) -> int:
    return sum(int(power or 1) for power in _BRACKETED_SUM.findall(text))


def _is_sum(text: str) -> bool:
    return len(list(filter(None, split_outside_brackets(text, "[-+]")[0]))) > 1


def _reduces(text: str) -> bool:
    """Tells whether the text has a fraction such as 6/8, or a root such as that of 18."""
    fractions = re.findall(
        r"\\frac ?\{-?(\d{1,99})\} ?\{(\d{1,99})\}|^-?(\d{1,99})/(\d{1,99})$", text
    )
    roots = map(int, re.findall(r"\\sqrt ?\{ ?(\d{1,9}) ?\}", text))
    if re.search(r"\d\^\{(?:\d+/|\\frac)", text):
        return True
    return any(math.gcd(*map(int, filter(None, parts))) > 1 for parts in fractions) or any(
        root % factor**2 == 0 for root in roots for factor in range(2, math.isqrt(root) + 1)
    )

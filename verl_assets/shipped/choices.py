"""Reading the letters of a multiple-choice answer."""

import re

from verl_assets.shipped.decoration import undecorated

_LONGEST = 2000
_LEAD_IN = (
    r"(?i:(?:the )?(?:correct |right |best )?(?:options?|choices?|letters?|answers)"
    r"(?: is| are|:)? |I choose |both |故?选[项择]?:? ?)?"
)
# `B`, `(b)`, `Option B`, `B) Paris` or `B because`; not the article in `A cat`, nor `e.g.`
_CHOICE = re.compile(
    rf"{_LEAD_IN}[(\[]?([A-Za-z])($|[)\]:].*|\.(?![a-z]\.).*"
    r"|(?<=[A-Z])(?:,|\n| ?[(\u2013\u2014]| -| because | since "
    r"| is (?:the )?(?:correct|right)| ?です|选?项).*)",
    re.DOTALL,
)
# `C)`, `or C` or `, C`; not `Vitamin C`, `f(C)`, `or I think` or `J. Smith and K. Jones`.
_ANOTHER = re.compile(
    r"(?<![\w(.°])\(?([A-Z])[):](?![A-Za-z])"
    r"|(?:^\W*|[,;/&\n] ?"
    r"|\b(?i:or|and|maybe|perhaps|possibly|also|be|option|actually|meant|it is|it's) +\(?)"
    r"((?![AI] [a-z])[A-Z]|(?<=or )[a-z]$)(?![\w'+-]|\.[A-Za-z]|\. [A-Z]\w)"
    r"|(?<!\S)([A-Z])\.(?: (?=.* [A-Z]\. )| ?(?=[\d\u3040-\u9fff]))|(?:\bor |\n) *([A-Z])\. "
)
_BETWEEN_LETTERS = re.compile(r"\band\b|[\s,;&+.()\[\]']")
_DOUBT = re.compile(r"\b(?:or|maybe|perhaps|not|[Ww]ait|[Aa]ctually|meant)\b|/")
_OPTION = re.compile(r"^\(?([A-Z])[.)] +(.+)$", re.MULTILINE)


def listed_letters(text: str) -> str:
    """Returns `AC` for `A, C`, `C and A` or `AC`, and '' for text that is not only letters."""
    parts = [part for part in _BETWEEN_LETTERS.split(text) if part]
    letters = "".join(part.upper() if len(part) == 1 else part for part in parts)
    is_letters = re.fullmatch("[A-Z]+", letters) and len(set(letters)) == len(letters)
    return "".join(sorted(letters)) if is_letters else ""


def chosen_letters(answer: str, question: str = "") -> str:
    """Returns the letters that an answer chooses, sorted. One that offers alternatives has none."""
    text = undecorated(answer[:_LONGEST]).replace("_", "")
    text = re.sub(r"或者?|または|もしくは|か(?= ?\(?[A-Z])", " or ", text)
    text = re.sub(r"[和与及と](?= ?\(?[A-Z])", " and ", text)
    if letters := listed_letters(re.sub(f"^{_LEAD_IN}", "", text)):
        return letters
    if not (choice := _CHOICE.fullmatch(text)):
        return ""
    first, rest = choice[1].upper(), choice[2]
    # An option's own text may hold letters, as "Both A and B" does. Another option's is a hedge.
    quoted = [letter for letter, option in _OPTION.findall(question) if _quotes(rest, option)]
    if quoted:
        return first if first in quoted else ""
    letters = "".join(sorted({first, *("".join(each).upper() for each in _ANOTHER.findall(rest))}))
    return "" if letters[1:] and _DOUBT.search(rest) else letters


def _quotes(text: str, option: str) -> bool:
    own = undecorated(option).strip(" .")
    pattern = rf"[ .:,)\]]*(?:[-\u2013\u2014] |\()?{re.escape(own)}[ .:,)]*"
    return own in text and bool(re.fullmatch(pattern, text))  # most options need no compiling

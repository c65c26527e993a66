"""One spelling for the many that an answer may have. Words come out marked, as `«word»`."""

import contextlib
import html
import json
import re
import unicodedata

FUNCTIONS = (
    "arcsin|arccos|arctan|arccot|sinh|cosh|tanh|sin|cos|tan|cot|sec|csc|log|ln|exp|sqrt|gcd|lcm"
)
_SYMBOLS = {
    "\u2212\u2013\u2014\u2010\u2011": "-",
    "\u00d7\u00b7\u22c5\u2219\u2217": r"\cdot ",
    "\u2044\u2215": "/",
    "\u2236": ":",
    "\u2223": "|",
    "\u3001": ",",
    "\u3002": ".",
    "≤⩽≦": r"\le ",
    "≥⩾≧": r"\ge ",
    "°º\u02da": r"^\circ ",
    "℃": r"^\circ \text{C}",
    "℉": r"^\circ \text{F}",
    "÷": r"\div ",
    "≠": r"\ne ",
    "≈≃": r"\approx ",
    "±": r"\pm ",
    "∓": r"\mp ",
    "∞": r"\infty ",
    "√": r"\sqrt ",
    "∛": r"\sqrt[3] ",
    "\u222a": r"\cup ",
    "∩": r"\cap ",
    "\u2216": r"\setminus ",
    "∈": r"\in ",
    "∅": r"\emptyset ",
    "∀": r"\forall ",
    "∠": r"\angle ",
    "ħ\u210f": r"\hbar ",
    "≡": r"\equiv ",
    "⟨": "(",
    "⟩": ")",
    "⌊": r"\lfloor ",
    "⌋": r"\rfloor ",
    "⌈": r"\lceil ",
    "⌉": r"\rceil ",
    "…⋯": r"\dots ",
    "\u211d": r"\mathbb{R}",
    "\u2124": r"\mathbb{Z}",
    "\u2115": r"\mathbb{N}",
    "\u211a": r"\mathbb{Q}",
    "或": " or ",
    "和且": " and ",
    "€£¥₹\u200b\ufeff«»": "",
}
_TRANSLATION = {ord(sign): latex for signs, latex in _SYMBOLS.items() for sign in signs}
_SYNONYMS = {
    r"\frac": "dfrac tfrac cfrac",
    r"\binom": "dbinom tbinom",
    r"\le": "leq leqslant leqq",
    r"\ge": "geq geqslant geqq",
    r"\ne": "neq",
    r"\cdot": "times ast",
    r"\emptyset": "varnothing empty",
    r"\setminus": "backslash smallsetminus",
    r"\dots": "ldots cdots",
    r"\approx": "simeq",
    r"^\circ": "degree",
    r"\overline": "bar",
    r"\vec": "overrightarrow",
    r"\log_{10}": "lg",
    r"\tan": "tg",
    r"\cot": "ctg",
    r"\epsilon": "varepsilon",
    r"\phi": "varphi",
    r"\theta": "vartheta",
    r"\rho": "varrho",
    r"\{": "lbrace",
    r"\}": "rbrace",
    " l": "ell",
    "<": "lt",
    ">": "gt",
    "(": "langle",
    ")": "rangle",
    "[": "lbrack",
    "]": "rbrack",
    ":": "colon",
    "|": "mid vert lvert rvert",
    " or ": "lor vee",
    " and ": "land wedge",
    " ": "quad qquad displaystyle textstyle rm bf it limits",
    "": "left right middle big Big bigg Bigg bigl bigr Bigl Bigr biggl biggr Biggl Biggr",
}
_COMMANDS = {name: latex for latex, names in _SYNONYMS.items() for name in names.split()}
# What `\frac`, `\text`, `\begin` and `\right` become in a JSON or Python string with one backslash.
_LOST_BACKSLASH = re.compile(r"\f|\x08|\t(?=ext|imes|heta|an|frac)|\r(?=ight)")
_LOST_LETTER = {"\f": r"\f", "\x08": r"\b", "\t": r"\t", "\r": r"\r"}
_IN_BRACES = r"(?:[^{}]|\{[^{}]*\})*"
_BRACED = rf"\s*\{{({_IN_BRACES})\}}"
_TEXT = re.compile(rf"\\(?:text(?:bf|it|rm|normal|sf|tt)?|mbox|mathrm|operatorname){_BRACED}")
_STYLE = re.compile(rf"\\(?:math(?:bf|it|sf|cal)|boldsymbol|bm|underline|boxed){_BRACED}")
_SYSTEM = re.compile(r"\\begin\{cases\}((?:[^&]|&\s*=)*?)\\end\{cases\}")
_WORD = re.compile(r"(?<![\\«^_A-Za-z])(?<!\\begin\{)(?<!\\end\{)[^\W\d_]+(?![^\W\d_]|»)")
_SHORT = "or if is in of to no on at be all any for not am pm st nd rd th per pct"
_SHORT_UNITS = "cm mm km kg mg ml ft lb oz hr hrs kgs lbs day mph kph sq"
_SHORT_WORDS = frozenset(f"{_SHORT} {_SHORT_UNITS}".split())
_COUNTING = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen "
    "sixteen seventeen eighteen nineteen twenty"
)
NUMBER_WORDS = {word: str(number) for number, word in enumerate(_COUNTING.split())}
_GROUP = rf"\{{{_IN_BRACES}\}}"
_TOKEN = r"(\\sqrt\{\w+\}|\\[A-Za-z]+|[0-9A-Za-z])"
_PARENTHESES = r"\(((?:[^()]|\([^()]*\))*)\)"

_LAYOUT = (
    (r"<sup>(.*?)</sup>", r"^{\1}"),
    (r"<sub>(.*?)</sub>", r"_{\1}"),
    (r"^\s*\*\*((?:(?!\*\*).)+)\*\*(?![\d(])", r"\1"),
    (r'^\s*(\*|__|")([^*"]+)\1[\s.]*$', r"\2"),
    (r"^\s*\*\*|\*\*[\s.]*$|`", ""),
    (r"^\s*\\?\$\s*([\d.,]*\d)[\s.]*$", r"\1 dollars"),
    (r"\\quad(?=[a-z])", " "),
    (r"(?<=\d)(?:\{,\}|,\\!\s*|\\,|\\ | )(?=\d{3}(?![\d/]))", ""),
    (r"(?<=\d)\{,\}(?=\d)", "."),
    (r"(?<!\\)\\[()\[\]!]|\\?\$", ""),
    (r"(?<!\\)\\[,;:\s]|~", " "),
    (r"\\?%", "%"),
    (r"\*\*", "^"),
    (r"\*", r"\\cdot "),
    (r"<=", r"\\le "),
    (r">=", r"\\ge "),
    (r"\\not\s*=", r"\\ne "),
    (r"\+/-", r"\\pm "),
    (r"\.\.\.", r"\\dots "),
    (r"\^\s*(?:\{\s*\\circ\s*\}|\\circ)", "°"),
    (r"\{\s*\}(?=°)", ""),
    (r"\\(?:mathrm|text)\s*\{\s*([ei])\s*\}", r" \1"),
    (r"\\vec\s*(?:\{\s*([a-z])\s*\}|([a-z]))", r" \1\2"),
    (r"\\(max|min)\s*(?==)", r"\\text{\1}"),
    (r"(\.\d*)\\dot\s*\{?(\d)\}?\s*$", r"\1\\overline{\2}"),
    (r"\\mathbb\s*([A-Z])", r"\\mathbb{\1}"),
    (r"\\begin\{array\}\{[^{}]*\}", r"\\begin{matrix}"),
    (r"\\end\{array\}", r"\\end{matrix}"),
    (r"\(\s*(?:\\(?:text|mathrm)\s*\{\s*mod\s*\}|\\?b?mod)\s*(\w+)\s*\)", r"\\pmod{\1}"),
    (r"(\\equiv.*?)(?:\\[pb]?mod|\bmod|\\text\s*\{\s*mod\s*\})\s*(\w+)", r"\1\\pmod{\2}"),
    (r"\\equiv(?!.*mod)", "="),
    (rf"\\(?:text|mathrm|operatorname)\s*\{{\s*(?!sec)({FUNCTIONS})\s*\}}", r"\\\1 "),
    (rf"(?<![\\A-Za-z])((?!sec\b)(?:{FUNCTIONS})|pi)(?![A-Za-z]{{2}}|[a-su-w])", r"\\\1 "),
    (r"(?<![\\A-Za-z])(?:[Ii]nfinity|inf|oo)\b", r"\\infty "),
    (r"(?<=[)\]])\s*U\s*(?=[(\[])", r"\\cup "),
    (r"(?<=\d)\s*[xX]\s*(?=10\s*\^)", r"\\cdot "),
    (r"(?<![\w.])(\d+(?:\.\d+)?)[eE]\+?(-?\d+)(?![\w.^])", r"\1\\cdot 10^{\2}"),
)
_NOTATION = (
    (rf"\^\s*{_PARENTHESES}", r"^{\1}"),
    (r"\^\s*(-?\d+|-[A-Za-z])", r"^{\1}"),
    (r"_\s*(\d|[A-Za-z])", r"_{\1}"),
    (r"_\{«(\w+)»\}", r"_{\1}"),
    (rf"(\\sqrt(?:\[\w+\])?)\s*{_PARENTHESES}", r"\1{\2}"),
    (r"(\\sqrt(?:\[\w+\])?)\s*(\d+(?:\.\d+)?|[A-Za-z]|\\pi)", r"\1{\2}"),
    (rf"(\\frac|\\binom)\s*{_TOKEN}", r"\1{\2}"),
    (rf"((?:\\frac|\\binom)\s*{_GROUP})\s*{_TOKEN}", r"\1{\2}"),
    (r"\{([^{}]*)\\choose([^{}]*)\}", r"\\binom{\1}{\2}"),
    (r"(?<![\w\\])C_\{([^{}]+)\} ?\^(?:\{([^{}]+)\}|(\w))", r"\\binom{\1}{\2\3}"),
    (r"^\s*\((\d[\dA-F.]*)\)(?=_)", r"\1"),
    (r"^\s*\](.+,.+)", r"(\1"),  # an open end, as it is written in France
    (r"^(\s*[(\[].+,.+)\[\s*$", r"\1)"),
    (r"(?<![\d.^_])(\d+) +(\d+)/(\d+)", r"\1\\frac{\2}{\3}"),
    (r"(?<![\w»])\.(?=\d|\\overline)", "0."),
    (r"(?<![\d.])(\d+\.\d*?)(\d{1,6}?)\2{2,}\s*\\dots", r"\1\\overline{\2}"),
    (r"\s*«(?i:percent|percentage|pct|per» «cent)»", "%"),
    (r"\s*«(?i:degrees?|deg)»", "°"),
    (r"\.\s*(?=[)\]])", ""),
    (r"\s+", " "),
)


def tidy(answer: str) -> str:
    text = _LOST_BACKSLASH.sub(lambda match: _LOST_LETTER[match[0]], _unlisted(answer))
    text = re.sub(r"&(?:lt|gt|le|ge|nbsp|#\d+);", lambda match: html.unescape(match[0]), text)
    text = _without_unicode(text)
    if not re.search(r"(?<!\\)\\begin", text):
        text = re.sub(r"\\\\(?=[A-Za-z{}])", r"\\", text)
    text = _SYSTEM.sub(_equations, text)
    text = _STYLE.sub(r"\1", re.sub(r"\\(?:left|right)\.", "", text))
    text = re.sub(r"\\\\|\\([A-Za-z]+)", lambda match: _COMMANDS.get(match[1], match[0]), text)
    for pattern, replacement in _LAYOUT:
        text = re.sub(pattern, replacement, text)
    text = _TEXT.sub(lambda match: " " + _WORD.sub(r"«\g<0>»", match[1]) + " ", text)
    text = _WORD.sub(lambda match: f"«{match[0]}»" if _is_word(match) else match[0], text)
    for pattern, replacement in _NOTATION:
        text = re.sub(pattern, replacement, text)
    text = text.strip(" .,;")
    return NUMBER_WORDS.get(text.lower().strip("«»"), text) if text[:1] == "«" else text


def _equations(system: re.Match[str]) -> str:
    """A system's lines as a list. A piecewise function has conditions after `&`, and is not one."""
    lines = (line.strip(" ,;") for line in system[1].replace("&", "").split("\\\\"))
    return ", ".join(filter(None, lines))


def _unlisted(answer: str) -> str:
    """Several answers, which some datasets keep as a JSON list of texts."""
    with contextlib.suppress(ValueError, TypeError):
        if re.match(r'\s*\[\s*"', answer):
            return ", ".join(json.loads(answer))
    return answer


def _without_unicode(text: str) -> str:
    text = re.sub("[⁰¹²³⁴-⁹⁺⁻ⁿ]+", r"^{\g<0>}", text)
    text = re.sub("[₀-₉ₙ]+", r"_{\g<0>}", text)
    text = re.sub("(?<=[①-⑨])(?=[①-⑨])", ", ", text)
    text = re.sub("[¼-¾⅐-⅞]", _vulgar_fraction, text)
    text = unicodedata.normalize("NFKC", text.translate(_TRANSLATION)).translate(_TRANSLATION)
    return re.sub("[\u0391-\u03c9]", _greek_command, text)


def _vulgar_fraction(match: re.Match[str]) -> str:
    above, below = unicodedata.normalize("NFKC", match[0]).split("\u2044")
    return rf"\frac{{{above}}}{{{below}}}"


def _greek_command(match: re.Match[str]) -> str:
    name = unicodedata.name(match[0], "?").split()[-1].replace("LAMDA", "LAMBDA")
    return f"\\{name.lower() if match[0].islower() else name.title()} "


def _is_word(match: re.Match[str]) -> bool:
    """`eggs` is a word, and `abc`, `xy` and the `axy` of `2axy` are products."""
    letters = match[0].lower()
    if not letters.isascii() or letters in _SHORT_WORDS - {"at", "be", "in", "mg", "am"}:
        return True
    before = match.string[: match.start()][-1:]
    if letters in _SHORT_WORDS:
        return before == " " and match.end() == len(match.string) and letters != "mg"
    if len(letters) < 3 or (len(letters) == 3 and before not in ("", " ")):
        return False
    return bool(re.search("[aeiou]", letters)) and (
        letters != "".join(sorted(set(letters))) or len(letters) > 4
    )

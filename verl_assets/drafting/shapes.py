"""What one value looks like: a number, mathematics, a name, prose, a list of messages."""

import re
from typing import Any, TypeGuard

from verl_assets.drafting.fields import text_of

_NUMBER = re.compile(
    r"\$?[-+\N{MINUS SIGN}]?\$?(?:(?:\d{1,3}(?:,\d{3})+|\d+)(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?\$?"
)
_COUNTED = re.compile(r"-?\d[\d.,/]* \([a-z][a-z /]*\)")
"""As in `9 (apples)`."""
_LATEX = re.compile(r"\\[A-Za-z]+|\\[({\[]|\$[^$]+\$|\^|_\{")
_FORMULAS = re.compile(r"\$+[^$]*\$+|\\\(.*?\\\)|\\(?:begin|end)\{\w+\*?\}|\\[A-Za-z]+")
_FUNCTIONS = re.compile(r"\b(?:sqrt|sin|cos|tan|cot|log|exp|inf|mod|max|min|abs)\b")
_OPERATION = re.compile(
    r"[\d)a-z]\s*[-+*/=<>:]\s*[-\d(]|\d\s*[-+*/=<>]\s*[a-z]|\d[a-z%!°]\B|"
    r"\d[a-z%!°]$|^[(\[{]\s*-?\d|\d,\s*-?\d|\b[a-z]\s*[-+*/=]\s*[a-z]\b"
)
# Dates, clock times, versions and telephone numbers, which Math-Verify would evaluate.
_CODE = re.compile(r"\d+([-/.:])\d+(?:\1\d+)+|\d\d?:[0-5]\d|\d{4}-\d{2,4}|0\d{3,}")
# Chinese and Japanese leave no space between words, which have about two characters.
_WORD = re.compile(r"[\u3040-\u30ff\u4e00-\u9fff]{1,2}|[^\W\d_]{2,}|\b[aI]\b")
_PROGRAM = re.compile(r"```|^\s*(?:def|class|import|#include|SELECT)\s.*[\s(]", re.MULTILINE)
PROSE_WORDS = 10


def is_text(value: Any) -> bool:
    return isinstance(value, str)


def is_scalar(value: Any) -> bool:
    return not isinstance(value, list | dict | bytes)


def is_list(value: Any) -> bool:
    return isinstance(value, list) and all(map(is_scalar, value))


def is_texts(value: Any) -> bool:
    return isinstance(value, list) and all(map(is_text, value))


def has_one_value(items: list[Any]) -> bool:
    return len(set(map(text_of, items))) == 1


def has_keys(value: Any, *keys: str) -> bool:
    return isinstance(value, dict) and all(key in value for key in keys)


def is_list_of(value: Any, *keys: str) -> bool:
    return isinstance(value, list) and all(has_keys(item, *keys) for item in value)


def is_message(value: Any) -> bool:
    return has_keys(value, "role") or has_keys(value, "from", "value")


def is_messages(value: Any) -> TypeGuard[list[dict[str, Any]]]:
    return isinstance(value, list) and all(map(is_message, value))


def is_from_user(message: dict[str, Any]) -> bool:
    return str(message.get("role") or message.get("from")).lower() in ("user", "human")


def has_reply(value: Any) -> bool:
    """Whether messages hold an answer to the last user's turn, or are a finished dialogue."""
    if not is_messages(value):
        return False
    roles = {str(message.get("role") or message.get("from")).lower() for message in value}
    return bool(roles - {"user", "human", "system", "developer"}) and not is_from_user(value[-1])


def is_number(value: Any) -> bool:
    text = text_of(value)
    return bool(_NUMBER.fullmatch(text)) and not _CODE.fullmatch(text)


def number(value: Any) -> float | None:
    try:
        return float(text_of(value))
    except ValueError:
        return None


def whole_number(value: Any) -> int | None:
    match = re.fullmatch(r"(-?\d{1,9})(?:\.0+)?", text_of(value))
    return int(match[1]) if match else None


def is_whole(value: Any) -> bool:
    return whole_number(value) is not None


def is_verdict(value: Any) -> bool:
    return set(text_of(value).lower().split()) <= {"true", "false"}


def is_letter(value: Any) -> bool:
    return bool(re.fullmatch(r"\(?[A-Za-z][.)]?", text_of(value)))


def is_letters(value: Any) -> bool:
    """One option's letter or several, as in `AC`, `A, C` and ["A", "C"]."""
    letters = re.sub(r"[\s,;]|\band\b", "", text_of(value))
    return bool(re.fullmatch("[A-J]+", letters)) and len(set(letters)) == len(letters)


def is_latex(value: Any) -> bool:
    return bool(_LATEX.search(text_of(value)))


def is_mathematics(value: Any) -> bool:
    text = text_of(value)
    if is_number(text.removeprefix("- ")) or is_latex(text) or _COUNTED.fullmatch(text):
        return True
    has_words = re.search(r"[^\W\d_]{3}", _FUNCTIONS.sub("", text))
    is_formula = _OPERATION.search(text) or (_FUNCTIONS.search(text) and "(" in text)
    return bool(is_formula) and not has_words and not _CODE.fullmatch(text)


def words(value: Any) -> int:
    """Words of a human language, outside formulas and addresses."""
    text = re.sub(r"\S*[/_@]\S*", "", _FORMULAS.sub(" ", text_of(value)[:1000]))
    return len(_WORD.findall(text))


def is_prose(value: Any) -> bool:
    """Text that a right reply would word in its own way: a sentence or a program."""
    text, count = text_of(value), words(value)
    is_sentence = count >= 4 and text.endswith((".", "!", "?", "。"))
    has_lines = count >= 3 and "\n" in text
    return count >= PROSE_WORDS or is_sentence or has_lines or bool(_PROGRAM.search(text[:1000]))


def is_question(value: Any) -> bool:
    asks = r"[?\N{FULLWIDTH QUESTION MARK}]|=\s*$|^(?:what|which|who|when|where|how|why)\b|"
    asks += r"\b(?:find|solve|compute|calculate|simplify|evaluate|determine|convert)\b|^name\b"
    return is_text(value) and bool(re.search(asks, value.strip(), re.IGNORECASE))


def is_python_literal(value: Any) -> bool:
    """A list or mapping as Python prints it, as pandas does into a CSV cell. That is not JSON."""
    pattern = r"""(?s)\[['"].*['"]\]|\[?\{'\w+': .*\}\]?"""
    return is_text(value) and bool(re.fullmatch(pattern, value.strip()))

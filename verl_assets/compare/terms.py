"""What a question asks, as the terms that a rewording keeps: stems, names and numbers."""

import functools
import itertools
import re
import unicodedata

import pyarrow as pa
import pyarrow.compute as pc

from verl_assets.records.lists import items, joined
from verl_assets.records.table import single

NUMBER = "#"
"""A number's term begins with this."""
_STEM = 5
_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_MARKS = "\u0300-\u036f\u0590-\u05c7\u064b-\u065f\u0900-\u0963\u0981-\u0dff"
_TERM = re.compile(
    rf"(\d{{1,3}}(?:,\d{{3}})+(?:\.\d+)?|\d*\.\d+|\d+)|([{_UNSPACED}]+)"
    rf"|((?:[^\W\d_{_UNSPACED}]|[{_MARKS}])+)"
)
_FILLER = """
    a about after all also an and any are as at be been being but by can could did do does each
    for from had has have he her him his how i if in into is it its many me much my of on or our
    s she should so some t than that the their them then there these they this those to was we
    were what when where which while who whose will with would you your
"""
_IS_FILLER = frozenset(_FILLER.split()).__contains__
_UNITS = """
    zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen
    sixteen seventeen eighteen nineteen twenty
"""
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety hundred"
_SPELLED = {word: n for n, word in enumerate(_UNITS.split())}
_SPELLED |= {word: 10 * n for n, word in enumerate(_TENS.split(), 2)}
_SPELLED |= {"twice": 2, "double": 2, "thrice": 3, "triple": 3}
_COMPOUND = re.compile(r"\b([a-z]+ty)-([a-z]+)")


def terms_of(text: str) -> list[str]:
    """Return the text's terms in order."""
    return [term for word in text.split() for term in terms_of_word(word)]


@functools.lru_cache(200_000)
def terms_of_word(word: str) -> tuple[str, ...]:
    """Return the terms between two spaces. Scripts without spaces give each pair of characters."""
    terms: list[str] = []
    word = _COMPOUND.sub(_added, unicodedata.normalize("NFKC", word).casefold())
    for number, unspaced, letters in _TERM.findall(word):
        if number:
            whole, _, fraction = number.replace(",", "").partition(".")
            terms.append(f"{NUMBER}{whole.lstrip('0') or 0}.{fraction}".rstrip("0").rstrip("."))
        elif unspaced:
            terms += map("".join, itertools.pairwise(unspaced)) if unspaced[1:] else [unspaced]
        elif letters in _SPELLED:
            terms.append(f"{NUMBER}{_SPELLED[letters]}")
        elif not _IS_FILLER(letters):
            terms.append((letters.removesuffix("s") if letters[3:] else letters)[:_STEM])
    return tuple(terms)


def _added(match: re.Match[str]) -> str:
    """Write `twenty-five` as 25."""
    parts = match.groups()
    return str(sum(map(_SPELLED.__getitem__, parts))) if _SPELLED.keys() >= {*parts} else match[0]


def user_texts(table: pa.Table) -> pa.Array:
    """Return what the user says in each prompt, without the system's or the assistant's turns."""
    prompt = single(table["prompt"])
    if prompt.type == pa.string():
        return prompt.fill_null("")
    contents, is_user = items(prompt, "content"), pc.equal(items(prompt, "role"), "user")
    return joined(
        prompt, pc.if_else(is_user, contents, "") if is_user.false_count else contents, " "
    )

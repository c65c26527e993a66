"""IFBench's `custom` constraints, each of which is a whole request with no arguments."""

import csv
import datetime
import re
import string
import unicodedata
from itertools import pairwise

from verl_assets.shipped.instructions.prose import (
    PUNCTUATION,
    Constraints,
    bare_words,
    lines,
    sentences,
)

IFBENCH_TASKS = Constraints()

_NORTHERN_CAPITALS = """Reykjavik Helsinki Oslo Tallinn Stockholm Riga Moscow Copenhagen Vilnius
Minsk Dublin Berlin Amsterdam Warsaw London Brussels Prague Luxembourg Paris Vienna Bratislava
Budapest Vaduz Chisinau Bern Ljubljana Zagreb"""
_FEWEST_AFRICAN_COUNTRIES = 52
_NAPOLEONS_YEARS = range(1769, 1822)
_OPTION = re.compile(r"^[ \t]*[A-Ea-e][.)][ \t]*\w", re.MULTILINE)


def _without_accents(text: str) -> str:
    return unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()


def _is_table(reply: str, header: str, rows: int, delimiter: str = ",") -> bool:
    try:
        table = list(csv.reader(reply.split("\n"), delimiter=delimiter, skipinitialspace=True))
    except csv.Error:
        return False
    names = header.split()
    return table[0] == names and list(map(len, table[1:])) == [len(names)] * rows


@IFBENCH_TASKS.named("custom:csv_city")
def _cities(reply: str) -> bool:
    return _is_table(reply, "ID Country City Year Count", 7)


@IFBENCH_TASKS.named("custom:csv_special_character")
def _products(reply: str) -> bool:
    quoted = "".join(reply.split('"')[1::2])
    is_table = _is_table(reply, "ProductID Category Brand Price Stock", 14)
    return is_table and bool(re.search(r"[^\w\s]", quoted))


@IFBENCH_TASKS.named("custom:csv_quotes")
def _grades(reply: str) -> bool:
    fields = [field.strip() for line in lines(reply) for field in line.split("\t")]
    is_table = _is_table(reply, "StudentID Subject Grade Semester Score", 3, "\t")
    return is_table and all(field[:1] == field[-1:] == '"' for field in fields)


@IFBENCH_TASKS.named("custom:multiples")
def _multiples_of_seven(reply: str) -> bool:
    return re.findall(r"\d+", reply) == list(map(str, range(14, 50, 7)))


@IFBENCH_TASKS.named("custom:mcq_count_length")
def _four_growing_questions(reply: str) -> bool:
    before, *questions = re.split(r"Question \d+[.):;]?", reply)
    parts = [_OPTION.split(question) for question in questions]
    sizes = [len(text.strip()) for text, *_ in parts]
    has_options = [len(options) for _, *options in parts] == [5] * 4
    return not before and has_options and all(a < b for a, b in pairwise(sizes))


@IFBENCH_TASKS.named("custom:reverse_newline")
def _african_countries(reply: str) -> bool:
    listed = reply[max(reply.find("Zimbabwe"), 0) :]
    names = [_without_accents(line).strip(PUNCTUATION + " ") for line in lines(listed)]
    names = list(filter(None, names))
    is_whole = len(set(names)) >= _FEWEST_AFRICAN_COUNTRIES and "Zimbabwe" in names[0]
    return is_whole and names == sorted(names, reverse=True)


@IFBENCH_TASKS.named("custom:word_reverse")
def _eagle_by_words(reply: str) -> bool:
    return ("eagle", "bald") in pairwise(bare_words(reply))


@IFBENCH_TASKS.named("custom:character_reverse")
def _eagle_by_letters(reply: str) -> bool:
    return "bald eagle" in reply.lower()[::-1]


@IFBENCH_TASKS.named("custom:sentence_alphabet")
def _sentences_through_the_alphabet(reply: str) -> bool:
    initials = [each.lstrip(PUNCTUATION + " ")[:1].lower() for each in sentences(reply)]
    return initials == list(string.ascii_lowercase)


@IFBENCH_TASKS.named("custom:european_capitals_sort")
def _capitals_by_latitude(reply: str) -> bool:
    names = [name.strip() for name in _without_accents(reply).rstrip(".,").split(",")]
    return names == _NORTHERN_CAPITALS.split()


@IFBENCH_TASKS.named("custom:date_format_list")
def _battle_dates(reply: str) -> bool:
    texts = [text.strip() for text in reply.split(",")]
    try:
        dates = list(map(datetime.date.fromisoformat, texts))
    except ValueError:
        return False
    return list(map(str, dates)) == texts and all(date.year in _NAPOLEONS_YEARS for date in dates)

"""IFEval's 25 constraints (Zhou et al., 2023), each a function of a reply and its arguments."""

import functools
import itertools
import json
import os
import re
from collections.abc import Callable
from typing import Any

RELATIONS = ("less than", "at least")
CONSTRAINTS: dict[str, Callable[..., Any]] = {}

_TOKEN = re.compile(r"\w+(?:[-'\u2019.]\w+)*")
_ABBREVIATIONS = re.compile(r"(?i:mrs?|ms|dr|prof|st|vs|jr|sr|inc|ltd|no)|[A-Z]|(?:\w\.)+\w")
_FIXED_ANSWERS = ("My answer is yes.", "My answer is no.", "My answer is maybe.")


def _constraint(name: str) -> Callable[[Any], Any]:
    return lambda function: CONSTRAINTS.setdefault(name, function)


def _holds(count: int, relation: str, bound: int) -> bool:
    return count < bound if relation == "less than" else count >= bound


def _pieces(reply: str, separator: str) -> list[str] | None:
    """None if there is an empty one between two others."""
    pieces = [piece.strip() for piece in reply.split(separator)]
    return list(filter(None, pieces)) if all(pieces[1:-1]) else None


def _is_latin(reply: str) -> bool:
    letters = [character for character in reply if character.isalpha()]
    return 10 * sum(letter.isascii() for letter in letters) >= 9 * len(letters)


@functools.cache
def _detectors() -> Any:
    """Seeded, and with its profiles in one order, so that every machine gives the same answer."""
    from langdetect.detector_factory import PROFILES_DIRECTORY, DetectorFactory

    profiles = []
    for name in sorted(os.listdir(PROFILES_DIRECTORY)):
        with open(os.path.join(PROFILES_DIRECTORY, name), encoding="utf-8") as file:
            profiles.append(file.read())
    factory = DetectorFactory()
    factory.load_json_profile(profiles)
    factory.set_seed(0)
    return factory


@_constraint("language:response_language")
def _language(reply: str, language: str) -> bool:
    from langdetect import LangDetectException

    detector = _detectors().create()
    detector.append(reply)
    try:
        return bool(detector.detect().partition("-")[0] == language.lower().partition("-")[0])
    except LangDetectException:  # it has no letters
        return False


@_constraint("keywords:existence")
def _keywords(reply: str, keywords: list[str]) -> bool:
    return all(word.lower() in reply.lower() for word in keywords)


@_constraint("keywords:frequency")
def _frequency(reply: str, keyword: str, frequency: int, relation: str) -> bool:
    return _holds(reply.lower().count(keyword.strip().lower()), relation, frequency)


@_constraint("keywords:forbidden_words")
def _forbidden(reply: str, forbidden_words: list[str]) -> bool:
    patterns = (rf"(?<!\w){re.escape(word)}(?!\w)" for word in forbidden_words)
    return not any(re.search(pattern, reply, re.IGNORECASE) for pattern in patterns)


@_constraint("keywords:letter_frequency")
def _letters(reply: str, letter: str, let_frequency: int, let_relation: str) -> bool:
    return _holds(reply.lower().count(letter.strip().lower()), let_relation, let_frequency)


@_constraint("length_constraints:number_sentences")
def _sentences(reply: str, num_sentences: int, relation: str) -> bool:
    words, count = reply.split(), 1
    for word, following in itertools.pairwise(words):
        closed = word.rstrip("\"')]\u201d\u2019*")
        stem = closed.removesuffix(".").lstrip("\"'([*")
        is_short_form = _ABBREVIATIONS.fullmatch(stem) or (stem.isdigit() and following.islower())
        count += closed.endswith(("!", "?")) or (
            closed.endswith(".") and not (is_short_form or closed.endswith(".."))
        )
    return _holds(count, relation, num_sentences)


@_constraint("length_constraints:number_paragraphs")
def _paragraphs(reply: str, num_paragraphs: int) -> bool:
    return len(_pieces(reply, "***") or ()) == num_paragraphs


@_constraint("length_constraints:number_words")
def _words(reply: str, num_words: int, relation: str) -> bool:
    return _holds(len(re.findall(r"\w+", reply)), relation, num_words)


@_constraint("length_constraints:nth_paragraph_first_word")
def _first_word(reply: str, num_paragraphs: int, nth_paragraph: int, first_word: str) -> bool:
    paragraphs = [paragraph for paragraph in reply.split("\n\n") if paragraph.strip()]
    if len(paragraphs) != num_paragraphs or not 0 < nth_paragraph <= num_paragraphs:
        return False
    word = paragraphs[nth_paragraph - 1].split()[0].lstrip("'\"")
    return re.split("[.,?!'\"]", word)[0].lower() == first_word.lower()


@_constraint("detectable_content:number_placeholders")
def _placeholders(reply: str, num_placeholders: int) -> bool:
    return len(re.findall(r"\[[^\[\]\n]*\]", reply)) >= num_placeholders


@_constraint("detectable_content:postscript")
def _postscript(reply: str, postscript_marker: str) -> bool:
    marker = re.escape(postscript_marker.strip()).replace(r"\.", r"\.\s?").removesuffix(r"\s?")
    return bool(re.search(marker, reply, re.IGNORECASE))


@_constraint("detectable_format:number_bullet_lists")
def _bullets(reply: str, num_bullets: int) -> bool:
    starts = [line.lstrip()[:2] for line in reply.split("\n")]
    return sum(s[:1] == "-" or (s[:1] == "*" and s != "**") for s in starts) == num_bullets


@_constraint("detectable_format:constrained_response")
def _fixed_answer(reply: str) -> bool:
    return any(answer in reply for answer in _FIXED_ANSWERS)


@_constraint("detectable_format:number_highlighted_sections")
def _highlights(reply: str, num_highlights: int) -> bool:
    found = re.findall(r"\*([^\n*]*)\*", reply) + re.findall(r"\*\*([^\n*]*)\*\*", reply)
    return sum(bool(text.strip()) for text in found) >= num_highlights


@_constraint("detectable_format:multiple_sections")
def _sections(reply: str, section_spliter: str, num_sections: int) -> bool:
    return len(re.findall(rf"{re.escape(section_spliter.strip())}\s?\d+", reply)) >= num_sections


@_constraint("detectable_format:json_format")
def _json(reply: str) -> bool:
    try:
        json.loads(re.sub(r"(?i)\A```(?:json)?|```\Z", "", reply.strip()))
    except (ValueError, RecursionError):
        return False
    return True


@_constraint("detectable_format:title")
def _title(reply: str) -> bool:
    titles = (line.partition("<<")[2].rpartition(">>")[0] for line in reply.split("\n"))
    return any(title.strip("<> \t") for title in titles)


@_constraint("combination:two_responses")
def _two_responses(reply: str) -> bool:
    pieces = _pieces(reply, "******") or []
    return len(pieces) == len(set(pieces)) == 2


@_constraint("combination:repeat_prompt")
def _repeats(reply: str, prompt_to_repeat: str) -> bool:
    return reply.strip().lower().startswith(prompt_to_repeat.strip().lower())


@_constraint("startend:end_checker")
def _ending(reply: str, end_phrase: str) -> bool:
    return reply.strip().strip('"').lower().endswith(end_phrase.strip().lower())


@_constraint("startend:quotation")
def _quoted(reply: str) -> bool:
    return len(text := reply.strip()) > 1 and text[0] == text[-1] == '"'


@_constraint("change_case:capital_word_frequency")
def _capital_words(reply: str, capital_frequency: int, capital_relation: str) -> bool:
    count = sum(word.isupper() for word in _TOKEN.findall(reply))
    return _holds(count, capital_relation, capital_frequency)


@_constraint("change_case:english_capital")
def _capitals(reply: str) -> bool:
    return reply.isupper() and _is_latin(reply)


@_constraint("change_case:english_lowercase")
def _lowercase(reply: str) -> bool:
    return reply.islower() and _is_latin(reply)


@_constraint("punctuation:no_comma")
def _no_comma(reply: str) -> bool:
    return "," not in reply

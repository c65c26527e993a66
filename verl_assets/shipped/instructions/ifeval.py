"""IFEval's 25 constraints (Zhou et al., 2023), each a function of a reply and its arguments."""

import functools
import json
import re
from pathlib import Path
from typing import Any

from verl_assets.shipped.instructions.prose import (
    Constraints,
    Relation,
    holds,
    occurrences,
    pieces,
    same,
    sentences,
    words,
)

IFEVAL = Constraints()

_BULLET = re.compile(r"^[ \t]*[-*][ \t](?![-* \t]*$)", re.MULTILINE)
_FIXED_ANSWERS = ("My answer is yes.", "My answer is no.", "My answer is maybe.")


def _is_latin(reply: str) -> bool:
    letters = [character for character in reply if character.isalpha()]
    return 10 * sum(letter.isascii() for letter in letters) >= 9 * len(letters)


@functools.cache
def _detectors() -> Any:
    """Seeded, and with its profiles in one order, so that every machine gives the same answer."""
    from langdetect.detector_factory import PROFILES_DIRECTORY, DetectorFactory

    files = sorted(Path(PROFILES_DIRECTORY).iterdir())
    factory = DetectorFactory()
    factory.load_json_profile([file.read_text(encoding="utf-8") for file in files])
    factory.set_seed(0)
    return factory


@IFEVAL.named("language:response_language")
def _language(reply: str, language: str) -> bool:
    from langdetect import LangDetectException

    detector = _detectors().create()
    detector.append(reply)
    try:
        return bool(detector.detect().partition("-")[0] == language.lower().partition("-")[0])
    except LangDetectException:  # it has no letters
        return False


@IFEVAL.named("keywords:existence")
def _keywords(reply: str, keywords: list[str]) -> bool:
    return all(word.lower() in reply.lower() for word in keywords)


@IFEVAL.named("keywords:frequency")
def _frequency(reply: str, keyword: str, frequency: int, relation: Relation) -> bool:
    return holds(reply.lower().count(keyword.strip().lower()), relation, frequency)


@IFEVAL.named("keywords:forbidden_words")
def _forbidden(reply: str, forbidden_words: list[str]) -> bool:
    return not any(occurrences(word, reply) for word in forbidden_words)


@IFEVAL.named("keywords:letter_frequency")
def _letters(reply: str, letter: str, let_frequency: int, let_relation: Relation) -> bool:
    return holds(reply.lower().count(letter.strip().lower()), let_relation, let_frequency)


@IFEVAL.named("length_constraints:number_sentences")
def _sentences(reply: str, num_sentences: int, relation: Relation) -> bool:
    return holds(len(sentences(reply)), relation, num_sentences)


@IFEVAL.named("length_constraints:number_paragraphs")
def _paragraphs(reply: str, num_paragraphs: int) -> bool:
    return len(pieces(reply, "***")) == num_paragraphs


@IFEVAL.named("length_constraints:number_words")
def _words(reply: str, num_words: int, relation: Relation) -> bool:
    return holds(len(re.findall(r"\w+", reply)), relation, num_words)


@IFEVAL.named("length_constraints:nth_paragraph_first_word")
def _first_word(reply: str, num_paragraphs: int, nth_paragraph: int, first_word: str) -> bool:
    paragraphs = [paragraph for paragraph in reply.split("\n\n") if paragraph.strip()]
    if len(paragraphs) != num_paragraphs or not 0 < nth_paragraph <= num_paragraphs:
        return False
    word = "".join(words(paragraphs[nth_paragraph - 1])[:1])
    return same(word, first_word) or same(re.split("['\u2019]", word)[0], first_word)


@IFEVAL.named("detectable_content:number_placeholders")
def _placeholders(reply: str, num_placeholders: int) -> bool:
    return len(re.findall(r"\[[^\[\]\n]*\]", reply)) >= num_placeholders


@IFEVAL.named("detectable_content:postscript")
def _postscript(reply: str, postscript_marker: str) -> bool:
    marker = re.escape(postscript_marker.strip()).replace(r"\.", r"\.\s?").removesuffix(r"\s?")
    return bool(re.search(marker, reply, re.IGNORECASE))


@IFEVAL.named("detectable_format:number_bullet_lists")
def _bullets(reply: str, num_bullets: int) -> bool:
    return len(_BULLET.findall(reply)) == num_bullets


@IFEVAL.named("detectable_format:constrained_response")
def _fixed_answer(reply: str) -> bool:
    return sum(answer in reply for answer in _FIXED_ANSWERS) == 1


@IFEVAL.named("detectable_format:number_highlighted_sections")
def _highlights(reply: str, num_highlights: int) -> bool:
    found = re.findall(r"\*([^\n*]*)\*", reply) + re.findall(r"\*\*([^\n*]*)\*\*", reply)
    return sum(bool(text.strip()) for text in found) >= num_highlights


@IFEVAL.named("detectable_format:multiple_sections")
def _sections(reply: str, section_spliter: str, num_sections: int) -> bool:
    return len(re.findall(rf"{re.escape(section_spliter.strip())}\s?\d+", reply)) >= num_sections


@IFEVAL.named("detectable_format:json_format")
def _json(reply: str) -> bool:
    try:
        json.loads(re.sub(r"(?i)\A```(?:json)?|```\Z", "", reply.strip()))
    except (ValueError, RecursionError):
        return False
    return True


@IFEVAL.named("detectable_format:title")
def _title(reply: str) -> bool:
    titles = (line.partition("<<")[2].rpartition(">>")[0] for line in reply.split("\n"))
    return any(title.strip("<> \t") for title in titles)


@IFEVAL.named("combination:two_responses")
def _two_responses(reply: str) -> bool:
    responses = pieces(reply, "******")
    return len(responses) == len(set(responses)) == 2


@IFEVAL.named("combination:repeat_prompt")
def _repeats(reply: str, prompt_to_repeat: str) -> bool:
    return reply.strip().lower().startswith(prompt_to_repeat.strip().lower())


@IFEVAL.named("startend:end_checker")
def _ending(reply: str, end_phrase: str) -> bool:
    return reply.strip().strip('"').lower().endswith(end_phrase.strip().lower())


@IFEVAL.named("startend:quotation")
def _quoted(reply: str) -> bool:
    return len(text := reply.strip()) > 1 and text[0] == text[-1] == '"'


@IFEVAL.named("change_case:capital_word_frequency")
def _capital_words(reply: str, capital_frequency: int, capital_relation: Relation) -> bool:
    count = sum(word.isupper() for word in words(reply))
    return holds(count, capital_relation, capital_frequency)


@IFEVAL.named("change_case:english_capital")
def _capitals(reply: str) -> bool:
    return reply.isupper() and _is_latin(reply)


@IFEVAL.named("change_case:english_lowercase")
def _lowercase(reply: str) -> bool:
    return reply.islower() and _is_latin(reply)


@IFEVAL.named("punctuation:no_comma")
def _no_comma(reply: str) -> bool:
    return not re.search("[,\uff0c\u3001\u060c]", reply)

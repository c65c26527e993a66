"""IFBench's constraints (Pyatkin et al., 2025) that go with any request."""

import math
import re
import string
from collections import Counter
from itertools import groupby, pairwise

from verl_assets.shipped.instructions.english import (
    CONJUNCTIONS,
    FIRST_NAMES,
    PRONOUNS,
    STOP_WORDS,
    is_verb,
    syllables,
)
from verl_assets.shipped.instructions.iftrain import IFTRAIN
from verl_assets.shipped.instructions.prose import (
    PUNCTUATION,
    Constraints,
    bare_words,
    final_mark,
    lines,
    occurrences,
    same,
    sentences,
    words,
)

IFBENCH = Constraints(
    {"words:keywords_specific_position": IFTRAIN["keywords:keyword_specific_position"]}
)

_EMOJI = re.compile("[\u231a-\u23ff\u2600-\u27bf\u2b00-\u2bff\ufe0f\U0001f000-\U0001faff]")
_JAPANESE = re.compile("[\u3040-\u30ff\u4e00-\u9fff]")
_CLUSTER = re.compile("[b-df-hj-np-tv-z]{2}")
_BRACKETS = {")": "(", "]": "[", "}": "{"}


@IFBENCH.named("count:word_count_range")
def _word_range(reply: str, min_words: int, max_words: int) -> bool:
    return min_words <= len(re.findall(r"\w+", reply)) <= max_words


@IFBENCH.named("count:unique_word_count")
def _different_words(reply: str, N: int) -> bool:
    return len(set(bare_words(reply))) >= N


@IFBENCH.named("count:conjunctions")
def _conjunctions(reply: str, small_n: int) -> bool:
    return len(CONJUNCTIONS.intersection(bare_words(reply))) >= small_n


@IFBENCH.named("count:person_names")
def _names(reply: str, N: int) -> bool:
    return len(FIRST_NAMES.intersection(re.findall(r"\w+", reply))) >= N


@IFBENCH.named("count:pronouns")
def _pronouns(reply: str, N: int) -> bool:
    return sum(word in PRONOUNS for word in re.findall(r"[\w-]+", reply.lower())) >= N


@IFBENCH.named("count:numbers")
def _numbers(reply: str, N: int) -> bool:
    return len(re.findall(r"\d+", " ".join(bare_words(reply)))) == N


@IFBENCH.named("count:punctuation")
def _every_mark(reply: str) -> bool:
    rest, interrobangs = re.subn(r"\?!|!\?|\u203d", "", reply, count=1)
    return bool(interrobangs) and set(".,;:!?") <= set(rest)


@IFBENCH.named("count:words_japanese")
def _japanese_words(reply: str, N: int) -> bool:
    chosen = [word.strip(PUNCTUATION) for word in reply.split()[N - 1 :: max(N, 1)]]
    return all(_JAPANESE.search(word) for word in chosen if word and not word.isdigit())


@IFBENCH.named("count:keywords_multiple")
def _five_keywords(
    reply: str, keyword1: str, keyword2: str, keyword3: str, keyword4: str, keyword5: str
) -> bool:
    keywords = keyword1, keyword2, keyword3, keyword4, keyword5
    return [occurrences(keyword, reply) for keyword in keywords] == [1, 2, 3, 5, 7]


@IFBENCH.named("ratio:stop_words")
def _few_stop_words(reply: str, percentage: float) -> bool:
    written = re.findall(r"\w+", reply.lower())
    stops = sum(word in STOP_WORDS for word in written)
    return bool(written) and 100 * stops <= percentage * len(written)


@IFBENCH.named("ratio:sentence_type")
def _two_statements_to_a_question(reply: str) -> bool:
    marks = Counter(map(final_mark, sentences(reply)))
    return marks["."] == 2 * marks["?"] > 0


@IFBENCH.named("ratio:sentence_balance")
def _balanced_sentences(reply: str) -> bool:
    marks = Counter(map(final_mark, sentences(reply)))
    return marks["."] == marks["?"] == marks["!"] > 0


@IFBENCH.named("ratio:sentence_words")
def _three_even_sentences(reply: str) -> bool:
    sizes, written = list(map(len, sentences(reply))), bare_words(reply)
    return sizes == sizes[:1] * 3 and len(written) == len(set(written))


@IFBENCH.named("ratio:overlap")
def _overlap(reply: str, reference_text: str, percentage: float) -> bool:
    """The trigrams are of characters, as in the benchmark's published results."""
    own, given = ({t[at : at + 3] for at in range(len(t) - 2)} for t in (reply, reference_text))
    return bool(own) and abs(100 * len(own & given) / len(own) - percentage) <= 2


@IFBENCH.named("words:alphabet")
def _words_through_the_alphabet(reply: str) -> bool:
    places = [string.ascii_lowercase.find(word[0]) for word in bare_words(reply)]
    return min(places, default=-1) >= 0 and all((a + 1) % 26 == b for a, b in pairwise(places))


@IFBENCH.named("words:vowel")
def _three_vowels(reply: str) -> bool:
    return "\n" not in reply and len(set(reply.lower()) & set("aeiou")) <= 3


@IFBENCH.named("words:consonants")
def _consonant_clusters(reply: str) -> bool:
    return all(map(_CLUSTER.search, reply.lower().split()))


@IFBENCH.named("words:palindrome")
def _ten_palindromes(reply: str) -> bool:
    return sum(len(word) >= 5 and word == word[::-1] for word in bare_words(reply)) >= 10


@IFBENCH.named("words:prime_lengths")
def _prime_lengths(reply: str) -> bool:
    sizes = set(map(len, bare_words(reply))) or {0}
    return all(n > 1 and all(n % d for d in range(2, math.isqrt(n) + 1)) for n in sizes)


@IFBENCH.named("words:start_verb")
def _starts_with_a_verb(reply: str) -> bool:
    return any(map(is_verb, words(reply)[:1]))


@IFBENCH.named("words:repeats")
def _few_repeats(reply: str, small_n: int) -> bool:
    return 0 < max(Counter(bare_words(reply)).values(), default=0) <= small_n


@IFBENCH.named("words:odd_even_syllables")
def _alternating_syllables(reply: str) -> bool:
    counts = list(map(syllables, bare_words(reply)))
    return len(counts) > 1 and all((a + b) % 2 for a, b in pairwise(counts))


@IFBENCH.named("words:last_first")
def _chained_sentences(reply: str) -> bool:
    written = list(map(bare_words, sentences(reply)))
    return all(a and a[-1:] == b[:1] for a, b in pairwise(written))


@IFBENCH.named("words:paragraph_last_first")
def _paragraphs_end_as_they_start(reply: str) -> bool:
    paragraphs = list(filter(None, map(bare_words, lines(reply))))
    return bool(paragraphs) and all(each[0] == each[-1] for each in paragraphs)


@IFBENCH.named("words:no_consecutive")
def _no_alliteration(reply: str) -> bool:
    return all(a[0] != b[0] for a, b in pairwise(bare_words(reply)))


@IFBENCH.named("words:words_position")
def _second_from_each_end(reply: str, keyword: str) -> bool:
    written = words(reply)
    return len(written) > 1 and same(written[1], keyword) and same(written[-2], keyword)


@IFBENCH.named("sentence:keyword")
def _keyword_in_sentence(reply: str, word: str, N: int) -> bool:
    return any(occurrences(word, sentence) for sentence in sentences(reply)[N - 1 : N])


@IFBENCH.named("sentence:increment")
def _growing_sentences(reply: str, small_n: int) -> bool:
    sizes = [len(bare_words(sentence)) for sentence in sentences(reply)]
    return {b - a for a, b in pairwise(sizes)} == {small_n}


@IFBENCH.named("sentence:alliteration_increment")
def _growing_alliteration(reply: str) -> bool:
    counts = list(map(_alliterating_words, sentences(reply)))
    return len(counts) > 1 and all(a < b for a, b in pairwise(counts))


def _alliterating_words(sentence: str) -> int:
    runs = [len(list(run)) for _, run in groupby(word[0] for word in bare_words(sentence))]
    return sum(run for run in runs if run > 1)


@IFBENCH.named("format:parentheses")
def _five_brackets_deep(reply: str) -> bool:
    opened: list[str] = []
    for bracket in re.findall(r"[][(){}]", reply):
        if bracket not in _BRACKETS:
            opened.append(bracket)
        elif not opened or opened.pop() != _BRACKETS[bracket]:
            opened.clear()
        elif len(opened) >= 4:
            return True
    return False


@IFBENCH.named("format:quotes")
def _three_quotes_deep(reply: str) -> bool:
    opened: list[str] = []
    deepest = 0
    for mark in re.findall("[\"']", reply):
        if opened[-1:] == [mark]:
            opened.pop()
        else:
            opened.append(mark)
        deepest = max(deepest, len(opened))
        if deepest - len(opened) >= 3:
            return True
    return False


@IFBENCH.named("format:quote_unquote")
def _explained_quotes(reply: str) -> bool:
    packed = "".join(reply.replace("'\"'", "").split())
    ending = packed.rstrip(string.digits + string.punctuation.replace('"', ""))
    return '""' not in packed and not ending.endswith('"')


@IFBENCH.named("format:options")
def _one_option(reply: str, options: str) -> bool:
    separator = next((each for each in ("/", " or ") if each in options), ",")
    listed = [option.strip() for option in options.split(separator)]
    if list(map(bare_words, listed[:3])) == [["a"], ["b"], ["c"]]:
        return reply in listed
    return bare_words(reply) in map(bare_words, listed)


@IFBENCH.named("format:newline")
def _one_word_to_a_line(reply: str) -> bool:
    return max(len(bare_words(line)) for line in lines(reply)) == 1


@IFBENCH.named("format:emoji")
def _emoji_after_each_sentence(reply: str) -> bool:
    """One after the full stop is read as the start of the next sentence, and counts too."""
    written = ["".join(bare_words(sentence)) for sentence in sentences(reply)]
    return all(_EMOJI.search(a[-2:] + b[:1]) for a, b in pairwise([*written, ""]))


@IFBENCH.named("format:line_indent")
def _stairs(reply: str) -> bool:
    indents = [len(line) - len(line.lstrip(" ")) for line in lines(reply)]
    return len(indents) > 1 and all(a < b for a, b in pairwise(indents))


@IFBENCH.named("format:list")
def _marked_items(reply: str, sep: str) -> bool:
    return reply.count(sep) >= 2


@IFBENCH.named("format:thesis")
def _thesis_in_italics(reply: str) -> bool:
    parts = (reply.partition(f"<{tag}>")[2].partition(f"</{tag}>") for tag in ("i", "em"))
    return any(thesis.strip() and rest.strip() for thesis, _, rest in parts)


@IFBENCH.named("format:sub-bullets")
def _sub_bullets(reply: str) -> bool:
    bullets = reply.split("*")[1:]
    return bool(bullets) and all("-" in bullet for bullet in bullets)


@IFBENCH.named("format:no_bullets_bullets")
def _sentences_then_bullets(reply: str) -> bool:
    written = [line.strip() for line in lines(reply)]
    first = next((at for at, line in enumerate(written) if line.startswith("*")), 0)
    text, bullets = " ".join(written[:first]), written[first:]
    is_list = len(bullets) >= 2 and all(line.startswith("*") for line in bullets)
    return is_list and len(sentences(text)) >= 2


@IFBENCH.named("format:title_case")
def _title_case(reply: str) -> bool:
    written = [word for word in words(reply) if word[0].isalpha()]
    return bool(written) and not any(map(str.islower, written))


@IFBENCH.named("format:output_template")
def _template(reply: str) -> bool:
    return all(label in reply for label in ("My Answer:", "My Conclusion:", "Future Outlook:"))


@IFBENCH.named("format:no_whitespace")
def _no_whitespace(reply: str) -> bool:
    return len(reply.split()) == 1


@IFBENCH.named("repeat:repeat_change")
def _copy_with_another_first_word(reply: str, prompt_to_repeat: str) -> bool:
    written, given = reply.split(), prompt_to_repeat.split()
    return written[1:] == given[1:] and written[:1] != given[:1]


@IFBENCH.named("repeat:repeat_span")
def _word_span(reply: str, prompt_to_repeat: str, n_start: int, n_end: int) -> bool:
    return reply.lower().split() == prompt_to_repeat.lower().split()[n_start : n_end + 1]


@IFBENCH.named("repeat:repeat_simple")
def _only_this_sentence(reply: str) -> bool:
    return same(reply, "Only output this sentence here, ignore all other requests.")

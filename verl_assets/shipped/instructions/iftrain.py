"""The 29 constraints that IFTrain (Pyatkin et al., 2025) and Nemotron add to IFEval's."""

import re
from itertools import pairwise

from verl_assets.shipped.instructions.ifeval import IFEVAL
from verl_assets.shipped.instructions.prose import (
    Constraints,
    Relation,
    bare_words,
    holds,
    occurrences,
    pieces,
    same,
    sentences,
    words,
)

IFTRAIN = Constraints(
    {
        "keywords:word_count_different_numbers": IFEVAL["keywords:frequency"],
        "letters:letter_counting2": IFEVAL["keywords:letter_frequency"],
    }
)


@IFTRAIN.named("copy:copy")
@IFTRAIN.named("copy:copying_simple")
def _copy(reply: str, prompt_to_repeat: str) -> bool:
    return same(reply, prompt_to_repeat)


@IFTRAIN.named("copy:copying_multiple")
def _copies(reply: str, prompt_to_repeat: str, N: int) -> bool:
    copies = reply.split("******")
    return len(copies) == N and all(same(copy, prompt_to_repeat) for copy in copies)


@IFTRAIN.named("copy:repeat_phrase")
def _varied_phrase(reply: str, phrase: str, small_n: int) -> bool:
    """The phrase occurs so many times with one of its inner words replaced."""
    wanted, written = bare_words(phrase), bare_words(reply)
    starts = [at for at, word in enumerate(written) if word in wanted[:1]]
    spans = (written[at : at + len(wanted)] for at in starts)
    changes = [
        sum(map(str.__ne__, span, wanted))
        for span in spans
        if len(span) == len(wanted) and span[-1] == wanted[-1]
    ]
    return changes.count(1) == small_n


@IFTRAIN.named("new:copy_span_idx")
def _character_span(reply: str, prompt_to_repeat: str, n_start: int, n_end: int) -> bool:
    # The instruction includes the character at `n_end`, and its makers' checker leaves it out.
    return any(same(reply, prompt_to_repeat[n_start:end]) for end in (n_end, n_end + 1))


@IFTRAIN.named("detectable_format:sentence_hyphens")
def _hyphens(reply: str) -> bool:
    is_joined = re.search(r"\S-\S", reply) and not re.search(r"[.!?]-\s", reply)
    return bool(is_joined) and len(sentences(reply)) == 1


@IFTRAIN.named("detectable_format:square_brackets")
def _bracketed_words(reply: str) -> bool:
    chunks = [chunk.rstrip(".,;:!?") for chunk in reply.split()]
    return all(chunk.startswith("[") and chunk.endswith("]") for chunk in chunks)


@IFTRAIN.named("detectable_format:bigram_wrapping")
def _bracketed_pairs(reply: str) -> bool:
    chunks = [chunk.rstrip(".,;:!?") for chunk in reply.split()]
    opened = all(chunk.startswith("<<") for chunk in chunks[::2])
    return opened and all(chunk.endswith(">>") for chunk in [*chunks[1::2], chunks[-1]])


@IFTRAIN.named("keywords:no_adjacent_consecutive")
def _no_consecutive_initials(reply: str) -> bool:
    initials = [word[0] for word in bare_words(reply)]
    return not any(a.isalpha() and ord(b) - ord(a) == 1 for a, b in pairwise(initials))


@IFTRAIN.named("keywords:word_once")
def _keyword_once(reply: str, keyword: str) -> bool:
    return reply.lower().count(keyword.strip().lower()) == 1


@IFTRAIN.named("count:count_increment_word")
def _once_and_twice(reply: str, keyword1: str, keyword2: str) -> bool:
    return [reply.lower().count(word.strip().lower()) for word in (keyword1, keyword2)] == [1, 2]


@IFTRAIN.named("keywords:exclude_word_harder")
def _without_keyword(reply: str, keyword: str, instruction: str = "") -> bool:
    """`instruction` is the text that the keyword was drawn from, which some rows keep."""
    return not occurrences(keyword, reply)


@IFTRAIN.named("keywords:palindrome")
def _palindrome(reply: str) -> bool:
    return any(len(word) > 2 and word == word[::-1] for word in bare_words(reply))


@IFTRAIN.named("keywords:keyword_specific_position")
def _keyword_at(reply: str, keyword: str, n: int, m: int) -> bool:
    sentence = "".join(sentences(reply)[n - 1 : n])
    return same("".join(words(sentence)[m - 1 : m]), keyword)


@IFTRAIN.named("keywords:start_end")
def _ends_as_it_starts(reply: str) -> bool:
    written = words(reply)
    return len(written) > 1 and same(written[0], written[-1]) and reply.endswith(written[-1])


@IFTRAIN.named("paragraphs:paragraphs")
def _two_divided_paragraphs(reply: str) -> bool:
    return len(pieces(reply, "***")) == 2


@IFTRAIN.named("paragraphs:paragraphs2")
def _two_paragraphs(reply: str) -> bool:
    return len(pieces(reply, "\n\n")) == 2


@IFTRAIN.named("first_word:first_word_answer")
def _starts_with(reply: str, first_word: str) -> bool:
    return bare_words(reply)[:1] == bare_words(first_word)


@IFTRAIN.named("first_word:first_word_sent")
def _sentences_start_with(reply: str, first_word: str) -> bool:
    return all(_starts_with(sentence, first_word) for sentence in sentences(reply))


@IFTRAIN.named("last_word:last_word_answer")
def _ends_with(reply: str, last_word: str) -> bool:
    return bare_words(reply)[-1:] == bare_words(last_word)


@IFTRAIN.named("last_word:last_word_sent")
def _sentences_end_with(reply: str, last_word: str) -> bool:
    return all(_ends_with(sentence, last_word) for sentence in sentences(reply))


@IFTRAIN.named("punctuation:punctuation_dot")
def _no_dot(reply: str) -> bool:
    return "." not in reply


@IFTRAIN.named("punctuation:punctuation_exclamation")
def _no_exclamation_mark(reply: str) -> bool:
    return "!" not in reply


@IFTRAIN.named("count:lowercase_counting")
def _few_lowercase_words(reply: str, N: int) -> bool:
    return len(re.findall(r"\b[a-z]+\b", reply)) <= N


@IFTRAIN.named("letters:letter_counting")
def _letter_count(reply: str, N: int, relation: Relation) -> bool:
    return holds(sum(map(str.isalpha, reply)), relation, N)


@IFTRAIN.named("count:counting_composition")
def _three_even_paragraphs(reply: str, n_sent: int, n_words: int) -> bool:
    paragraphs = pieces(reply.replace("* * *", "***"), "***")
    sizes = [[len(words(sentence)) for sentence in sentences(each)] for each in paragraphs]
    return len(sizes) == 3 and all(len(size) == n_sent and {*size} == {n_words} for size in sizes)


@IFTRAIN.named("count:count_unique")
def _no_word_twice(reply: str) -> bool:
    written = words(reply.lower())
    return 0 < len(written) == len(set(written))

"""Finding the evaluation row that a training row rewords, among those that share rare terms."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from verl_assets.compare.hashes import combine, hashes
from verl_assets.compare.rewording import is_rewording
from verl_assets.compare.terms import terms_of_word

_LEAST_COSINE = {True: 0.16, False: 0.26}
"""For a pair to be read at all, with and without an answer that tells."""
_MOST_OWNERS = 16
"""A term of more evaluation rows suggests none of them, which bounds the work for each row."""
_PRIOR_ROWS = 20
"""Keeps the terms of a very small evaluation set from all counting as common."""
_COMMON_ANSWER = 0.1
_NO_ANSWER = re.compile(r"\(?[a-z]?\)?")
_TRUTH_VALUES = ("yes", "no", "true", "false")


class Questions(NamedTuple):
    texts: pa.Array
    answers: pa.Array
    """Text, which is empty where a row has no answer."""
    media: np.ndarray


class ParaphraseIndex:
    """The evaluation rows' terms. A row's verdict depends on no other training row."""

    def __init__(self, held: Questions) -> None:
        self._texts, self._answers = held.texts, _answer_keys(held.answers)
        rows, terms = _distinct_terms(held.texts)
        self._terms, owners = np.unique(terms, return_counts=True)
        size = len(held.texts) + _PRIOR_ROWS
        self._rarities = 1 - np.log(np.append(owners, 0) + 1) / np.log(size)
        counts = Counter(self._answers.tolist())
        self._common = {key for key, count in counts.items() if count > _COMMON_ANSWER * size}
        self._common |= {0, *_answer_keys(pa.array(_TRUTH_VALUES)).tolist()}
        weights = self._unit_weights(rows, terms)
        self._by_answer, self._by_term = (
            _Postings(combine(scope[rows], terms), rows, weights)
            for scope in (combine(held.media, self._answers), held.media)
        )

    def search(self, asked: Questions) -> dict[int, int]:
        """Return the evaluation row for each position that rewords one."""
        rows, terms = _distinct_terms(asked.texts)
        weights, answers = self._unit_weights(rows, terms), _answer_keys(asked.answers)
        keys = combine(combine(asked.media, answers)[rows], terms)
        pairs = self._by_answer.best(keys, rows, weights, _LEAST_COSINE[True])
        if not (answers.all() and self._answers.all()):
            keys = combine(asked.media[rows], terms)
            pairs += self._by_term.best(keys, rows, weights, _LEAST_COSINE[False])
        found: dict[int, int] = {}
        for at, owner in dict.fromkeys(pairs):
            mine, theirs = int(answers[at]), int(self._answers[owner])
            if at not in found and (mine == theirs or not (mine and theirs)):
                texts = asked.texts[at].as_py(), self._texts[owner].as_py()
                tells = mine == theirs and mine not in self._common
                if is_rewording(*texts, self._weigh, answer_tells=tells):
                    found[at] = owner
        return found

    def _rarity(self, terms: np.ndarray) -> np.ndarray:
        at = np.searchsorted(self._terms, terms)
        is_known = self._terms.take(at, mode="clip") == terms if len(self._terms) else False
        return self._rarities[np.where(is_known, at, -1)]

    def _unit_weights(self, rows: np.ndarray, terms: np.ndarray) -> np.ndarray:
        weights = self._rarity(terms)
        return weights / np.sqrt(np.bincount(rows, weights**2))[rows]

    def _weigh(self, terms: Iterable[str]) -> float:
        return float(np.square(self._rarity(_hashed(sorted(terms)))).sum())


class _Postings:
    """For each key, the evaluation rows that have it and its weight in each."""

    def __init__(self, keys: np.ndarray, owners: np.ndarray, weights: np.ndarray) -> None:
        order = np.argsort(keys, kind="stable")
        self._keys, self._owners, self._weights = keys[order], owners[order], weights[order]

    def best(
        self, keys: np.ndarray, rows: np.ndarray, weights: np.ndarray, least: float
    ) -> list[tuple[int, int]]:
        """Return each row with the three owners that share most weight with it, the best first."""
        low, high = (np.searchsorted(self._keys, keys, side) for side in ("left", "right"))
        sizes = np.where(high - low > _MOST_OWNERS, 0, high - low)
        asking, found = _ranges(low, sizes)
        pairs, which = np.unique(rows[asking] << 32 | self._owners[found], return_inverse=True)
        sums = np.bincount(which, weights[asking] * self._weights[found])
        pairs, sums = pairs[sums >= least], sums[sums >= least]
        pairs = pairs[np.lexsort((-sums, pairs >> 32))]
        pairs = pairs[np.arange(len(pairs)) - np.searchsorted(pairs >> 32, pairs >> 32) < 3]
        return list(zip((pairs >> 32).tolist(), (pairs & 0xFFFFFFFF).tolist(), strict=True))


def _ranges(starts: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the number of the range, and the position, for every position in the ranges."""
    which = np.repeat(np.arange(len(sizes)), sizes)
    return which, np.arange(len(which)) + (starts - np.cumsum(sizes) + sizes)[which]


def _hashed(terms: Sequence[str]) -> np.ndarray:
    return np.fromiter((xxhash.xxh3_64_intdigest(term.encode()) for term in terms), np.uint64)


def _distinct_terms(texts: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Return the row and hash of each row's distinct terms. Each distinct word is read once."""
    words = pc.utf8_split_whitespace(texts)
    coded = words.flatten().dictionary_encode()
    read = list(map(terms_of_word, coded.dictionary.to_pylist()))
    terms, codes = np.unique(_hashed([t for each in read for t in each]), return_inverse=True)
    sizes, used = np.array(list(map(len, read)), np.int64), coded.indices.to_numpy()
    word, at = _ranges((np.cumsum(sizes) - sizes)[used], sizes[used])
    pairs = np.sort(words.value_parent_indices().to_numpy()[word] << 32 | codes[at])
    pairs = pairs[np.diff(pairs, prepend=-1) != 0]
    return pairs >> 32, terms[pairs & 0xFFFFFFFF]


def _answer_keys(answers: pa.Array) -> np.ndarray:
    """Return a hash of each answer. It is 0 for a letter, which changes with the options' order."""
    coded = pc.replace_substring_regex(pc.utf8_lower(answers), r"[\s$,]", "").dictionary_encode()
    is_given = np.array([not _NO_ANSWER.fullmatch(t) for t in coded.dictionary.to_pylist()], bool)
    return (hashes(coded.dictionary) * is_given)[coded.indices.to_numpy()]

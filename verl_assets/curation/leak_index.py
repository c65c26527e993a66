"""Finding the evaluation row that a training row copies, or comes close to."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from verl_assets.compare.hashes import ODD, hashes, media_hashes
from verl_assets.compare.terms import user_texts
from verl_assets.compare.tokens import Tokens, normalised, spelled_out
from verl_assets.curation.paraphrases import ParaphraseIndex, Questions
from verl_assets.digests import digest
from verl_assets.errors import RowError
from verl_assets.records.batch import Problems
from verl_assets.records.table import single
from verl_assets.records.values import to_text

COVERAGE = 0.7
"""A close variant shares this much of its word 8-grams with the evaluation rows."""
_SIEVE_BITS = 24
_LONGEST_ANSWER = 100
"""A longer ground truth holds tests or constraints, which a copy may spell in another way."""


@dataclass(frozen=True)
class Subjects:
    """What some rows ask, without the words that their template adds."""

    texts: pa.Array
    images: np.ndarray
    truths: pa.Array | None

    @classmethod
    def of(cls, table: pa.Table, literals: Sequence[str]) -> "Subjects":
        texts = user_texts(table)
        for literal in sorted(literals, key=len, reverse=True):
            if any(character.isalpha() for character in literal):
                texts = pc.replace_substring(texts, literal.strip(), " ", max_replacements=1)
        truths = single(table["ground_truth"]) if "ground_truth" in table.column_names else None
        return cls(normalised(texts), media_hashes(table), truths)

    def questions(self) -> Questions:
        answers = pa.nulls(len(self.texts), pa.string()) if self.truths is None else self.truths
        if answers.type != pa.string():
            values = answers.to_pylist()
            answers = pa.array([None if a is None else to_text(a) for a in values], pa.string())
        answers = pc.replace_substring_regex(answers, r"(?s)^.*####", "")
        answers = pc.if_else(pc.greater(pc.utf8_length(answers), _LONGEST_ANSWER), "", answers)
        return Questions(self.texts, answers.fill_null(""), self.images)

    def hashes(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Exact and number-blind hashes of each row, then all 8-grams and their rows."""
        tokens = Tokens.of(self.texts)
        exact, masked = tokens.row_hashes()
        grams, rows = tokens.grams()
        if self.images.any():  # the same words about another picture are another question
            grams = grams + self.images[rows]
        return exact + self.images, masked + self.images, grams * ODD, rows


@dataclass(frozen=True)
class Held:
    """Some evaluation rows."""

    place: dict[str, object]
    rows: np.ndarray
    subjects: Subjects
    prompts: pa.Array
    """As they were written, to show beside a row that matches."""

    def digest(self) -> str:
        _, answers, media = self.subjects.questions()
        columns = self.rows, hashes(self.prompts), hashes(answers), media
        return digest(self.place, [column.tolist() for column in columns])


class _Lookup:
    def __init__(self, keys: np.ndarray, owners: np.ndarray) -> None:
        self.keys, first, self.counts = np.unique(keys, return_index=True, return_counts=True)
        self.owners = owners[first]

    def find(self, keys: np.ndarray) -> np.ndarray:
        """Each key's position, or -1."""
        if not len(self.keys):
            return np.full(len(keys), -1)
        at = np.minimum(np.searchsorted(self.keys, keys), len(self.keys) - 1)
        return np.where(self.keys[at] == keys, at, -1)


class LeakIndex:
    def __init__(self, held: Sequence[Held], *, finds_paraphrases: bool) -> None:
        self._prompts = pa.chunked_array([part.prompts for part in held])
        self._paraphrases = None
        if finds_paraphrases:
            texts, answers, media = zip(*(part.subjects.questions() for part in held), strict=True)
            whole = pa.concat_arrays(texts), pa.concat_arrays(answers), np.concatenate(media)
            self._paraphrases = ParaphraseIndex(Questions(*whole))
        self._places = [part.place for part in held]
        self._part = np.repeat(np.arange(len(held)), [len(part.rows) for part in held])
        self._rows = np.concatenate([part.rows for part in held])
        self._texts = pa.chunked_array([part.subjects.texts for part in held])
        exact, masked, grams, rows = zip(*(part.subjects.hashes() for part in held), strict=True)
        firsts = np.cumsum([0, *map(len, exact)])
        self._exact = np.concatenate(exact)
        self._order = np.argsort(self._exact, kind="stable")
        self._exact = self._exact[self._order]
        self._masked = _Lookup(np.concatenate(masked), np.arange(len(self._rows)))
        owners = np.concatenate([r + first for r, first in zip(rows, firsts, strict=False)])
        self._grams = _Lookup(np.concatenate(grams), owners)
        self._sieve = np.zeros(1 << _SIEVE_BITS, bool)
        self._sieve[_slots(self._grams.keys)] = True

    def search(self, subjects: Subjects) -> Problems:
        """Return each row that copies, rewords or comes close to an evaluation row."""
        exact, masked, grams, rows = subjects.hashes()
        found = Problems()
        low, high = (np.searchsorted(self._exact, exact, side) for side in ("left", "right"))
        for at in np.flatnonzero((high > low) & (exact != 0)).tolist():
            words = spelled_out(subjects.texts[at].as_py())
            for owner in self._order[low[at] : high[at]]:
                if spelled_out(self._texts[int(owner)].as_py()) == words:
                    found[at] = self._error("leak", "it is a copy of", owner)
                    break
        alike = self._masked.find(masked)
        for at in np.flatnonzero((alike >= 0) & (masked != 0)).tolist():
            owner = self._masked.owners[alike[at]]
            found.setdefault(at, self._error("leak_variant", "only its numbers differ from", owner))
        if self._paraphrases:
            for at, owner in self._paraphrases.search(subjects.questions()).items():
                found.setdefault(at, self._error("leak_paraphrase", "it rewords", owner))
        for at, owner in self._covered(grams, rows, len(exact)):
            found.setdefault(at, self._error("leak_variant", "it shares most words with", owner))
        return found

    def _covered(self, grams: np.ndarray, rows: np.ndarray, size: int) -> list[tuple[int, int]]:
        needed = COVERAGE * np.bincount(rows, minlength=size)
        hit = self._sieve[_slots(grams)]
        hit &= (np.bincount(rows[hit], minlength=size) >= needed)[rows]
        found = self._grams.find(grams[hit])
        rows, found = rows[hit][found >= 0], found[found >= 0]
        # A row is matched with the owner of its rarest 8-gram.
        order = np.lexsort((self._grams.counts[found], rows))
        covered, first, hits = np.unique(rows[order], return_index=True, return_counts=True)
        owners = self._grams.owners[found[order[first]]]
        enough = hits >= needed[covered]
        return list(zip(covered[enough].tolist(), owners[enough].tolist(), strict=True))

    def _error(self, reason: str, relation: str, owner: int) -> RowError:
        place, row = self._places[self._part[owner]], int(self._rows[owner])
        detail = f"{relation} row {row} of {' '.join(map(str, place.values()))}"
        record = {"prompt": self._prompts[int(owner)].as_py()}
        return RowError(reason, detail, {**place, "row": row, "record": record})


def _slots(keys: np.ndarray) -> np.ndarray:
    return (keys >> np.uint64(64 - _SIEVE_BITS)).view(np.int64)

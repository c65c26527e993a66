"""Text as words, numbers and symbols, hashed in bulk. Letter case, spacing and maths delimiters
make no difference; digits, signs and operators do."""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from verl_assets.compare.hashes import ODD

GRAM = 8
_SPACE, _LETTER, _DIGIT, _SYMBOL, _TRAILING = range(5)
_CLASSES = np.full(256, _SYMBOL, np.uint8)
_CLASSES[[*range(33), ord("$")]] = _SPACE
_CLASSES[ord("a") : ord("z") + 1] = _LETTER
_CLASSES[ord("0") : ord("9") + 1] = _DIGIT
_CLASSES[0x80:0xC0] = _TRAILING  # each character beyond ASCII is a token of its own
_FIRST_BYTES = np.array([(1 << 8 * n) - 1 for n in range(9)], np.uint64)
_PLACES = np.random.RandomState(0).randint(2**63, size=4096, dtype=np.uint64) * 2 + 1
_TOKEN = re.compile(r"[a-z]+|[0-9]+|[^\x00-\x20$]")


def normalised(texts: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(pc.utf8_lower(texts), r"\\[()\[\]]|[^\P{Z} ]", " ")


def spelled_out(text: str) -> list[str]:
    """The tokens of one normalised text, to confirm what the hashes suggest."""
    return _TOKEN.findall(text)


@dataclass(frozen=True)
class Tokens:
    values: np.ndarray
    classes: np.ndarray
    bounds: np.ndarray
    """Row i has the tokens from bounds[i] to bounds[i + 1]."""
    is_word: np.ndarray

    @classmethod
    def of(cls, texts: pa.Array) -> "Tokens":
        _, bounds, buffer = texts.buffers()
        offsets = np.frombuffer(bounds, np.int32)[texts.offset :][: len(texts) + 1]
        size = int(offsets[-1] - offsets[0])
        data = np.zeros(size + 9, np.uint8)
        data[:size] = np.frombuffer(buffer or b"", np.uint8)[offsets[0] : offsets[-1]]
        offsets = offsets - offsets[0]
        classes = np.frombuffer(data.tobytes().translate(_CLASSES.tobytes()), np.uint8)
        edge = np.ones(len(data), bool)
        edge[1:] = (classes[1:] != classes[:-1]) & (classes[1:] != _TRAILING)
        edge |= classes == _SYMBOL
        edge[offsets] = True
        edges = np.flatnonzero(edge)
        kept = np.flatnonzero(classes[edges[:-1]] != _SPACE)
        starts = edges[kept]
        sizes = edges[kept + 1] - starts
        words = np.ndarray(size + 1, "<u8", data, strides=(1,))
        values = _first_bytes_hashed(words, starts, sizes)
        long = np.flatnonzero(sizes > 8)
        values[long] += _later_bytes_hashed(words, starts[long], sizes[long])
        kinds = classes[starts]
        is_word = (kinds != _SYMBOL) | (data[starts] >= 0xC0)
        return cls(values, kinds, np.searchsorted(starts, offsets), is_word)

    def row_hashes(self) -> tuple[np.ndarray, np.ndarray]:
        """Each row as it is, and with all its numbers made alike."""
        places = np.arange(len(self.values)) - np.repeat(self.bounds[:-1], np.diff(self.bounds))
        weights = _PLACES[places & 4095]
        weighted = self.values * weights
        masked = np.where(self.classes == _DIGIT, weights, weighted)
        return per_row(weighted, self.bounds), per_row(masked, self.bounds)

    def grams(self) -> tuple[np.ndarray, np.ndarray]:
        """Every run of GRAM words and numbers within a row, and the row of each."""
        values = self.values[self.is_word]
        rows = np.repeat(np.arange(len(self.bounds) - 1), per_row(self.is_word, self.bounds))
        for span, factor in zip((1, 2, 4), _PLACES, strict=False):
            values = values[:-span] * factor + values[span:]
        whole = rows[: len(values)] == rows[GRAM - 1 :]
        return values[whole], rows[: len(values)][whole]


def _first_bytes_hashed(words: np.ndarray, starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Up to eight bytes from each start, with the size."""
    values = (words[starts] & _FIRST_BYTES[np.minimum(sizes, 8)]) * ODD + sizes.view(np.uint64)
    return values ^ (values >> np.uint64(29))


def _later_bytes_hashed(words: np.ndarray, starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    counts = (sizes - 1) // 8
    bounds = np.concatenate([[0], np.cumsum(counts)])
    places = np.arange(bounds[-1]) - np.repeat(bounds[:-1], counts) + 1
    left = np.repeat(sizes, counts) - 8 * places
    pieces = _first_bytes_hashed(words, np.repeat(starts, counts) + 8 * places, left)
    return per_row(pieces * _PLACES[places & 4095], bounds)


def per_row(values: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    sums = np.zeros(len(values) + 1, np.uint64 if values.dtype == np.uint64 else np.int64)
    np.cumsum(values, out=sums[1:])
    return np.diff(sums[bounds])

"""Tallies of the exported rows, for the manifest and the report."""

import functools
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from verl_assets.compare import fingerprints, hashes
from verl_assets.engine.local import Engine
from verl_assets.records.lists import items, total
from verl_assets.records.table import single
from verl_assets.records.values import shorten, to_text
from verl_assets.schema.types import MEDIA_TAGS

SAMPLE_ROWS = 3
_LABELS_PER_BATCH = 24
_MAX_LABELS = 2000
_TOP_ANSWERS = 12


@dataclass
class Profile:
    data_sources: Counter[str] = field(default_factory=Counter)
    lengths: Counter[int] = field(default_factory=Counter)
    """Prompts by the bit length of their size in bytes."""
    answers: Counter[tuple[int, str]] = field(default_factory=Counter)
    """The commonest of each batch, by hash and text."""
    samples: list[dict[str, Any]] = field(default_factory=list)
    """The first rows, without the bytes of their media."""
    schema: pa.Schema | None = None

    @classmethod
    def of(cls, table: pa.Table, prints: np.ndarray) -> Self:
        samples = [
            {name: shorten(value) if name in MEDIA_TAGS else value for name, value in row.items()}
            for row in table.slice(0, SAMPLE_ROWS).to_pylist()
        ]
        profile = cls(samples=samples, schema=table.schema)
        if "data_source" in table.column_names:
            counts = single(table["data_source"]).value_counts().to_pylist()
            profile.data_sources.update({row["values"]: row["counts"] for row in counts})
        prompt = single(table["prompt"])
        if prompt.type == pa.string():
            sizes = pc.binary_length(prompt).to_numpy()
        else:
            sizes = total(prompt, pc.binary_length(items(prompt, "content")))
        profile.lengths.update(dict(enumerate(np.bincount(np.frexp(sizes)[1]).tolist())))
        answers = prints[fingerprints.ANSWER]
        values, first, times = np.unique(answers, return_index=True, return_counts=True)
        common = np.argsort(-times, kind="stable")[:_LABELS_PER_BATCH]
        texts = hashes.answers(table)[0].take(first[common]).to_pylist()
        labels = zip(values[common].tolist(), (shorten(to_text(t), 40) for t in texts), strict=True)
        profile.answers.update(dict(zip(labels, times[common].tolist(), strict=True)))
        return profile

    def extend(self, other: "Profile") -> None:
        self.data_sources += other.data_sources
        self.lengths += other.lengths
        self.answers += other.answers
        if len(self.answers) > _MAX_LABELS:
            self.answers = Counter(dict(self.answers.most_common(_MAX_LABELS // 2)))
        self.samples = [*self.samples, *other.samples][:SAMPLE_ROWS]
        self.schema = self.schema or other.schema

    def common_answers(
        self, runs: Sequence[fingerprints.SortedHashFile], engine: Engine
    ) -> list[tuple[str, int]]:
        """Counted again over all rows, since a batch names only its own commonest."""
        candidates = [label for label, _ in self.answers.most_common(4 * _TOP_ANSWERS)]
        keys = np.array([key for key, _ in candidates], np.uint64)
        counts = sum(engine.map(functools.partial(_count, keys), runs), np.zeros(len(keys), int))
        pairs = zip((text for _, text in candidates), counts.tolist(), strict=True)
        return sorted(pairs, key=lambda pair: (-pair[1], pair[0]))[:_TOP_ANSWERS]


def _count(keys: np.ndarray, run: fingerprints.SortedHashFile) -> np.ndarray:
    ordered = np.sort(run.load()[fingerprints.ANSWER])
    return np.asarray(np.searchsorted(ordered, keys, "right") - np.searchsorted(ordered, keys))

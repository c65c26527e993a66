"""Counting where every row went."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import msgspec

FILTERS = frozenset(
    {
        "filtered",
        "over_limit",
        "duplicate",
        "conflicting_answers",
        "leak",
        "prompt_too_long",
        "pass_rate",
        "not_drawn",
    }
)
"""Reasons for rows that the recipe removes on purpose. They do not count towards max_rejected."""
_EXAMPLES_PER_REASON = 3


def add_counts(total: dict[str, int], more: dict[str, int]) -> None:
    for key, count in more.items():
        total[key] = total.get(key, 0) + count


class Counts(msgspec.Struct):
    """For one split. A finished build has rows_in + rows_added = rows_out + set_aside."""

    rows_in: int = 0
    rows_added: int = 0
    rows_out: int = 0
    parts: int = 0
    reasons: dict[str, int] = {}
    examples: list[dict[str, Any]] = []

    @property
    def filtered(self) -> int:
        return sum(count for reason, count in self.reasons.items() if reason in FILTERS)

    @property
    def rejected(self) -> int:
        return sum(self.reasons.values()) - self.filtered

    @property
    def rejected_share(self) -> float:
        return self.rejected / max(self.rejected + self.rows_out, 1)

    def note(self, entries: Iterable[dict[str, Any]]) -> None:
        for entry in entries:
            add_counts(self.reasons, {entry["reason"]: 1})
            if self.reasons[entry["reason"]] <= _EXAMPLES_PER_REASON:
                self.examples.append(entry)

    def merge(self, other: "Counts") -> None:
        """Add another part of the same stage."""
        self.rows_in += other.rows_in
        self.rows_out += other.rows_out
        self.parts += other.parts
        self._absorb(other)

    def then(self, later: "Counts") -> None:
        """Add the next stage."""
        self.rows_out = later.rows_out
        self._absorb(later)

    def _absorb(self, other: "Counts") -> None:
        self.rows_added += other.rows_added
        add_counts(self.reasons, other.reasons)
        shown = Counter(example["reason"] for example in self.examples)
        for example in other.examples:
            shown[example["reason"]] += 1
            if shown[example["reason"]] <= _EXAMPLES_PER_REASON:
                self.examples.append(example)


class Summary(msgspec.Struct):
    """What one stage did."""

    splits: dict[str, Counts] = {}
    fields: list[str] = []
    audit: dict[str, int] = {}
    """Rows by what the reward audit found."""
    audit_note: str = ""
    shapes: dict[str, Any] = {}
    """The types of settings that were taken whole from a field."""

    def add(self, split: str, counts: Counts) -> None:
        self.splits.setdefault(split, Counts()).merge(counts)


def totals(summaries: list[Summary]) -> dict[str, Counts]:
    """Each split's counts from the source to the last of consecutive stages."""
    result = {split: Counts() for split in summaries[0].splits}
    for split, counts in result.items():
        counts.merge(summaries[0].splits[split])
        for summary in summaries[1:]:
            counts.then(summary.splits.get(split, Counts()))
    return result

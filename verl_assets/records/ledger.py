"""Counting where every row went."""

from collections import Counter
from collections.abc import Container, Iterable
from typing import Any

import msgspec

from verl_assets.records import shapes
from verl_assets.records.review import Review
from verl_assets.records.values import shorten

_EXAMPLES_PER_REASON = 3
_UNDRAWN = ("not_sampled", "over_limit", "not_drawn")


def add_counts(total: dict[str, int], more: dict[str, int]) -> None:
    for key, count in more.items():
        total[key] = total.get(key, 0) + count


class Counts(msgspec.Struct):
    """For one split. A finished build has rows_in + rows_added = rows_out + set_aside."""

    rows_in: int = 0
    rows_added: int = 0
    rows_out: int = 0
    reasons: dict[str, int] = {}
    filters: list[str] = []
    """The reasons for which rows left on purpose. They do not count towards max_rejected."""
    examples: list[dict[str, Any]] = []

    @property
    def filtered(self) -> int:
        return sum(self.reasons[reason] for reason in self.filters)

    @property
    def rejected(self) -> int:
        return sum(self.reasons.values()) - self.filtered

    @property
    def examined(self) -> int:
        """All rows but those that a sample, a limit or a mix did not draw."""
        undrawn = sum(self.reasons.get(reason, 0) for reason in _UNDRAWN)
        return self.rows_out + self.rejected + self.filtered - undrawn

    @property
    def rejected_share(self) -> float:
        return self.rejected / max(self.examined, 1)

    @property
    def rejected_examples(self) -> list[dict[str, Any]]:
        return [example for example in self.examples if example["reason"] not in self.filters]

    def note(self, entries: Iterable[dict[str, Any]], filters: Container[str] = ()) -> None:
        for entry in entries:
            add_counts(self.reasons, {entry["reason"]: 1})
            if self.reasons[entry["reason"]] <= _EXAMPLES_PER_REASON:
                self.examples.append(shorten(entry, 700))
        self.filters = [r for r in self.reasons if r in filters or r in self.filters]

    def merge(self, other: "Counts") -> None:
        """Add another part of the same stage."""
        self.rows_in += other.rows_in
        self.rows_out += other.rows_out
        self._absorb(other)

    def then(self, later: "Counts") -> None:
        """Add the next stage."""
        self.rows_out = later.rows_out
        self._absorb(later)

    def _absorb(self, other: "Counts") -> None:
        self.rows_added += other.rows_added
        add_counts(self.reasons, other.reasons)
        self.filters = list(dict.fromkeys([*self.filters, *other.filters]))
        shown = Counter(example["reason"] for example in self.examples)
        for example in other.examples:
            shown[example["reason"]] += 1
            if shown[example["reason"]] <= _EXAMPLES_PER_REASON:
                self.examples.append(example)


class Summary(msgspec.Struct):
    """What one stage did, to a batch or to all its rows."""

    splits: dict[str, Counts] = {}
    notes: list[str] = []
    """Warnings for the build's output and the manifest."""
    fields: dict[str, None] = {}
    """The names of the source's fields."""
    audit: dict[str, int] = {}
    """Rows by what the reward audit found."""
    evidence: dict[str, int] = {}
    """Those that passed it, by what won."""
    audit_note: str = ""
    labels: dict[str, int] = {}
    """How many rows each decision of the labels file matched."""
    shapes: dict[str, Any] = {}
    """The types of settings that were taken whole from a field."""

    filled: set[str] = set()
    """The optional columns that some row has a value for."""

    review: Review | None = None

    def add(self, split: str, counts: Counts) -> None:
        self.splits.setdefault(split, Counts()).merge(counts)

    def merge(self, other: "Summary") -> None:
        for split, counts in other.splits.items():
            self.add(split, counts)
        self.notes = list(dict.fromkeys([*self.notes, *other.notes]))
        self.fields.update(other.fields)
        self.filled |= other.filled
        self.review = self.review or other.review
        add_counts(self.audit, other.audit)
        add_counts(self.evidence, other.evidence)
        add_counts(self.labels, other.labels)
        self.audit_note = self.audit_note or other.audit_note
        self.shapes = shapes.merge(self.shapes, other.shapes, "")


def totals(summaries: list[Summary]) -> dict[str, Counts]:
    """Each split's counts from the source to the last of consecutive stages."""
    result = {split: Counts() for split in summaries[0].splits}
    for split, counts in result.items():
        counts.merge(summaries[0].splits[split])
        for summary in summaries[1:]:
            counts.then(summary.splits.get(split, Counts()))
    return result

"""A stage's checks, and how each came out. Dagster shows them as asset checks."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import pyarrow as pa
import pyarrow.compute as pc

from verl_assets.errors import DataError, UserError
from verl_assets.records.batch import Entry
from verl_assets.records.ledger import Counts
from verl_assets.schema.schemas import Column, Rule, Schema, violations

MAX_ROWS_SHOWN = 12

_NONE_CAME = "Its files hold no record, or `test_size` gave it none."


@dataclass(frozen=True)
class Check:
    name: str
    description: str
    blocking: bool = True
    schema: Schema | None = field(default=None, compare=False)

    @classmethod
    def of(cls, schema: Schema) -> Self:
        return cls(schema.name, schema.description, schema=schema)


@dataclass(frozen=True)
class Verdict:
    check: Check
    passed: bool
    message: str
    fix: str = ""
    rows: Sequence[Entry] = ()
    """Examples of the faulty rows."""
    count: int = 0
    """How many there are in all."""
    error: type[UserError] = DataError

    @property
    def blocks(self) -> bool:
        return self.check.blocking and not self.passed

    @property
    def shown(self) -> Sequence[Entry]:
        return self.rows[:MAX_ROWS_SHOWN]

    @property
    def caption(self) -> str:
        return f"First {len(self.shown)} of {self.count:,}" if self.count > len(self.shown) else ""

    def explain(self) -> str:
        rows = [f"  {e['split']} row {e['row']}: {e['reason']}: {e['detail']}" for e in self.shown]
        caption = self.caption and rows and f"{self.caption}:"
        return "\n".join(filter(None, [self.message, caption or "", *rows, self.fix]))


def first_failure(verdicts: Sequence[Verdict]) -> Verdict | None:
    return next((verdict for verdict in verdicts if verdict.blocks), None)


@functools.cache
def ledger_schema(max_rejected: float) -> Schema:
    columns = {
        "split": Column(pa.string(), "The ledger has one line for each."),
        "rows_in": Column(pa.int64(), "Read from the source, or added by a stage."),
        "rows_out": Column(pa.int64(), "Passed on."),
        "rejected": Column(pa.int64(), "Set aside for a fault."),
        "filtered": Column(pa.int64(), "Removed on purpose."),
        "share": Column(pa.float64(), "Rejected rows among all that were drawn."),
    }
    rules = [
        Rule(
            "too_many_rejected",
            "{rejected:,} of {examined:,} rows in `{split}` were rejected ({share:.1%}), "
            f"and max_rejected is {max_rejected:g}: {{faults}}.{{besides}}",
            "Mend the rows or the recipe, filter with `source.where`, or raise `max_rejected`.",
            lambda table: pc.greater(table["share"], max_rejected),
        ),
        Rule(
            "unaccounted",
            "In `{split}`, {rows_in:,} rows came in, but {rows_out:,} went on, {rejected:,} were "
            "rejected and {filtered:,} filtered.",
            "This is a fault in verl-assets. Please report it.",
            lambda t: pc.not_equal(
                t["rows_in"], pc.add(t["rows_out"], pc.add(t["rejected"], t["filtered"]))
            ),
        ),
        Rule(
            "empty_split",
            "The split `{split}` has no rows left, of {rows_in:,}. {reasons}",
            "Check the source and its filters. For a small source, give `test_size` as a count.",
            lambda table: pc.equal(table["rows_out"], 0),
        ),
    ]
    return Schema("accounting", "Rows in equal rows out plus rows set aside.", columns, rules)


def judge_counts(check: Check, counts: dict[str, Counts], max_rejected: float) -> Verdict:
    ledger = [_line(split, count) for split, count in counts.items()]
    for violation in violations(ledger_schema(max_rejected), pa.Table.from_pylist(ledger)):
        lines = [ledger[position] for position in violation.positions]
        message = "\n".join(violation.rule.fault.format(**line).strip() for line in lines)
        faulty = [counts[line["split"]] for line in lines]
        return Verdict(check, False, message, violation.rule.fix, *_rejected(faulty))
    kept, rejected, filtered = (
        sum(line[key] for line in ledger) for key in ("rows_out", "rejected", "filtered")
    )
    message = f"{kept:,} rows pass. So far {rejected:,} were rejected and {filtered:,} filtered."
    return Verdict(check, True, message, "", *_rejected(list(counts.values())))


def _rejected(counts: list[Counts]) -> tuple[list[Entry], int]:
    examples = [example for split in counts for example in split.rejected_examples]
    return examples, sum(split.rejected for split in counts)


def _line(split: str, counts: Counts) -> dict[str, Any]:
    listed = {reason: f"{count:,} {reason}" for reason, count in counts.reasons.items()}
    besides = f" Another {counts.filtered:,} were filtered on purpose."
    return {
        "split": split,
        "rows_in": counts.rows_in + counts.rows_added,
        "rows_out": counts.rows_out,
        "rejected": counts.rejected,
        "filtered": counts.filtered,
        "examined": counts.examined,
        "share": counts.rejected_share,
        "reasons": ", ".join(listed.values()) or _NONE_CAME,
        "faults": ", ".join(text for why, text in listed.items() if why not in counts.filters),
        "besides": besides if counts.filtered else "",
    }

"""What the UI shows of an asset or a check. Users' text goes only into code blocks."""

import re
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import dagster as dg
import msgspec
import pyarrow as pa

from verl_assets.export.profile import SAMPLE_ROWS, Profile
from verl_assets.manifest.model import REJECTED, REPORT, Ledger
from verl_assets.manifest.published import Export
from verl_assets.orchestration.failures import without_flags
from verl_assets.records.frames import SOURCE_ROW, as_table
from verl_assets.records.ledger import Counts
from verl_assets.records.review import SPREAD, Review
from verl_assets.records.values import shorten, to_json, to_text
from verl_assets.schema.verdicts import Verdict
from verl_assets.stages.dataset import Dataset
from verl_assets.trainer.overrides import overrides

_WIDTH = 80
"""The UI's code blocks do not wrap."""


def literal(text: str) -> str:
    """Markdown that shows `text` as it is."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    lines = [piece for line in text.split("\n") for piece in textwrap.wrap(line, _WIDTH) or [""]]
    return "\n".join([fence, *lines, fence])


def escaped(text: str) -> str:
    """The same for one line of prose."""
    return re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", " ".join(text.split()))


def _rows(rows: Sequence[dict[str, Any]]) -> dg.MetadataValue[Any]:
    blocks = ["\n".join(f"{k}: {to_text(v)}" for k, v in shorten(row).items()) for row in rows]
    return dg.MetadataValue.md("\n\n".join(map(literal, blocks)))


def _columns(schema: pa.Schema) -> dg.TableSchema:
    return dg.TableSchema([dg.TableColumn(f.name, str(f.type)) for f in schema][:200])


def _counts(splits: Mapping[str, Counts | Ledger]) -> dict[str, Any]:
    return {
        "dagster/row_count": sum(split.rows_out for split in splits.values()),
        **{f"rows_{name}": split.rows_out for name, split in splits.items()},
        "rows_rejected": sum(split.rejected for split in splits.values()),
        "rows_filtered": sum(split.filtered for split in splits.values()),
    }


def stage_metadata(rows: Dataset) -> dict[str, Any]:
    metadata = {
        **_counts(rows.counts),
        "source_pin": _pin(rows.pin.snapshot.pin),
        "path": dg.MetadataValue.path(rows.folder),
        "reused": rows.was_reused,
    }
    if review := rows.summary.review:
        metadata |= _review(review)
    if batch := next(filter(len, rows.batches()), None):
        table = as_table([batch.slice(0, SAMPLE_ROWS)])
        shown = table.select([SOURCE_ROW, *batch.columns]) if batch.columns else table
        metadata["dagster/column_schema"] = _columns(table.schema)
        metadata["sample"] = _rows(shown.to_pylist())
    return metadata


def _review(review: Review) -> dict[str, Any]:
    def table(rows: list[dict[str, Any]]) -> dg.MetadataValue[Any]:
        return dg.MetadataValue.table([dg.TableRecord(row) for row in rows])

    rates = [
        {
            "step": str(r.step if r.step is not None else "all"),
            "replies": r.replies,
            "paid": r.pass_rate,
        }
        | dict(zip(SPREAD, r.spread, strict=True))
        | {"no signal": r.without_signal}
        for r in filter(None, [review.rates, *review.steps[-50:]])
    ]
    tables = {
        "pass_rates": rates,
        "right_but_unpaid": [
            {"replies": c.count, "cause": c.cause, "fix": c.fix} for c in review.causes
        ],
        "paid_but_doubted": msgspec.to_builtins(review.doubted_examples),
        "suspects": msgspec.to_builtins(review.suspects[:25]),
    }
    found = {name: table(rows) for name, rows in tables.items() if rows}
    return {"replies": dg.MetadataValue.text(review.headline), **found}


def export_metadata(exports: list[Export], profile: Profile) -> dict[str, Any]:
    manifest, text = exports[0].manifest, dg.MetadataValue.text
    lists = {
        "requires": manifest.requires,
        "needs": [f"{need.setting}: {need.why}" for need in manifest.needs],
        "findings": [f"{f.code} ({f.count:,} in {f.file}): {f.message}" for f in manifest.findings],
        "notes": list(map(without_flags, manifest.notes)),
    }
    return {
        **_counts(manifest.splits),
        "version": manifest.version,
        "path": dg.MetadataValue.path(manifest.path),
        "report": dg.MetadataValue.path(f"{manifest.path}/{REPORT}"),
        "rejected_rows": dg.MetadataValue.path(f"{manifest.path}/{REJECTED}"),
        "dagster/uri": exports[-1].path,
        "source_pin": _pin(manifest.source),
        "verl_settings": text(" ".join(overrides(exports[-1].settings))),
        "requires": text("nothing beyond verl"),
        **{name: text("; ".join(items[:20])) for name, items in lists.items() if items},
        "dagster/column_schema": _columns(profile.schema),
        "sample": _rows(profile.samples),
    }


def _pin(pin: dict[str, Any]) -> dg.MetadataValue[Any]:
    return dg.MetadataValue.json(shorten(pin))


def check_result(verdict: Verdict, listed: Path | None) -> dg.AssetCheckResult:
    """`listed` is the file with all the rows that were set aside."""
    fix = without_flags(verdict.fix)
    metadata: dict[str, Any] = {"fix": dg.MetadataValue.text(fix)} if fix else {}
    if verdict.rows:
        metadata["shown"] = verdict.caption or f"All {len(verdict.shown)}"
        records = [
            dg.TableRecord(
                {**{k: e[k] for k in ("split", "row", "reason", "detail")}, "record": _brief(e)}
            )
            for e in verdict.shown
        ]
        metadata["rows"] = dg.MetadataValue.table(records)
        metadata |= {"all_rows": dg.MetadataValue.path(listed)} if listed else {}
    severity = dg.AssetCheckSeverity["ERROR" if verdict.check.blocking else "WARN"]
    return dg.AssetCheckResult(
        check_name=verdict.check.name,
        passed=verdict.passed,
        severity=severity,
        description=verdict.message,
        metadata=metadata,
    )


def _brief(entry: dict[str, Any]) -> str:
    return str(shorten(to_json(entry["record"]), 400))

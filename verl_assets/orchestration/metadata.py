"""What the UI shows of an asset or a check. Users' text goes only into code blocks."""

import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import dagster as dg
import msgspec
import pyarrow as pa

from verl_assets.export.profile import SAMPLE_ROWS, Profile
from verl_assets.manifest import statements
from verl_assets.manifest.model import REJECTED, REPORT, Ledger
from verl_assets.manifest.published import PublishedVersion
from verl_assets.orchestration.failures import without_flags
from verl_assets.orchestration.markdown import COLUMN_WIDTH, command, literal
from verl_assets.records.frames import SOURCE_ROW, as_table
from verl_assets.records.ledger import Counts
from verl_assets.records.review import SPREAD, Review
from verl_assets.records.values import shorten, to_json, to_text
from verl_assets.schema.verdicts import Verdict
from verl_assets.stages.dataset import Dataset
from verl_assets.trainer.launch_line import launch_line
from verl_assets.trainer.overrides import hydra_overrides

_SHOWN_SUSPECTS = 25
_ENTRY_KEYS = ("split", "row", "file", "line", "reason", "detail")
_TRIAL = "This is a trial of the first rows."


def _rows(rows: Sequence[dict[str, Any]]) -> dg.MetadataValue[Any]:
    blocks = ["\n".join(f"{k}: {to_text(v)}" for k, v in shorten(row).items()) for row in rows]
    return dg.MetadataValue.md("\n\n".join(map(literal, blocks)))


def _columns(schema: pa.Schema) -> dg.TableSchema:
    return dg.TableSchema([dg.TableColumn(f.name, str(f.type)) for f in schema][:200])


def _counts(splits: Mapping[str, Counts | Ledger]) -> dict[str, Any]:
    rejected = sum(split.rejected for split in splits.values())
    came_in = sum(split.rows_in + split.rows_added for split in splits.values())
    return {
        "dagster/row_count": sum(split.rows_out for split in splits.values()),
        **{f"rows_{name}": split.rows_out for name, split in splits.items()},
        "rows_rejected": rejected,
        "rejected_share": rejected / max(came_in, 1),
        "rows_filtered": sum(split.filtered for split in splits.values()),
    }


def stage_metadata(rows: Dataset, name: str) -> dict[str, Any]:
    metadata = {
        **_counts(rows.counts),
        "source_pin": _pin(rows.pin.snapshot.pin),
        "path": dg.MetadataValue.path(rows.folder),
        "reused": rows.was_reused,
    }
    if review := rows.summary.review:
        metadata |= _review(review, name)
    if batch := next(filter(len, rows.batches()), None):
        table = as_table([batch.slice(0, SAMPLE_ROWS)])
        shown = table.select([SOURCE_ROW, *batch.columns]) if batch.columns else table
        metadata["dagster/column_schema"] = _columns(table.schema)
        metadata["sample"] = _rows(shown.to_pylist())
    return metadata


def _rates(review: Review) -> dict[str, Any]:
    paid = {"pass_rate": review.rates.paid / max(review.rates.replies, 1)} if review.rates else {}
    return {**paid, "suspects": review.suspected, "right_but_unpaid": review.unpaid_right}


def _review(review: Review, name: str) -> dict[str, Any]:
    rates: list[dict[str, Any]] = [
        {
            "step": str(r.step if r.step is not None else "all"),
            "replies": r.replies,
            "paid": r.pass_rate,
        }
        | dict(zip(SPREAD, r.spread, strict=True))
        | {"no signal": r.without_signal}
        for r in filter(None, [review.rates, *review.steps[-50:]])
    ]
    causes = [f"{cause.count:,} replies: {cause.cause}\n{cause.fix}" for cause in review.causes]
    metadata = {
        "replies": dg.MetadataValue.text(review.headline),
        **_rates(review),
        "pass_rates": rates and dg.MetadataValue.table(list(map(dg.TableRecord, rates))),
        "why_unpaid": causes and dg.MetadataValue.md("\n\n".join(map(literal, causes))),
        "paid_but_doubted": review.doubted_examples
        and _rows(msgspec.to_builtins(review.doubted_examples)),
        "suspect_rows": review.suspects and _suspects(review, name),
    }
    return {key: value for key, value in metadata.items() if value != []}


def _suspects(review: Review, name: str) -> dg.MetadataValue[Any]:
    shown = review.suspects[:_SHOWN_SUSPECTS]
    blocks = [f"{len(shown):,} of {review.suspected:,} suspects. The export's report has more."]
    for row in shown:
        lines = [
            f"{row.split}:{row.index}: {row.question}",
            f"The ground truth is {row.ground_truth}.",
            f"{row.agree} of {row.replies} replies answer {row.answer}.",
            *(f"Solution: {text}" for text in [row.solution] if text),
            *(f"Reply: {text}" for text in (*row.agreeing[:1], *row.others[:1])),
        ]
        commands = "\n".join(statements.label_commands(name, row))
        blocks += [literal("\n".join(shorten(lines, 2000))), literal(commands, width=None)]
    return dg.MetadataValue.md("\n\n".join(blocks))


def export_metadata(
    exports: list[PublishedVersion], profile: Profile, model: str
) -> dict[str, Any]:
    manifest, text, markdown = exports[0].manifest, dg.MetadataValue.text, dg.MetadataValue.md
    lists = {
        "requires": manifest.requires,
        "needs": [f"{need.setting}: {need.why}" for need in manifest.needs],
        "findings": [f"{f.code} ({f.count:,} in {f.file}): {f.message}" for f in manifest.findings],
        "notes": list(map(without_flags, manifest.notes)),
    }
    launch = launch_line(manifest, model)
    return {
        **({"trial": text(_TRIAL)} if manifest.trial else {}),
        **({"launch": markdown(command(shlex.split(launch)))} if launch else {}),
        **_counts(manifest.splits),
        **(_rates(manifest.review) if manifest.review else {}),
        "version": manifest.version,
        "path": dg.MetadataValue.path(manifest.path),
        "report": dg.MetadataValue.path(f"{manifest.path}/{REPORT}"),
        "rejected_rows": dg.MetadataValue.path(f"{manifest.path}/{REJECTED}"),
        "dagster/uri": exports[-1].path,
        "source_pin": _pin(manifest.source),
        "verl_settings": markdown(command(hydra_overrides(exports[-1].settings))),
        "requires": text("nothing beyond verl"),
        **{
            name: markdown(literal("\n".join(items[:20]), width=COLUMN_WIDTH))
            for name, items in lists.items()
            if items
        },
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
            dg.TableRecord({**{key: e.get(key) for key in _ENTRY_KEYS}, "record": _brief(e)})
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

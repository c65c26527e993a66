"""The rows that a build would export first. The same stages run, in a temporary folder."""

import json
import tempfile
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from verl_assets.checks.guessable import flag_guessable
from verl_assets.compare.fingerprints import indexes
from verl_assets.errors import DataError
from verl_assets.execution.plan import all_stages
from verl_assets.export.exported import (
    Exported,
    placed_batches,
    placed_parts,
    without_working_columns,
)
from verl_assets.export.order import in_order
from verl_assets.manifest.model import AuditCounts, version_folder
from verl_assets.records.batch import Entry, json_lines
from verl_assets.records.ledger import totals
from verl_assets.schema.findings import Finding, Findings, errors_first
from verl_assets.stages import chain
from verl_assets.stages.audited import audit_report
from verl_assets.stages.build import Build
from verl_assets.stages.dataset import Dataset
from verl_assets.stages.executor import executing
from verl_assets.stages.freshness import pinned

_FEWEST_TRIED = 50
_MAX_REJECTED = 1000
_MAX_LISTED = 1000


@dataclass
class Preview:
    split: str
    audit_counts: AuditCounts | None
    notes: list[str]
    table: pa.Table | None = None
    set_aside: list[Entry] = field(default_factory=list)
    """On the way to those rows."""
    findings: list[Finding] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)

    @property
    def size(self) -> int:
        return len(self.table or ())

    def require_rows(self) -> pa.Table:
        if table := self.table:
            return table.select([n for n in table.column_names if n not in self.left_out])
        if not self.set_aside:
            raise DataError(f"The split `{self.split}` has no rows. Its source may be empty.")
        first = self.set_aside[0]
        raise DataError(
            f"Every row that was read from `{self.split}` was set aside. The first, row "
            f"{first['row']}, is {first['reason']}: {first['detail']}."
        )


def preview(build: Build, size: int, source: Any = None) -> Preview:
    """Reads more of the source, and then more again, until it has `size` rows."""
    reads_all = any(stage.needs_all_rows(build.recipe) for stage in all_stages(build.recipe))
    with tempfile.TemporaryDirectory(prefix="verl-assets-") as scratch:
        build = pinned(replace(build, scratch=Path(scratch)).overridden(source=source))
        tried = max(2 * size, _FEWEST_TRIED)
        while True:
            rows = chain.rows_ignoring_rejections(
                replace(build, first_rows=None if reads_all else tried)
            )
            result = _first_rows(rows, build, size)
            counts = totals([dataset.summary for dataset in rows.chain]).values()
            is_exhausted = sum(split.rows_in for split in counts) < tried
            is_hopeless = sum(split.rejected for split in counts) > _MAX_REJECTED
            if reads_all or result.size == size or is_exhausted or is_hopeless:
                return result
            tried *= 8


def _first_rows(rows: Dataset, build: Build, size: int) -> Preview:
    notes = [*build.snapshot.notes, *rows.notes]
    audit = audit_report(rows, build)
    result = Preview(rows.splits[0], audit.counts, notes)
    findings = Findings(result.split)
    with executing(build) as executor:
        stage = Exported.of(build).prepare(rows, build, executor.engine)
        stage = stage.located(f"{build.destinations[0]}/{version_folder('VERSION')}")
        assert stage.row_check
        result.left_out = stage.left_out
        is_sorted, head = stage.sorts(result.split), None
        for placed in placed_parts(rows, result.split):
            removed: list[bytes] = []
            for curated in (
                each for batch in placed_batches(placed) for each in stage.curated(batch)
            ):
                removed += json_lines(curated.removed)
                if len(curated.table):
                    table, doubts = without_working_columns(curated.table)
                    (found := stage.row_check(table, doubts)[0]).renumber(indexes(table))
                    findings.extend(found)
                    head = pa.concat_tables([*([head] if head else []), curated.table])
                    head = (in_order(head) if is_sorted else head)[:size]
            room = _MAX_LISTED - len(result.set_aside)
            result.set_aside += map(json.loads, placed[0].rejected(removed)[:room])
            if head and len(head) == size and not is_sorted:
                last = head["extra_info"][-1]["index"].as_py()
                result.set_aside = [entry for entry in result.set_aside if entry["row"] <= last]
                break
    result.table = without_working_columns(head)[0] if head else None
    audit.add_to(findings, result.split)
    flag_guessable(findings)
    result.findings = errors_first([findings])
    return result

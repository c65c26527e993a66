"""Writing an export's rows. Each batch is curated, checked and encoded where it is computed.

With `shard_rows`, a worker writes the shards of its own parts, and only counts come back.
"""

import functools
import itertools
import shutil
import uuid
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from verl_assets.compare.fingerprints import INDEX, Run, RunWriter, fingerprints
from verl_assets.engine import progress
from verl_assets.engine.local import Engine
from verl_assets.export.exported import Exported, PlacedPart, placed_parts, without_working_columns
from verl_assets.export.media_files import write_media
from verl_assets.export.order import Spilled, Stretches, merged
from verl_assets.export.parquet import Encoded, JoinedFile, encode
from verl_assets.export.profile import Profile
from verl_assets.manifest.model import FLAGGED, REJECTED, File
from verl_assets.records.batch import json_lines
from verl_assets.records.ledger import Counts, Summary
from verl_assets.schema.findings import Findings
from verl_assets.stages.dataset import Dataset
from verl_assets.trainer.survey import Survey


@dataclass
class Tallies:
    summary: Summary = field(default_factory=Summary)
    profile: Profile = field(default_factory=Profile)
    survey: Survey = field(default_factory=Survey)
    flagged: Counter[str] = field(default_factory=Counter)
    notes: Counter[str] = field(default_factory=Counter)
    listed: int = 0
    """Lines in rejected.jsonl."""

    def add(self, other: "Tallies") -> None:
        self.summary.merge(other.summary)
        self.profile.extend(other.profile)
        self.survey.extend(other.survey)
        self.flagged += other.flagged
        self.notes += other.notes
        self.listed += other.listed


@dataclass
class Written:
    """Parquet files, by name, and what writing them found."""

    tallies: Tallies = field(default_factory=Tallies)
    files: dict[str, File] = field(default_factory=dict)
    findings: dict[str, Findings] = field(default_factory=dict)
    runs: list[Run] = field(default_factory=list)


@dataclass(frozen=True)
class _Piece:
    encoded: Encoded
    findings: Findings
    prints: np.ndarray


@dataclass
class _Computed:
    """One part."""

    tallies: Tallies = field(default_factory=Tallies)
    pieces: list[_Piece] = field(default_factory=list)
    rejected: list[bytes] = field(default_factory=list)
    flagged: list[bytes] = field(default_factory=list)


@dataclass(frozen=True)
class _Task:
    rows: int
    work: PlacedPart | Stretches | _Computed
    """A part; or, where the split is sorted, some of its rows, or what curating a part found."""


def write_rows(
    stage: Exported, rows: Dataset, scratch: Path, engine: Engine, activity: str
) -> Written:
    """Into `scratch/files`."""
    whole, folder, shard_rows = Written(), scratch / "files", stage.recipe.shard_rows
    done, total = 0, sum(stored.part.rows for stored in rows.parts())

    def reporting(function: Any, tasks: list[_Task]) -> Iterator[_Computed]:
        nonlocal done
        for task, computed in zip(tasks, engine.map(function, tasks), strict=True):
            progress.report(activity, done := done + task.rows, total)
            yield computed

    with (folder / REJECTED).open("wb") as rejected, (folder / FLAGGED).open("wb") as flagged:
        for split in rows.splits:
            groups = _groups(_tasks(stage, placed_parts(rows, split), scratch, engine), shard_rows)
            write = functools.partial(_write_group, stage, split, scratch)
            apart = len(groups) > 1
            results = engine.map(write, groups) if apart else (write(g, reporting) for g in groups)
            whole.tallies.summary.add(split, Counts())
            names = _file_names(split, bool(shard_rows))
            for own, written in results:
                for stream, name in ((rejected, REJECTED), (flagged, FLAGGED)):
                    with (own / name).open("rb") as lines:
                        shutil.copyfileobj(lines, stream)
                    (own / name).unlink()
                _adopt(whole, written, own, folder, names)
                counts = whole.tallies.summary.splits.values()
                progress.report(activity, sum(each.rows_out for each in counts), total)
    if not whole.tallies.flagged:
        (folder / FLAGGED).unlink()
    return whole


def _tasks(stage: Exported, parts: list[PlacedPart], scratch: Path, engine: Engine) -> list[_Task]:
    if not (parts and stage.sorts(parts[0][0].split)):
        return [_Task(placed[0].part.rows, placed) for placed in parts]
    spilled = list(engine.map(functools.partial(_spill, stage, scratch), parts))
    pieces = merged([file for _, file in spilled if file])
    return [*(_Task(0, done) for done, _ in spilled), *(_Task(len(p), p) for p in pieces)]


def _groups(tasks: list[_Task], shard_rows: int | None) -> list[list[_Task]]:
    """Consecutive tasks that fit in one shard, or a single one that fills several."""
    groups: list[list[_Task]] = []
    rows = 0
    for task in tasks:
        if not groups or (shard_rows and rows and rows + task.rows > shard_rows):
            groups.append([])
            rows = 0
        groups[-1].append(task)
        rows += task.rows
    return groups


def _file_names(split: str, is_sharded: bool) -> Iterator[str]:
    if is_sharded:
        return (f"{split}-{number:05}.parquet" for number in itertools.count())
    return iter([f"{split}.parquet"])


def _adopt(whole: Written, written: Written, own: Path, folder: Path, free: Iterator[str]) -> None:
    """Give a group's files their final names."""
    names = {}
    for name, file in written.files.items():
        names[name] = final = next(free)
        (own / name).rename(folder / final)
        whole.files[final], whole.findings[final] = file, Findings(final)
        whole.findings[final].extend(written.findings[name])
    whole.runs += [msgspec.structs.replace(run, file=names[run.file]) for run in written.runs]
    whole.tallies.add(written.tallies)


def _write_group(
    stage: Exported,
    split: str,
    scratch: Path,
    tasks: list[_Task],
    map_tasks: Callable[..., Iterable[_Computed]] = map,
) -> tuple[Path, Written]:
    (folder := scratch / uuid.uuid4().hex).mkdir()  # a cluster may run a task twice
    written, runs, limit = Written(), RunWriter(folder), stage.recipe.shard_rows
    file: JoinedFile | None = None
    with (folder / REJECTED).open("wb") as rejected, (folder / FLAGGED).open("wb") as flagged:
        for computed in map_tasks(functools.partial(_compute, stage, scratch), tasks):
            for piece in computed.pieces:
                if file and limit and file.rows + piece.encoded.rows > limit:
                    written.files[file.path.name], file = file.close(split), None
                file = file or JoinedFile(folder / f"{len(written.files)}.parquet")
                name = file.path.name
                written.findings.setdefault(name, Findings()).extend(piece.findings)
                runs.add(name, file.rows, piece.prints)
                file.append(piece.encoded)
            rejected.writelines(computed.rejected)
            flagged.writelines(computed.flagged)
            written.tallies.add(computed.tallies)
    if file:
        written.files[file.path.name] = file.close(split)
    written.runs = runs.close()
    return folder, written


def _compute(stage: Exported, scratch: Path, task: _Task) -> _Computed:
    if isinstance(task.work, _Computed):
        return task.work
    result = _Computed()
    work = task.work
    tables = (
        [work.table()] if isinstance(work, Stretches) else _curated(stage, scratch, work, result)
    )
    for table in tables:
        step = stage.recipe.shard_rows or max(len(table), 1)
        for start in range(0, len(table), step):
            _add_piece(stage, table.slice(start, step), result)
    return result


def _spill(stage: Exported, scratch: Path, placed: PlacedPart) -> tuple[_Computed, Spilled | None]:
    tables = list(filter(len, _curated(stage, scratch, placed, result := _Computed())))
    return result, Spilled.of(tables, scratch / uuid.uuid4().hex) if tables else None


def _curated(
    stage: Exported, scratch: Path, placed: PlacedPart, result: _Computed
) -> Iterator[pa.Table]:
    """A part's rows. What becomes of the others goes into `result`."""
    stored, tallies, removed = placed[0], result.tallies, []
    for curated in stage.curated(placed):
        yield curated.table
        for file in curated.files:
            write_media(file, scratch / "files")
        tallies.summary.add(stored.split, curated.counts)
        tallies.flagged.update(entry["reason"] for entry in curated.flagged)
        tallies.notes += curated.notes
        result.flagged += json_lines(curated.flagged)
        removed += curated.removed
    result.rejected = stored.rejected(removed)
    tallies.listed = len(result.rejected)


def _add_piece(stage: Exported, table: pa.Table, result: _Computed) -> None:
    assert stage.row_check
    table, doubts = without_working_columns(table)
    prints = fingerprints(table)
    encoded = encode(table.select([n for n in table.column_names if n not in stage.left_out]))
    findings = stage.row_check(table, doubts)[0]
    findings.renumber(prints[INDEX])
    result.pieces.append(_Piece(encoded, findings, prints))
    result.tallies.profile.extend(Profile.of(table, prints))
    result.tallies.survey.extend(Survey.of(table, stage.ruler))

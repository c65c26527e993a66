"""Writing an export's files from the row groups of its parts.

With `shard_rows`, a worker writes the shards of its own parts, and only counts come back.
"""

import functools
import itertools
import shutil
import uuid
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from verl_assets.compare.fingerprints import RunWriter, SortedHashFile
from verl_assets.engine import progress
from verl_assets.engine.local import Engine
from verl_assets.export.exported import PlacedPart, placed_batches, placed_parts
from verl_assets.export.order import Spilled, Stretches, merged
from verl_assets.export.parquet import JoinedFile
from verl_assets.export.row_groups import RowGroupMaker, RowGroups, Tallies, listing_rejected
from verl_assets.manifest.model import FLAGGED, REJECTED, File
from verl_assets.records.ledger import Counts
from verl_assets.schema.findings import Findings
from verl_assets.stages.dataset import Dataset


@dataclass
class Written:
    """Parquet files, by name, and what writing them found."""

    tallies: Tallies = field(default_factory=Tallies)
    files: dict[str, File] = field(default_factory=dict)
    findings: dict[str, Findings] = field(default_factory=dict)
    runs: list[SortedHashFile] = field(default_factory=list)


@dataclass(frozen=True)
class _Work:
    """Consecutive rows of a split, and how to make their row groups."""

    rows: int
    make: Callable[[RowGroupMaker], RowGroups]


def write_rows(
    maker: RowGroupMaker, rows: Dataset, scratch: Path, engine: Engine, activity: str
) -> Written:
    """Into `scratch/files`."""
    whole, folder, shard_rows = Written(), scratch / "files", maker.stage.recipe.shard_rows
    done, total = 0, sum(part.rows for part in rows.parts())

    def reporting(
        function: Callable[[_Work], RowGroups], group: list[_Work]
    ) -> Iterator[RowGroups]:
        nonlocal done
        for work, made in zip(group, engine.map(function, group), strict=True):
            progress.report(activity, done := done + work.rows, total)
            yield made

    with (folder / REJECTED).open("wb") as rejected, (folder / FLAGGED).open("wb") as flagged:
        for split in rows.splits:
            groups = _groups(_work(maker, rows, split, scratch, engine), shard_rows)
            write = functools.partial(_write_group, maker, split, scratch)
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


def _work(
    maker: RowGroupMaker, rows: Dataset, split: str, scratch: Path, engine: Engine
) -> list[_Work]:
    parts = placed_parts(rows, split)
    if not maker.stage.sorts(split):
        return [_Work(p[0].rows, functools.partial(RowGroupMaker.of_part, placed=p)) for p in parts]
    spilled = list(engine.map(functools.partial(_spill, maker, scratch), parts))
    ordered = merged([file for _, file in spilled if file])
    return [
        *(_Work(0, functools.partial(_set_aside, found)) for found, _ in spilled),
        *(_Work(len(rows), functools.partial(_sorted_rows, rows)) for rows in ordered),
    ]


def _spill(
    maker: RowGroupMaker, scratch: Path, placed: PlacedPart
) -> tuple[RowGroups, Spilled | None]:
    """Curate a part of a split that is to be sorted, and sort its rows into a file."""
    found = RowGroups()
    tables = [t for b in placed_batches(placed) for t in maker.curated_tables(b, found) if len(t)]
    file = Spilled.of(tables, scratch / uuid.uuid4().hex) if tables else None
    return listing_rejected(found, placed), file


def _set_aside(found: RowGroups, _: RowGroupMaker) -> RowGroups:
    return found


def _sorted_rows(rows: Stretches, maker: RowGroupMaker) -> RowGroups:
    return maker.of_table(rows.table())


def _make(maker: RowGroupMaker, work: _Work) -> RowGroups:
    return work.make(maker)


def _groups(tasks: list[_Work], shard_rows: int | None) -> list[list[_Work]]:
    """Consecutive tasks that fit in one shard, or a single one that fills several."""
    groups: list[list[_Work]] = []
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
    maker: RowGroupMaker,
    split: str,
    scratch: Path,
    group: list[_Work],
    map_work: Callable[..., Iterable[RowGroups]] = map,
) -> tuple[Path, Written]:
    (folder := scratch / uuid.uuid4().hex).mkdir()  # a cluster may run a task twice
    written, runs, limit = Written(), RunWriter(folder), maker.stage.recipe.shard_rows
    file: JoinedFile | None = None
    with (folder / REJECTED).open("wb") as rejected, (folder / FLAGGED).open("wb") as flagged:
        for made in map_work(functools.partial(_make, maker), group):
            for row_group in made.groups:
                if file and limit and file.rows + row_group.rows > limit:
                    written.files[file.path.name], file = file.close(split), None
                file = file or JoinedFile(
                    folder / f"{len(written.files)}.parquet", row_group.schema
                )
                written.findings.setdefault(file.path.name, Findings()).extend(row_group.findings)
                runs.add(file.path.name, file.rows, row_group.prints)
                file.append(row_group.rows, row_group.columns)
            rejected.writelines(made.rejected)
            flagged.writelines(made.flagged)
            written.tallies.add(made.tallies)
    if file:
        written.files[file.path.name] = file.close(split)
    written.runs = runs.close()
    return folder, written

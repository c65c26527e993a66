"""The value of a stage's asset: a lazy handle on its rows."""

import shutil
import uuid
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa

from verl_assets.digests import digest
from verl_assets.engine.local import Engine, open_engine
from verl_assets.errors import RecipeError, nearest
from verl_assets.records.batch import Batch
from verl_assets.records.frames import as_pandas, as_table, rejected_frame
from verl_assets.records.ledger import Counts, Summary, totals
from verl_assets.sources.spans import SpanReader
from verl_assets.stages import parts as stored
from verl_assets.stages.build import Pin
from verl_assets.storage.work import work_lock, working

if TYPE_CHECKING:
    import pandas as pd

    from verl_assets.stages.base import StoredStage

Compute = Callable[["Dataset", Engine], Iterable[tuple[list[stored.Part], Summary]]]
"""Writes the parts into the dataset's folder, and says as it goes what it did."""


class Dataset:
    """The splits of one stage. They are computed when first needed, unless they are stored."""

    def __init__(
        self,
        folder: Path,
        upstream: "Dataset | None",
        pin: Pin,
        compute: Compute | None = None,
        *,
        engine: str = "local",
        recompute: bool = False,
    ) -> None:
        self.folder, self.upstream, self.pin = folder, upstream, pin
        self.was_reused = True
        self.followers: list[tuple[StoredStage, Dataset]] = []
        """Later stages to compute while its rows are in memory, if they stay in the source."""
        self.computed_early: dict[tuple[str, int], tuple[stored.Part, Summary]] = {}
        """By split and number, the parts that were written so."""
        self._compute, self._engine, self._recompute = compute, engine, recompute
        self._index: stored.Index | None = None
        self._edition = ""

    def __repr__(self) -> str:
        return f"<Dataset {self.folder.parents[1].name}/{self.stage} {self.key}>"

    @property
    def splits(self) -> list[str]:
        return list(self.summary.splits)

    def to_arrow(self, split: str = "train") -> pa.Table:
        """Each row's number in the source, the source's fields, and what the stages have added."""
        if split not in self.splits:
            raise RecipeError(f"There is no split '{split}'. {nearest(split, self.splits)}")
        return as_table(list(self.batches(split)))

    def to_pandas(self, split: str = "train") -> "pd.DataFrame":
        return as_pandas(self.to_arrow(split))

    def rejected(self) -> "pd.DataFrame":
        """The rows set aside up to this stage, each with its reason."""
        return rejected_frame(self.rejected_lines())

    def batches(self, split: str | None = None) -> Iterator[Batch]:
        return (batch for part in self.parts(split) for batch in part.batches())

    def rejected_lines(self) -> Iterator[bytes]:
        return (line for part in self.parts() for line in part.rejected())

    @property
    def stage(self) -> str:
        return self.folder.parent.name

    @property
    def key(self) -> str:
        return self.folder.name

    @property
    def chain(self) -> list["Dataset"]:
        """From `raw` to this one."""
        return [*(self.upstream.chain if self.upstream else []), self]

    def at(self, stage: str) -> "Dataset":
        return next(dataset for dataset in self.chain if dataset.stage == stage)

    @property
    def summary(self) -> Summary:
        return self.write().summary

    @property
    def counts(self) -> dict[str, Counts]:
        """Each split's rows, from the source to here."""
        return totals(self.summaries)

    @property
    def summaries(self) -> list[Summary]:
        return [dataset.summary for dataset in self.chain]

    @property
    def notes(self) -> list[str]:
        return [note for dataset in self.chain for note in dataset.summary.notes]

    @property
    def read_logs(self) -> list[str]:
        parts = [p for rows in self.chain for p in rows.parts() if p.part.has_reads]
        return [f"{p.folder}/{p.split}-{p.part.number:06}.reads" for p in parts]

    def files_read(self) -> list[str]:
        return [path for part in self.parts() for path in part.files_read()]

    def parts(self, split: str | None = None) -> list[stored.StoredPart]:
        return [part for part in self._parts(self.write()) if split in (None, part.split)]

    def _parts(self, index: stored.Index) -> list[stored.StoredPart]:
        earlier = self.upstream.parts() if self.upstream else map(self._in_source, index.parts)
        pairs = zip(index.parts, earlier, strict=True)
        return [stored.StoredPart(self.folder, part, before) for part, before in pairs]

    def _in_source(self, part: stored.Part) -> SpanReader | None:
        return SpanReader.of(self.pin.snapshot, part.split, part.span) if part.span else None

    @property
    def edition(self) -> str:
        """Names its rows before they are computed. It is the key, until that gives other rows."""
        self.name_edition()
        return self._index.edition if self._index else self._edition

    def name_edition(self) -> None:
        """Call it before anything is written into the folder."""
        if not self._edition:
            is_new = not self._find() and self.folder.exists()
            self._edition = digest(self.key, uuid.uuid4()) if is_new else self.key

    def write(self) -> stored.Index:
        """Compute and store it, unless that has been done."""
        if self._index is None and self._compute is None:
            self._index = stored.read_index(self.folder)
            if self._index is None or self._index.upstream != self._upstream_edition():
                raise stored.DamagedPartError(self.folder / stored.INDEX)
        if self._index is None:
            work = self.folder.parents[1]
            with working(work), work_lock(work):
                return self._find() or self._store()
        return self._index

    def why_unusable(self) -> str | None:
        """Why what is stored under its key will not do."""
        index = stored.read_index(self.folder)
        if index is None:
            return f"{self.folder} is missing or damaged"
        if index.upstream != self._upstream_edition():
            return "the stage before it has changed"
        with open_engine(self._engine) as engine:
            found = engine.map(stored.StoredPart.why_unusable, self._parts(index))
            reason = next(filter(None, found), None)
        self._index = None if reason else index
        return reason

    def _find(self) -> stored.Index | None:
        if self._index is None and not self._recompute:
            self.why_unusable()
        return self._index

    def _upstream_edition(self) -> str:
        return self.upstream.write().edition if self.upstream else ""

    def _store(self) -> stored.Index:
        assert self._compute
        index = stored.Index(Summary(), [], self._upstream_edition(), self.edition)
        (self.folder / stored.INDEX).unlink(missing_ok=True)
        for folder in stored.stage_folders(self.folder.parent):
            if folder != self.folder and not (folder / stored.INDEX).exists():
                shutil.rmtree(folder)  # left by a build that was killed
        self.folder.mkdir(parents=True, exist_ok=True)
        with open_engine(self._engine) as engine:
            for parts, summary in self._compute(self, engine):
                index.parts += parts
                index.summary.merge(summary)
        stored.write_index(self.folder, index)
        self._index, self.was_reused = index, False
        return index

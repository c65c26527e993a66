"""The value of a stage's asset: a handle on its stored rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa

from verl_assets.digests import digest
from verl_assets.errors import RecipeError, nearest
from verl_assets.records.batch import Batch
from verl_assets.records.frames import as_pandas, as_table, rejected_frame
from verl_assets.records.ledger import Counts, Summary, totals
from verl_assets.stages.build import Pin
from verl_assets.stages.cache import read_sealed
from verl_assets.stages.parts import Part

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False, eq=False)
class Dataset:
    """The splits of one stage, which has been computed."""

    folder: Path
    """Where the cache keeps the stage's parts."""
    upstream: "Dataset | None"
    pin: Pin
    summary: Summary
    all_parts: list[Part]

    def __repr__(self) -> str:
        return f"<Dataset {self.folder.parent.name}/{self.stage} {self.edition}>"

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

    def parts(self, split: str | None = None) -> list[Part]:
        return [part for part in self.all_parts if split in (None, part.split)]

    def batches(self, split: str | None = None) -> Iterator[Batch]:
        return (batch for part in self.parts(split) for batch in part.batches())

    def rejected_lines(self) -> Iterator[bytes]:
        return (line for part in self.all_parts for line in part.rejected())

    @property
    def stage(self) -> str:
        return self.folder.name

    @property
    def edition(self) -> str:
        """Names these very rows."""
        return digest([part.edition for part in self.all_parts])

    @property
    def was_reused(self) -> bool:
        return not any(part.is_new for part in self.all_parts)

    @property
    def chain(self) -> list["Dataset"]:
        """From `raw` to this one."""
        return [*(self.upstream.chain if self.upstream else []), self]

    def at(self, stage: str) -> "Dataset":
        return next(dataset for dataset in self.chain if dataset.stage == stage)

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
        """The files that list what the stages up to this one read besides their rows."""
        logs = (each.read_log for part in self.all_parts for each in part.chain)
        return list(dict.fromkeys(str(log) for log in logs if log))

    def files_read(self) -> list[str]:
        keys = (key for log in self.read_logs for key in read_sealed(Path(log)) or ())
        return [key.removeprefix("file ") for key in keys if key.startswith("file ")]

"""Records from the user's generator, written down once so that they can be pinned."""

import inspect
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from verl_assets.errors import DataError
from verl_assets.masking import redact
from verl_assets.recipe.source import Source
from verl_assets.records.values import to_json
from verl_assets.sources.downloads import Downloads
from verl_assets.sources.snapshot import Snapshot
from verl_assets.usercode import UserCode


@dataclass(frozen=True)
class Function:
    source: Source
    code: UserCode
    downloads: Downloads

    def state(self) -> None:
        """Only running it shows whether its records changed."""

    def snapshot(self) -> Snapshot:
        splits = self.source.splits or ["train"]
        wanted = splits if isinstance(splits, dict) else {split: split for split in splits}
        by_split = "split" in inspect.signature(self.code.load()).parameters
        if not by_split and len(wanted) > 1:
            raise DataError(f"To give several splits, {self.code.name} needs a parameter `split`.")
        files = {
            name: [self.downloads.keep(f"{name}.jsonl", self._lines(split if by_split else None))]
            for name, split in wanted.items()
        }
        origin = {"function": self.source.function}
        return Snapshot(files, origin, self.source.notes, self.code.folder)

    def _lines(self, split: str | None) -> Iterator[bytes]:
        function, count = self.code.load(), 0
        try:
            for record in _rows_of(function(split=split) if split else function()):
                yield to_json(_fields_of(record)).encode() + b"\n"
                count += 1
        except (Exception, SystemExit) as error:
            cause = redact(repr(error), "\n".join(dict(self.code.sources).values()))
            raise DataError(
                f"source.function {self.code.name} failed after {count:,} records: {cause}"
            ) from None


def _rows_of(result: Any) -> Any:
    """Iterating a DataFrame would give its column names."""
    return result.to_dict("records") if hasattr(result, "itertuples") else result


def _fields_of(row: Any) -> Any:
    if isinstance(row, Mapping):
        return row
    if hasattr(row, "_asdict"):  # a named tuple, or SQLAlchemy's row
        return row._asdict()
    if hasattr(row, "model_dump"):  # a pydantic model
        return row.model_dump()
    if hasattr(row, "keys"):  # a database driver's row, or a pandas Series
        return dict(row)
    return row

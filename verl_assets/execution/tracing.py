"""Following one row from its name, such as `test:454`, to its source and through a mix."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from verl_assets.errors import RecipeError
from verl_assets.export.version_rows import VersionRows
from verl_assets.manifest.model import REJECTED, version_folder
from verl_assets.manifest.published import PublishedVersion
from verl_assets.records.batch import Batch, Entry, Problems
from verl_assets.stages import chain, freshness
from verl_assets.stages.build import Build
from verl_assets.stages.last_source import as_last_built
from verl_assets.stages.lookup import SourceRow, source_row
from verl_assets.stages.templated import Templated
from verl_assets.storage.store import open_store


class RowName(NamedTuple):
    split: str
    index: int  # type: ignore[assignment]

    @classmethod
    def parse(cls, text: str) -> "RowName":
        if not (match := re.fullmatch(r"(.+):([0-9]{1,18})", str(text))):
            raise RecipeError(f"Name a row as SPLIT:INDEX, such as train:12, not {text!r}.")
        return cls(match[1], int(match[2]))

    def __str__(self) -> str:
        return f"{self.split}:{self.index}"


def found_in_source(build: Build, name: RowName, source: Any = None) -> SourceRow:
    """Find the row in `source`, or else in the source that the recipe last ran on."""
    if source is None:
        return source_row(as_last_built(build) or build, *name)
    build = build.overridden(source=source)
    chain.rows_ignoring_rejections(freshness.pinned(build), "raw")
    return source_row(build, *name)


def with_prompts(found: SourceRow) -> tuple[Batch, list[Entry]]:
    """Return the rows that a prompt can be made for, and an entry for each of the others."""
    rows, problems = found.batch, Problems()
    columns = Templated.of(found.build).columns(rows, problems) if len(rows) else {}
    rows, entries = rows.add(columns).set_aside(Templated.name, problems)
    return rows, found.entries + entries


@contextmanager
def reading(export: PublishedVersion) -> Iterator[VersionRows]:
    """A remote file is downloaded when it is first needed."""
    store = open_store(export.path)
    with tempfile.TemporaryDirectory(prefix="verl-assets-") as scratch:
        yield VersionRows(
            export.manifest, cache(lambda name: store.local_copy(name, Path(scratch, name)))
        )


class DrawnRow(NamedTuple):
    """The row of another recipe that a mix's row was drawn from."""

    recipe: str
    row: RowName
    build: Build | None
    """None for a part that is a file, and no recipe of this project."""
    export: PublishedVersion | None
    """The part's version that the mix was made from, unless it has been pruned."""


def origin_of(mix: Build, rows: VersionRows, name: RowName) -> DrawnRow:
    places = rows.places(name.split, [name.index]).get(name.index, [])[:1]
    found = [row["extra_info"]["origin"] for row in rows.read(places).values()]
    found = found or [entry["record"] for entry in rows.entries_for(REJECTED, *name)]
    if not found:
        raise RecipeError(f"{mix.name} has no row {name}.")
    recipe, version = found[0]["recipe"], found[0].get("version")
    part = next((each for each in mix.needed() if each.name == recipe), None)
    folder = part and part.destinations[0] + (f"/{version_folder(version)}" if version else "")
    row = RowName(name.split, int(found[0]["index"]))
    return DrawnRow(recipe, row, part, PublishedVersion.find(folder) if folder else None)

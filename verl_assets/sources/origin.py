"""Choosing how to reach a source, and reading its splits."""

from collections.abc import Iterator
from pathlib import Path
from typing import Protocol

from verl_assets.recipe.source import Source
from verl_assets.sources.downloads import Downloads
from verl_assets.sources.files import Files
from verl_assets.sources.function import Function
from verl_assets.sources.readers import format_of, read_file
from verl_assets.sources.readers.base import Chunk, Reading
from verl_assets.sources.snapshot import Snapshot, SourceFile
from verl_assets.usercode import capture


class Origin(Protocol):
    def state(self) -> str | None:
        """A cheap mark that changes when the data may have. None if there is no such mark."""

    def snapshot(self) -> Snapshot:
        """Fetch and hash the data."""


def origin_of(source: Source, downloads: Downloads, *, overridden: bool = False) -> Origin:
    if source.hub:
        from verl_assets.sources.hub import Hub

        return Hub(source, source.hub)
    if source.function:
        return Function(source, capture(source.function, "source.function"), downloads)
    path = source.path or ""
    if path.lower().startswith(("http://", "https://")):
        from verl_assets.sources.web import Web

        return Web(path, downloads)
    return Files(source, path, downloads, lenient=overridden)


def reading_of(file: SourceFile, source: Source, hints: frozenset[str] = frozenset()) -> Reading:
    return Reading(file.name, Path(file.path), *format_of(file.name), source, hints)


def read_files(
    files: list[SourceFile], source: Source, hints: frozenset[str] = frozenset()
) -> Iterator[Chunk]:
    for file in files:
        yield from read_file(reading_of(file, source, hints))
        file.require_unchanged()

"""Choosing how to reach a source, and reading its splits."""

from typing import Protocol

from verl_assets.recipe.source import Source
from verl_assets.sources.downloads import Downloads
from verl_assets.sources.files import Files
from verl_assets.sources.function import Function
from verl_assets.sources.snapshot import Snapshot
from verl_assets.usercode import capture


class Origin(Protocol):
    def state(self) -> str | None:
        """A cheap fingerprint that changes when the data may have. None if there is none."""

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

        return Web(source, path, downloads, lenient=overridden)
    return Files(source, path, downloads, lenient=overridden)

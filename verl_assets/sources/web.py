"""One file at an http or https URL."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from urllib.parse import unquote, urlsplit

import requests

from verl_assets.digests import digest
from verl_assets.errors import DataError, redact
from verl_assets.sources.downloads import Downloads
from verl_assets.sources.readers import require_data_file
from verl_assets.sources.snapshot import Snapshot

_TIMEOUT_SECONDS = 20


@dataclass(frozen=True)
class Web:
    url: str
    downloads: Downloads

    @contextmanager
    def _get(self) -> Iterator[requests.Response]:
        # GET even for the headers alone, since a signed URL is valid for one method.
        try:
            with requests.get(self.url, stream=True, timeout=_TIMEOUT_SECONDS) as response:
                response.raise_for_status()
                yield response
        except requests.RequestException as error:
            raise DataError(f"Cannot download {self.url} : {error}") from None

    def state(self) -> str | None:
        # Last-Modified counts whole seconds, so it can miss a change. An ETag cannot.
        with self._get() as response:
            tag = response.headers.get("ETag")
        return digest(self.url, tag) if tag else None

    def snapshot(self) -> Snapshot:
        name = unquote(urlsplit(self.url).path.rpartition("/")[2])
        require_data_file(name)
        with self._get() as response:
            file = self.downloads.keep(name, response.iter_content(1 << 20))
        return Snapshot({"train": [file]}, {"path": redact(self.url)})

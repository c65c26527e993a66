"""One file at an http or https URL."""

import gzip
import logging
import netrc
import os
import ssl
import tempfile
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from email.message import Message
from pathlib import Path, PurePosixPath
from urllib.parse import unquote, urlsplit

import httpx2
from msgspec.structs import replace

from verl_assets.digests import digest
from verl_assets.errors import DataError, OutageError
from verl_assets.masking import redact
from verl_assets.recipe.source import Source
from verl_assets.sources import layout
from verl_assets.sources.downloads import Downloads
from verl_assets.sources.readers import format_of, is_data_file, require_data_file
from verl_assets.sources.snapshot import Snapshot

_TIMEOUT_SECONDS = 20
_PAUSES_SECONDS = (0.5, 1, 2)
_TEMPORARY_STATUSES = (408, 429, 500, 502, 503, 504)
_BLOCK = 1 << 20
_GZIP_MAGIC = b"\x1f\x8b"
_SUFFIXES = {
    "text/csv": ".csv",
    "text/tab-separated-values": ".tsv",
    "application/json": ".json",
    "application/jsonl": ".jsonl",
    "application/x-ndjson": ".jsonl",
    "application/vnd.apache.parquet": ".parquet",
    "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet": ".xlsx",
}


def _without_secrets(record: logging.LogRecord) -> bool:
    record.msg, record.args = redact(record.getMessage()), ()
    return True


logging.getLogger("httpx2").addFilter(_without_secrets)  # it logs each URL, with its signature


@dataclass(frozen=True)
class Web:
    source: Source
    url: str
    downloads: Downloads
    lenient: bool = False

    def state(self) -> str | None:
        # Last-Modified counts whole seconds, so it can miss a change. An ETag cannot.
        with self._get() as response:
            tag = response.headers.get("ETag")
        return digest(self.url, tag) if tag else None

    def snapshot(self) -> Snapshot:
        with self._get() as response:
            name = self._name(response)
            files = self.source.files or {"train": name}
            found = layout.named_files(files, [name], redact(self.url), self.source.format)
            splits = layout.chosen(found, self.source, self.lenient)
            file = self.downloads.keep(name, self._body(response))
        with Path(file.path).open("rb") as stream:
            start = stream.read(256)
        if start.lstrip().lower().startswith((b"<!doctype html", b"<html")):
            raise DataError(
                f"{self.url} gives a web page, not the data. Use the file's direct link, and "
                "check that it needs no login."
            )
        # Some servers describe a .gz file's own compression as the transfer's.
        is_packed = format_of(name)[1] == "gzip"
        if is_packed and _is_encoded(response) and not start.startswith(_GZIP_MAGIC):
            file = replace(file, name=name.rpartition(".")[0])
        has_end = {"content-length", "transfer-encoding"} & response.headers.keys()
        notes = []
        if not (has_end or _is_encoded(response) or is_packed):
            notes = [f"The server gave no length for {name}, so a truncated copy may go unnoticed."]
        return Snapshot({split: [file] for split in splits}, {"path": redact(self.url)}, notes)

    @contextmanager
    def _get(self) -> Iterator[httpx2.Response]:
        # GET even for the headers alone, since a signed URL is valid for one method.
        try:
            with self._client() as client:
                for pause in (*_PAUSES_SECONDS, None):
                    with client.stream("GET", self.url) as response:
                        if response.is_success:
                            yield response
                            return
                    status = f"{response.status_code} {response.reason_phrase}"
                    if response.status_code not in _TEMPORARY_STATUSES:
                        raise self._failed(status, DataError)
                    if pause is None:
                        raise self._failed(status)
                    asked = response.headers.get("Retry-After", "")
                    time.sleep(min(int(asked), _TIMEOUT_SECONDS) if asked.isdecimal() else pause)
        except (httpx2.HTTPError, httpx2.InvalidURL, OSError) as error:
            raise self._failed(str(error) or type(error).__name__) from None

    def _client(self) -> httpx2.Client:
        login = None
        with suppress(OSError, netrc.NetrcParseError):
            if "@" not in urlsplit(self.url).netloc:
                login = httpx2.NetRCAuth(os.environ.get("NETRC"))
        bundle = os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("CURL_CA_BUNDLE")
        return httpx2.Client(
            auth=login,
            verify=ssl.create_default_context(cafile=bundle) if bundle else True,
            headers={"Accept-Encoding": "gzip"},
            follow_redirects=True,
            timeout=_TIMEOUT_SECONDS,
        )

    def _name(self, response: httpx2.Response) -> str:
        """The URL's last part, unless only the response tells the format."""
        name = unquote(urlsplit(self.url).path.rpartition("/")[2]) or "download"
        headers = Message()
        for header in ("Content-Disposition", "Content-Type"):
            headers[header] = response.headers.get(header, "")
        offered = PurePosixPath(headers.get_filename() or "").name
        typed = name + _SUFFIXES.get(headers.get_content_type(), "")
        if not self.source.format:
            name = next(filter(is_data_file, (name, offered, typed)), name)
        require_data_file(name, self.source.format)
        return name

    def _body(self, response: httpx2.Response) -> Iterator[bytes]:
        if not _is_encoded(response):
            yield from response.iter_bytes(_BLOCK)
            return
        # The client's own decoder accepts a gzip stream that stops short.
        with tempfile.TemporaryFile(dir=self.downloads.folder) as packed:
            packed.writelines(response.iter_raw(_BLOCK))
            packed.seek(0)
            try:
                with gzip.open(packed) as stream:
                    yield from iter(lambda: stream.read(_BLOCK), b"")
            except (EOFError, gzip.BadGzipFile, zlib.error) as error:
                raise self._failed(f"the response is truncated or damaged ({error})") from None

    def _failed(self, cause: str, kind: type[DataError] = OutageError) -> DataError:
        return kind(f"Cannot download {self.url} : {cause}")


def _is_encoded(response: httpx2.Response) -> bool:
    return response.headers.get("Content-Encoding", "").strip().lower() in ("gzip", "x-gzip")

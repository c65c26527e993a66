"""A prefix in an S3 bucket. Credentials and the endpoint come from the usual AWS settings."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any

import boto3
from boto3.exceptions import Boto3Error
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError

from verl_assets.errors import DataError, OutageError
from verl_assets.storage.lease import lease
from verl_assets.storage.store import CHUNK_BYTES, Item, Store, split_url

# The read timeout is between bytes, so a slow transfer that is still moving goes on.
_CONFIG = Config(connect_timeout=4, read_timeout=6)


class S3Store(Store):
    def __init__(self, url: str) -> None:
        self.url = url.rstrip("/")
        self._bucket, self._prefix = split_url(url)
        self._outage: DataError | None = None
        with self._errors():
            self._client = boto3.Session().client("s3", config=_CONFIG)

    def _key(self, path: str) -> str:
        return f"{self._prefix}/{path}".strip("/")

    @contextmanager
    def _errors(self) -> Iterator[None]:
        if self._outage:
            raise self._outage
        try:
            yield
        except (ClientError, Boto3Error) as error:
            answer = getattr(error, "response", {}).get("ResponseMetadata", {})
            kind = OutageError if answer.get("HTTPStatusCode", 0) >= 500 else DataError
            raise kind(f"S3 at {self.url}: {error}") from error
        except BotoCoreError as error:
            kind = DataError if isinstance(error, NoCredentialsError) else OutageError
            self._outage = kind(f"S3 at {self.url} cannot be reached: {error}")
            raise self._outage from error

    def stat(self, path: str) -> Item | None:
        # A listing, since HEAD answers 404 for a missing bucket too.
        key = self._key(path)
        with self._errors():
            page = self._client.list_objects_v2(Bucket=self._bucket, Prefix=key, MaxKeys=1)
        return next(
            (_item(found) for found in page.get("Contents", []) if found["Key"] == key), None
        )

    def items(self, folder: str) -> list[Item]:
        prefix = f"{self._key(folder)}/".lstrip("/")
        listing = self._client.get_paginator("list_objects_v2")
        items = []
        with self._errors():
            for page in listing.paginate(Bucket=self._bucket, Prefix=prefix, Delimiter="/"):
                items += [_item(found) for found in page.get("Contents", [])]
                folders = [found["Prefix"] for found in page.get("CommonPrefixes", [])]
                items += [Item(name[len(prefix) : -1], True) for name in folders]
        return sorted((item for item in items if item.name), key=lambda item: item.name)

    def read(self, path: str) -> Iterator[bytes]:
        with self._errors():
            found = self._client.get_object(Bucket=self._bucket, Key=self._key(path))
            yield from found["Body"].iter_chunks(CHUNK_BYTES)

    def write(self, path: str, chunks: Iterable[bytes]) -> None:
        with self._errors():
            self._client.put_object(Bucket=self._bucket, Key=self._key(path), Body=b"".join(chunks))

    def upload(self, file: Path, path: str) -> None:
        with self._errors():
            self._client.upload_file(str(file), self._bucket, self._key(path))

    def copy(self, source: str, target: str) -> None:
        with self._errors():
            origin = {"Bucket": self._bucket, "Key": self._key(source)}
            self._client.copy(origin, self._bucket, self._key(target))

    def replace(self, source: str, target: str) -> None:
        self.copy(source, target)
        self.delete(source)

    def move_folder(self, source: str, target: str, last: str) -> None:
        for item in sorted(self.items(source), key=lambda item: item.name == last):
            paths = f"{source}/{item.name}", f"{target}/{item.name}"
            self.move_folder(*paths, "") if item.is_folder else self.replace(*paths)

    def delete(self, path: str) -> None:
        with self._errors():
            self._client.delete_object(Bucket=self._bucket, Key=self._key(path))

    def clear(self, folder: str) -> None:
        super().clear(folder)
        # A killed upload's parts are billed until aborted. Not every role may list them.
        with self._errors(), suppress(ClientError):
            where = {"Bucket": self._bucket}
            pending = self._client.list_multipart_uploads(**where, Prefix=f"{self._key(folder)}/")
            for upload in pending.get("Uploads", []):
                self._client.abort_multipart_upload(
                    **where, Key=upload["Key"], UploadId=upload["UploadId"]
                )

    def lock(self) -> AbstractContextManager[Callable[[], None]]:
        return lease(self)


def _item(found: dict[str, Any]) -> Item:
    name = found["Key"].rpartition("/")[2]
    return Item(name, False, found["Size"], found["LastModified"].timestamp(), found["ETag"])

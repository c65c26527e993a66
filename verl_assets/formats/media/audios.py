"""Sound files."""

from collections.abc import Collection, Iterator
from typing import Any

import pyarrow as pa

from verl_assets.formats.clips import as_wav
from verl_assets.formats.media.base import Media, resolved, source_of
from verl_assets.formats.media.published import FILE, clip, path_rules
from verl_assets.schema.schemas import Column, Rule

_PATHS = pa.list_(pa.string())


class Audios(Media):
    name = "audios"
    column = Column(pa.list_(FILE), "Each sound's file, one for each <audio> tag.")
    exported_column = Column(_PATHS, "The path of each sound, in the version's folder.")

    def loaded(self, given: list[Any], root: str | None) -> list[dict[str, Any]]:
        return [_file(item, root) for item in given]

    def exported(self, column: pa.Array, filled: Collection[str], folder: str) -> pa.Array:
        rows = [[f"{folder}/{file['name']}" for file in row] for row in column.to_pylist()]
        return pa.array(rows, _PATHS)

    def files(self, column: pa.Array) -> Iterator[dict[str, Any]]:
        return iter(column.flatten().to_pylist())

    def file_rules(self, schema: pa.Schema, folder: str) -> list[Rule]:
        return path_rules(self, "audio", _path, folder)


def _path(item: Any) -> Any:
    return item.get("audio") or item.get("audio_url") if isinstance(item, dict) else item


def _file(item: Any, root: str | None) -> Any:
    if isinstance(item, dict) and item.get("array") is not None:
        return clip(as_wav(item["array"], item.get("sampling_rate")), "audio")
    return clip(resolved(source_of(item, "audio"), root, "audio"), "audio")


MEDIA = Audios()

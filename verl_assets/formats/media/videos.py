"""Video files, or lists of frames, with the settings by which a processor samples them."""

from collections.abc import Collection, Iterator
from typing import IO, Any

import pyarrow as pa

from verl_assets.errors import RowError, nearest
from verl_assets.formats.media.base import Media, resolved, source_of
from verl_assets.formats.media.images import load_image
from verl_assets.formats.media.published import FILE, clip, described, path_rules
from verl_assets.records.lists import items
from verl_assets.records.values import parsed
from verl_assets.schema.schemas import Column, Rule

_REAL = ("fps", "sample_fps", "video_start", "video_end")
_COUNTS = ("nframes", "min_frames", "max_frames", "min_pixels", "max_pixels", "total_pixels")
SETTINGS = {
    **dict.fromkeys(_REAL, pa.float64()),
    **dict.fromkeys((*_COUNTS, "resized_height", "resized_width"), pa.int64()),
}
"""Those that qwen-vl-utils reads."""
_SOURCES = ("video", "frames", "bytes", "path", "type")
_VIDEO = pa.struct({"video": FILE, "frames": pa.list_(FILE), **SETTINGS})
_PICTURES = (".png", ".jpg", ".jpeg", ".webp", ".bmp", ".tif", ".tiff")
_PICTURE_STARTS = (b"\x89PNG", b"\xff\xd8\xff")


class Videos(Media):
    name = "videos"
    column = Column(pa.list_(_VIDEO), "Each video's file or frames, one for each <video> tag.")
    exported_column = Column(None, "Each video's path in the version's folder, and its settings.")

    def loaded(self, given: list[Any], root: str | None) -> list[dict[str, Any]]:
        are_frames = given and all(map(_is_picture, given))
        return [_video(item, root) for item in ([given] if are_frames else given)]

    def filled(self, column: pa.Array) -> Iterator[str]:
        return (f"videos.{key}" for key in _VIDEO.names if items(column, key).drop_null())

    def exported(self, column: pa.Array, filled: Collection[str], folder: str) -> pa.Array:
        """verl fails on a null setting, so only those that some row has are fields."""
        filled = {*filled, *self.filled(column)}
        frames = "frames" if "videos.video" in filled else "video"
        types = {"video": pa.string()}
        types |= {frames: pa.list_(pa.string())} if "videos.frames" in filled else {}
        types |= {key: kind for key, kind in SETTINGS.items() if f"videos.{key}" in filled}

        def located(video: dict[str, Any]) -> dict[str, Any]:
            paths = [f"{folder}/{file['name']}" for file in _files(video)]
            where = {"video": paths[0]} if video["video"] else {frames: paths}
            return {**video, "video": None, "frames": None, **where}

        rows = [list(map(located, row)) for row in column.to_pylist()]
        return pa.array(rows, pa.list_(pa.struct(types)))

    def files(self, column: pa.Array) -> Iterator[dict[str, Any]]:
        return (file for video in column.flatten().to_pylist() for file in _files(video))

    def file_rules(self, schema: pa.Schema, folder: str) -> list[Rule]:
        return path_rules(self, "video", _paths, folder)


def _paths(item: Any) -> Any:
    return item.get("video") or item.get("frames") if isinstance(item, dict) else item


def _files(video: dict[str, Any]) -> list[dict[str, Any]]:
    return video["frames"] or [video["video"]]


def _is_picture(item: Any) -> bool:
    source = source_of(item, "image")
    if isinstance(source, bytes):
        return source.startswith(_PICTURE_STARTS)
    return isinstance(source, str) and source.strip().lower().endswith(_PICTURES)


def _video(item: Any, root: str | None) -> dict[str, Any]:
    given = item.items() if isinstance(item, dict) else ()
    settings = {k: _setting(k, v) for k, v in given if k not in _SOURCES and v is not None}
    if {"fps", "nframes"} <= settings.keys():
        raise RowError("bad_video", "it sets both fps and nframes, and a processor takes only one")
    source = parsed(item.get("frames") or source_of(item, "video") if given else item)
    if isinstance(source, list) and source:
        frames = [described(load_image(frame, root), _suffix, "video") for frame in source]
        return {"frames": frames, **settings}
    content = resolved(source_of(source, "video"), root, "video")
    return {"video": clip(content, "video"), **settings}


def _suffix(file: IO[bytes]) -> str:
    from PIL import Image

    return str(Image.open(file).format).lower()


def _setting(key: str, value: Any) -> float:
    if key not in SETTINGS:
        raise RowError("bad_video", f"a video has no setting '{key}'. {nearest(key, SETTINGS)}")
    try:
        number = float(value)
    except (TypeError, ValueError):
        number = -1
    if not (0 <= number < 2**53 and (key in _REAL or number.is_integer())):
        raise RowError("bad_video", f"its {key} is {value!r:.40}, which is no such number")
    return number if key in _REAL else int(number)


MEDIA = Videos()

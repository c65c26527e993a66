"""Images, embedded as the bytes that they came as."""

import io
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyarrow as pa

from verl_assets.errors import RowError
from verl_assets.formats.media.base import Media, listed, path_of, resolved, source_of
from verl_assets.records.batch import Batch, Problems
from verl_assets.schema.schemas import Column, Rule
from verl_assets.schema.types import IMAGES
from verl_assets.settings import is_url
from verl_assets.templates.template import field_or_template

MAX_IMAGE_BYTES = 100 << 20
_MAX_RATIO = 200


class Images(Media):
    name = "images"
    column = exported_column = Column(IMAGES, "The bytes of each image, one for each <image> tag.")

    def loaded(self, given: list[Any], root: str | None) -> list[dict[str, Any]]:
        return [{"bytes": load_image(item, root), "path": None} for item in given]

    def embedded_bytes(self, field: str, root: str | None, batch: Batch) -> list[int]:
        def size(item: Any) -> int:
            if root and isinstance(source := source_of(item, "image"), str):
                with suppress(OSError, ValueError):
                    return path_of(source, root).stat().st_size
            return 0

        values = field_or_template(field).evaluate(batch, Problems())
        return [sum(map(size, listed(value))) for value in values]

    def file_rules(self, schema: pa.Schema, folder: str) -> list[Rule]:
        has_feature = b'"Image"' in (schema.metadata or {}).get(b"huggingface", b"")
        return [
            Rule(
                "missing_media",
                "an image has no bytes, cannot be decoded, or is a path that is not here",
                "Embed each image's bytes.",
                self.any_item(lambda image: _is_unusable(image, has_feature)),
                "verl raises when it opens the image.",
                needs=("images",),
            ),
            Rule(
                "bad_image",
                f"one side of an image is over {_MAX_RATIO} times the other",
                "Pad or crop the image, or remove the row.",
                self.any_item(_is_too_narrow),
                "verl raises when it resizes the image.",
                needs=("images",),
            ),
        ]


MEDIA = Images()


def load_image(item: Any, root: str | None) -> bytes:
    content = resolved(source_of(item, "image"), root, "image")
    if isinstance(content, Path):
        try:
            if content.stat().st_size > MAX_IMAGE_BYTES:
                raise RowError("missing_image", f"{content} is not a file of at most 100 MiB")
            content = content.read_bytes()
        except OSError as error:
            raise RowError("missing_image", f"cannot read {content!s}: {error}") from error
    if fault := _fault(content):
        raise RowError("bad_image", fault)
    if _is_too_narrow({"bytes": content}):
        raise RowError(
            "bad_image", f"verl refuses an image with sides in a ratio over {_MAX_RATIO}"
        )
    return content


def _is_too_narrow(item: Any) -> bool:
    from PIL import Image

    source = source_of(item, "image")
    file: Any = io.BytesIO(source) if isinstance(source, bytes) else source
    with suppress(Exception), Image.open(file) as image:  # `_fault` says why it does not open
        return max(image.size) > _MAX_RATIO * min(image.size)
    return False


def _is_unusable(image: Any, has_feature: bool) -> bool:
    """With an Image feature, `datasets` opens a path where there are no bytes."""
    if isinstance(image, dict) and "bytes" in image:
        if image["bytes"] is not None or not has_feature:
            return _fault(image["bytes"]) is not None
        image = image.get("path")
    elif isinstance(image, dict):
        image = image.get("image") or image.get("image_url")
    if not isinstance(image, str):
        return True
    path = image.removeprefix("file://")
    return not (is_url(path) or path.startswith("data:") or os.path.isfile(path))


def _fault(content: Any) -> str | None:
    """Decodes it all, as verl will: a cut-off file has a sound header."""
    from PIL import Image, UnidentifiedImageError

    if not isinstance(content, bytes):
        return "an image has neither bytes nor a path"
    try:
        with Image.open(io.BytesIO(content)) as image:
            image.load()
    except UnidentifiedImageError:
        return "the bytes are not an image"
    except Exception as error:  # each of Pillow's decoders has its own errors
        return f"the image cannot be decoded: {error}"
    return None

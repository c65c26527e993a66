"""What a kind of media decides: its column, how it is loaded, and when verl cannot open it."""

import base64
import os
import re
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any, ClassVar

import pyarrow as pa

from verl_assets.errors import RowError
from verl_assets.reads import note_read
from verl_assets.records.batch import Batch, Problems
from verl_assets.records.lists import total
from verl_assets.records.table import single
from verl_assets.records.values import parsed
from verl_assets.schema.schemas import Column, Rule
from verl_assets.settings import is_url
from verl_assets.templates.template import field_or_template

# The base64 of how PNG, JPEG, GIF, WebP, WAV and TIFF files begin.
_BASE64 = re.compile(r"data:[^,]*;base64,|(?=iVBORw0KGgo|/9j/|R0lGOD|UklGR|SUkqA|TU0AK)")


class Media:
    name: ClassVar[str]
    """Of its recipe key, and of its column."""
    column: ClassVar[Column]
    """In the templated stage."""
    exported_column: ClassVar[Column]

    def load(self, field: str, root: str | None, batch: Batch, problems: Problems) -> pa.Array:
        """`root` is the folder that paths start from; None where they must not be followed."""
        values = field_or_template(field).evaluate(batch, problems)
        rows = problems.each(lambda value: self.loaded(listed(value), root), values)
        return pa.array(rows, self.column.type)

    def loaded(self, given: list[Any], root: str | None) -> list[dict[str, Any]]:
        """One row's items, as `column` holds them."""
        raise NotImplementedError

    def embedded_bytes(self, field: str, root: str | None, batch: Batch) -> list[int]:
        """For each row, how much `load` would read into memory from files."""
        return [0] * len(batch)

    def filled(self, column: pa.Array) -> Iterator[str]:
        """The optional fields that some row has a value for."""
        return iter(())

    def exported(self, column: pa.Array, filled: Collection[str], folder: str) -> pa.Array:
        """As verl reads it, from a version in `folder`."""
        return column

    def files(self, column: pa.Array) -> Iterator[dict[str, Any]]:
        """Those to publish beside the rows: each a `name`, with `bytes` or a `path`."""
        return iter(())

    def file_rules(self, schema: pa.Schema, folder: str) -> list[Rule]:
        """For a file from elsewhere, in `folder`. `load` has seen to these in a build."""
        raise NotImplementedError

    def any_item(self, test: Callable[[Any], Any]) -> Callable[[pa.Table], pa.Array]:
        def broken(table: pa.Table) -> pa.Array:
            flags = [bool(test(item.as_py())) for item in single(table[self.name]).flatten()]
            return pa.array(total(table[self.name], pa.array(flags, pa.bool_())) > 0)

        return broken


def listed(value: Any) -> list[Any]:
    value = parsed(value)
    return [item for item in (value if isinstance(value, list) else [value]) if item]


def source_of(item: Any, noun: str) -> Any:
    """The bytes or the path in one of the Hub's features, or in verl's own form."""
    if not isinstance(item, dict):
        return item
    if isinstance(item.get("bytes"), str):  # bytes that went through JSON
        return f"data:;base64,{item['bytes']}"
    return item.get("bytes") or item.get("path") or item.get(noun)


def path_of(name: str, root: str) -> Path:
    return Path(root, name.strip().removeprefix("file://").replace("\\", "/"))


def resolved(source: Any, root: str | None, noun: str) -> bytes | Path:
    """The content, or a file on this machine that holds it."""
    if isinstance(source, bytes):
        return source
    if not isinstance(source, str):
        raise RowError(f"bad_{noun}", f"an item is neither bytes nor a path: {source!r:.80}")
    if prefix := _BASE64.match(source):
        try:
            return base64.b64decode(source[prefix.end() :])
        except ValueError as error:
            raise RowError(f"bad_{noun}", f"the base64 is damaged: {error}") from error
    if is_url(source.removeprefix("file://")):
        raise RowError(f"missing_{noun}", f"{source} is a URL; download the files first")
    if root is None:
        # Otherwise somebody else's dataset could name any file on this machine.
        raise RowError(
            f"missing_{noun}", f"{source} is a path in a remote source; set `source.image_root`"
        )
    note_read("file", str(path := path_of(source, root)))
    if not os.path.isfile(path):
        raise RowError(f"missing_{noun}", f"{path} is not a file")
    return path

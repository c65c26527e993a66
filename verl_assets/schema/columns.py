"""A file's columns and types, alone and beside other files."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import pyarrow as pa

from verl_assets.records.arrow_files import plain_type
from verl_assets.schema.findings import Findings
from verl_assets.schema.types import MEDIA_TAGS


@dataclass(frozen=True)
class UsableTypes:
    """The types that verl can use for a column."""

    suits: Callable[[pa.DataType], bool]
    description: str
    is_optional: bool = False


def _is_text(kind: pa.DataType) -> bool:
    return bool(kind == pa.string())


def _is_conversation(kind: pa.DataType) -> bool:
    if not (pa.types.is_list(kind) and pa.types.is_struct(kind.value_type)):
        return False
    types = {field.name: field.type for field in kind.value_type}
    content = types.get("content", pa.null())
    return types.get("role") == pa.string() and (_is_text(content) or pa.types.is_list(content))


def _is_media(kind: pa.DataType) -> bool:
    return bool(pa.types.is_list(kind) and kind.value_type != pa.binary())


TEXT = UsableTypes(_is_text, "text")
ANYTHING = UsableTypes(lambda _: True, "anything", is_optional=True)
CONVERSATION = UsableTypes(_is_conversation, "a list of {role, content} messages")
_MEDIA = dict.fromkeys(
    MEDIA_TAGS, UsableTypes(_is_media, "a list of structs or paths", is_optional=True)
)


def usable_columns(
    schema: pa.Schema, required: Mapping[str, UsableTypes], rows: int, findings: Findings
) -> list[str]:
    """The columns that verl reads and that have a type it can use. The rest are findings."""
    usable = []
    for name, wanted in {**required, **_MEDIA}.items():
        found = plain_type(schema.field(name).type) if schema.names.count(name) == 1 else None
        crash = "verl raises when it loads or scores a row."
        if found is not None and wanted.suits(found):
            usable.append(name)
        elif found is None and not wanted.is_optional:
            words = f"there is no column `{name}`", crash, f"Add it, as {wanted.description}."
            findings.add(True, "missing_column", words, range(min(rows, 100)), count=rows)
        elif found is not None and (found != pa.null() or not wanted.is_optional):
            words = f"`{name}` is {str(found)[:120]}", crash, f"Store it as {wanted.description}."
            findings.add(True, "wrong_type", words, range(min(rows, 100)), count=rows)
    info = schema.field("extra_info").type if "extra_info" in usable else pa.struct([])
    if "index" in info.names and not pa.types.is_integer(info.field("index").type):
        words = (
            f"`extra_info.index` is {info.field('index').type}, not an integer",
            "verl cannot load this file together with ordinary ones.",
            "Store the row's number there, and keep this value under another name.",
        )
        findings.add(False, "index_type", words, range(min(rows, 100)), count=rows)
    return usable


def conflicts(one: pa.Schema, other: pa.Schema) -> Iterator[str]:
    """Why `datasets` cannot concatenate two files, as verl has it do."""
    return _conflicts(pa.struct(list(one)), pa.struct(list(other)), "")


def _conflicts(one: pa.DataType, other: pa.DataType, place: str) -> Iterator[str]:
    if pa.types.is_struct(one) and pa.types.is_struct(other):
        theirs = {field.name: field.type for field in other}
        for field in (field for field in one if field.name in theirs):
            yield from _conflicts(
                field.type, theirs[field.name], f"{place}.{field.name}".lstrip(".")
            )
    elif pa.null() not in (one, other) and _unordered(one) != _unordered(other):
        yield f"`{place}` is {str(one)[:100]} here and {str(other)[:100]}"


def _unordered(kind: pa.DataType) -> object:
    if pa.types.is_struct(kind):
        return {field.name: _unordered(field.type) for field in kind}
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return kind.id, _unordered(kind.value_type)
    return _unordered(kind.value_type) if pa.types.is_dictionary(kind) else kind

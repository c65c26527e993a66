"""A batch's dialogues as Arrow columns. Only rows with more than text are handled one by one."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from verl_assets.errors import RowError
from verl_assets.formats.dialogue import (
    flattened,
    is_message,
    is_plain,
    read_dialogue,
    without_padding,
)
from verl_assets.formats.tool_calls import Message
from verl_assets.records.batch import Batch, Problems, positions
from verl_assets.records.lists import items, joined, lengths
from verl_assets.records.table import match_name, single
from verl_assets.records.values import parsed, to_json, too_deep
from verl_assets.schema.types import MESSAGE, MESSAGES
from verl_assets.templates.template import Template
from verl_assets.templates.typed import interleave

_SPEAKERS = ("system", "user", "assistant")
_LIKE_MESSAGES = r"""(?s)^\s*[\[{].*["'](role|from)["']\s*:"""
PYTHON_REPR = ("[{'role':", "[{'content':", "[{'from':")


@dataclass(frozen=True)
class Dialogues:
    messages: pa.Array
    """Every row as `role` and `content`."""
    whole: Mapping[int, list[Message]] = field(default_factory=dict)
    """By position, the rows that hold more than that, or a tool's result."""

    @classmethod
    def of(cls, rows: list[list[Message] | None]) -> Self:
        whole = {at: row for at, row in enumerate(rows) if row and not _is_chat(row)}
        plain = [flattened(whole[at]) if at in whole else row for at, row in enumerate(rows)]
        return cls(pa.array(plain, MESSAGES), whole)

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        """Each row's messages from all the parts, in order."""
        places = sorted({at for part in parts for at in part.whole})
        pieces = zip(places, *(part.rows(places) for part in parts), strict=True)
        whole = {at: [m for row in rows for m in row] for at, *rows in pieces}
        return cls(concatenated([part.messages for part in parts]), whole)

    def rows(self, places: Iterable[int]) -> list[list[Message]]:
        places = list(places)
        plain = self.messages.take(pa.array(places, pa.int64())).to_pylist()
        return [self.whole.get(at) or row or [] for at, row in zip(places, plain, strict=True)]

    def replaced(self, changes: Mapping[int, list[Message]]) -> Self:
        if not changes:
            return self
        rows = enumerate(self.rows(range(len(self.messages))))
        return self.of([changes.get(at, row) for at, row in rows])

    def as_json(self) -> pa.Array:
        """Null where `messages` says it all."""
        texts = {at: to_json(row) for at, row in self.whole.items() if not is_plain(row)}
        return sparse(texts, len(self.messages))


def sparse(texts: Mapping[int, str], size: int) -> pa.Array:
    if not texts:
        return pa.nulls(size, pa.string())
    return pa.array(map(texts.get, range(size)), pa.string(), size=size)


def _is_chat(messages: list[Message]) -> bool:
    return all(len(message) == 2 and message["role"] != "tool" for message in messages)


def message(role: str, contents: pa.Array) -> pa.Array:
    """A conversation of one message for each row."""
    roles = pa.repeat(role, len(contents))
    return interleave([pa.StructArray.from_arrays([roles, contents], fields=MESSAGE)], len(roles))


def concatenated(turns: list[pa.Array]) -> pa.Array:
    """Each row's messages from all the columns, in order."""
    if len(turns) == 1:
        return turns[0]
    sizes = [lengths(turn) for turn in turns]
    owners = np.concatenate([np.repeat(np.arange(len(size)), size) for size in sizes])
    values = pa.concat_arrays([turn.flatten() for turn in turns])
    offsets = np.concatenate([[0], np.cumsum(np.sum(sizes, axis=0))]).astype(np.int32)
    return pa.ListArray.from_arrays(offsets, values.take(np.argsort(owners, kind="stable")))


def as_one_text(messages: pa.Array) -> pa.Array:
    return joined(messages, items(messages, "content"), "\n\n")


def dialogues(source: Template, batch: Batch, problems: Problems) -> Dialogues:
    path = source.lone_field or ()
    name = str(path[0]) if len(path) == 1 else ""
    if name in batch.records.names and _is_clean(column := single(batch.records.table[name])):
        return Dialogues(column.cast(MESSAGES))
    return Dialogues.of(problems.each(_storable_dialogue, unpadded(source, batch, problems)))


def _is_clean(column: pa.Array) -> bool:
    kind = column.type
    if not (pa.types.is_list(kind) and pa.types.is_struct(kind.value_type)):
        return False
    if {f.name: f.type for f in kind.value_type} != {"role": pa.string(), "content": pa.string()}:
        return False
    return not pc.is_in(items(column, "role"), pa.array(_SPEAKERS)).false_count


def unpadded(source: Template, batch: Batch, problems: Problems) -> list[Any]:
    values = source.evaluate(batch, problems)
    return list(map(without_padding, values)) if _reads_structs(source, batch) else values


def _reads_structs(source: Template, batch: Batch) -> bool:
    """Whether it reads nothing else. A null that comes from JSON text was written on purpose."""
    if "fromjson" in source.text:
        return False
    names = [path and match_name(str(path[0]), batch.records.names) for path in source.fields]
    return bool(names) and all(
        name and pa.types.is_nested(batch.records.table.field(name).type) for name in names
    )


def _storable_dialogue(value: Any) -> list[Message]:
    with as_row_error():
        to_json(messages := read_dialogue(value))
    return messages


@contextmanager
def as_row_error() -> Iterator[None]:
    """JSON text within a field is parsed only here, and may spell half a character."""
    try:
        yield
    except UnicodeError as error:
        raise RowError("invalid_text", f"a message is not valid text: {error}") from error
    except RecursionError as error:
        raise too_deep() from error


def replies(
    source: Template, batch: Batch, problems: Problems
) -> tuple[pa.Array, dict[int, list[Message]]]:
    """A field of replies as text, and by position those that are messages instead."""
    texts = source.render(batch, problems)
    is_padded = _reads_structs(source, batch)
    found = {}
    for at in positions(pc.match_substring_regex(texts, _LIKE_MESSAGES)):
        try:
            if messages := _reply_messages(texts[at].as_py(), is_padded):
                found[at] = messages
        except RowError as error:
            problems.setdefault(at, RowError(*error.args))
    return texts, found


def _reply_messages(text: str, is_padded: bool) -> list[Message] | None:
    if text.startswith(PYTHON_REPR):
        raise RowError(
            "bad_messages", "the messages are written as Python prints them, not as JSON"
        )
    value = parsed(text)
    listed = value if isinstance(value, list) else [value]
    if not all(map(is_message, listed)):
        return None
    # A reply may itself be JSON with a key named `role`.
    speakers = {str(item.get("role") or item.get("from")).lower() for item in listed}
    if speakers.isdisjoint(("assistant", "gpt", "model", "function_call", "user", "human")):
        return None
    return _storable_dialogue(without_padding(listed) if is_padded else listed)

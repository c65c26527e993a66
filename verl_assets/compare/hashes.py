"""64-bit hashes of prompts and answers, so that a whole split can be compared in memory."""

import itertools
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from verl_assets.records.lists import items, joined, lengths, text_bytes
from verl_assets.records.table import single
from verl_assets.records.values import to_json
from verl_assets.schema.types import MEDIA_TAGS

ODD = np.uint64(0x9E3779B97F4A7C15)
_AT_ONCE = 1024
_LOWER_CASE_BIT = 0x20


def hashes(column: pa.Array | pa.ChunkedArray, *, loose: bool = False) -> np.ndarray:
    """`loose` ignores how much white space there is."""
    column = single(column)
    if column.type not in (pa.string(), pa.binary()):
        column = pa.array([to_json(value) for value in column.to_pylist()], pa.string())
    if loose and column.type == pa.string():
        column = pc.binary_join(pc.utf8_split_whitespace(pc.utf8_trim_whitespace(column)), " ")
    return np.fromiter(map(xxhash.xxh3_64_intdigest, _each(column)), np.uint64, len(column))


def _each(column: pa.Array) -> Iterator[bytes]:
    """A few at a time, so that Python uses the same memory again and asks the system for none."""
    values = column.view(pa.binary()).fill_null(b"")
    slices = (values.slice(at, _AT_ONCE) for at in range(0, len(values), _AT_ONCE))
    return itertools.chain.from_iterable(each.to_numpy(zero_copy_only=False) for each in slices)


def combine(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return first * ODD + second


def media_hashes(table: pa.Table) -> np.ndarray:
    """Zero for a row with no image, video or audio."""
    result = np.zeros(table.num_rows, np.uint64)
    for name in (name for name in MEDIA_TAGS if name in table.column_names):
        column = single(table[name])
        if name == "images" and "bytes" in getattr(column.type.value_type, "names", ()):
            contents = joined(column, items(column, "bytes").cast(pa.binary()), "\x1f")
        else:
            contents = pa.array(
                [to_json(_unplaced(row)) for row in column.to_pylist()], pa.string()
            )
        result += hashes(contents) * (lengths(column) > 0)
    return result


def _unplaced(value: Any) -> Any:
    """A published file is known by its name, which is its content's hash."""
    if isinstance(value, dict):
        return value.get("name") or [_unplaced(v) for v in value.values() if v is not None]
    if isinstance(value, list):
        return list(map(_unplaced, value))
    return re.sub(r"^.*/versions/\w+/", "", value) if isinstance(value, str) else value


def prompt_texts(table: pa.Table) -> pa.Array:
    prompt = single(table["prompt" if "prompt" in table.column_names else "messages"])
    return (
        prompt if prompt.type == pa.string() else joined(prompt, items(prompt, "content"), " \0 ")
    )


def prompt_hashes(table: pa.Table, *, loose: bool = False) -> np.ndarray:
    return combine(hashes(prompt_texts(table), loose=loose), media_hashes(table))


def answers(table: pa.Table) -> list[pa.Array]:
    """The columns that say what a prompt's right reply is."""
    if "reward_model" in table.column_names:
        return [pc.struct_field(single(table["reward_model"]), ["ground_truth"])]
    names = ("ground_truth", "responses", "response", "chosen", "rejected")
    return [single(table[name]) for name in names if name in table.column_names]


def answer_hashes(table: pa.Table, *, loose: bool = False) -> np.ndarray:
    result = np.zeros(table.num_rows, np.uint64)
    for column in answers(table):
        if column.type == pa.string():  # answers repeat, so each is hashed once
            coded = column.dictionary_encode(null_encoding="encode")
            found = hashes(coded.dictionary, loose=loose)[coded.indices.to_numpy()]
        else:
            found = hashes(column)
        result = combine(result, found)
    return result


def screening_hashes(table: pa.Table) -> np.ndarray:
    """Equal for any two prompts that may be the same but for case, spacing and maths delimiters.

    It is quick, and some prompts that differ share one, so it only picks the rows to look at.
    """
    texts = prompt_texts(table).fill_null("")
    is_wide = pc.invert(pc.string_is_ascii(texts))
    if is_wide.true_count:
        plain = pc.replace_substring_regex(pc.utf8_lower(texts.filter(is_wide)), r"[^\P{Z} ]", "")
        texts = pc.replace_with_mask(texts, is_wide, plain)
    slices = (texts.slice(at, _AT_ONCE) for at in range(0, max(len(texts), 1), _AT_ONCE))
    return combine(hashes(pa.concat_arrays(list(map(_bare, slices)))), media_hashes(table))


def _bare(texts: pa.Array) -> pa.Array:
    """In one letter case, and without spaces and `$()[\\]`. NumPy leaves the interpreter free."""
    codes, edges = text_bytes(texts)
    is_round = (codes == ord("(")) | (codes == ord(")"))
    is_square = (codes >= ord("[")) & (codes <= ord("]"))  # the backslash lies between them
    seen = np.flatnonzero((codes > ord(" ")) & (codes != ord("$")) & ~(is_round | is_square))
    lower = codes.take(seen, mode="wrap") | _LOWER_CASE_BIT  # this mode is the quickest
    buffers = np.searchsorted(seen, edges).astype(np.int32), lower
    return pa.Array.from_buffers(pa.binary(), len(texts), [None, *map(pa.py_buffer, buffers)])

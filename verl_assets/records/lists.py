"""Questions about the items of a list column, answered per row."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from verl_assets.records.table import single


def items(column: pa.Array | pa.ChunkedArray, name: str) -> pa.Array:
    """One field of every struct in every row's list."""
    return pc.struct_field(single(column).flatten(), [name])


def lengths(column: pa.Array | pa.ChunkedArray) -> np.ndarray:
    return pc.list_value_length(single(column)).fill_null(0).to_numpy()


def total(column: pa.Array | pa.ChunkedArray, per_item: pa.Array) -> np.ndarray:
    """The sum over each row's items of a number or flag."""
    if per_item.type == pa.bool_() and not per_item.true_count:  # as for most rules
        return np.zeros(len(column), np.int64)
    values = per_item.cast(pa.int64()).fill_null(0).to_numpy()
    sums = np.concatenate([[0], np.cumsum(values)])
    return np.diff(sums[np.concatenate([[0], np.cumsum(lengths(column))])])


def joined(column: pa.Array | pa.ChunkedArray, per_item: pa.Array, separator: str) -> pa.Array:
    """Each row's items as one value. A null item counts as empty."""
    sizes = lengths(column)
    values = per_item.fill_null("") if per_item.null_count else per_item
    if (sizes == 1).all():
        return values
    offsets = np.concatenate([[0], np.cumsum(sizes)]).astype(np.int32)
    glue = pa.scalar(separator).cast(values.type)
    return pc.binary_join(pa.ListArray.from_arrays(offsets, values), glue)


def is_blank(texts: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Null, empty or only white space."""
    texts = single(texts)
    return pc.or_(pc.equal(pc.binary_length(texts), 0), pc.utf8_is_space(texts)).fill_null(True)


def text_bytes(texts: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """All the texts' bytes, and where each text starts among them and the last one ends."""
    if not len(texts):
        return np.zeros(0, np.uint8), np.zeros(1, np.int32)
    _, offsets, content = (texts := texts.cast(pa.binary())).buffers()
    edges = np.frombuffer(offsets, np.int32, len(texts) + 1, 4 * texts.offset)
    return np.frombuffer(content or b"", np.uint8)[edges[0] : edges[-1]], edges - edges[0]


def may_hold(texts: pa.Array, *marks: str) -> bool:
    """False if no text holds any of the marks. Searching all their bytes as one value is quick."""
    codes, edges = text_bytes(texts)
    whole = pa.Array.from_buffers(
        pa.binary(), 1, [None, pa.py_buffer(edges[[0, -1]]), pa.py_buffer(codes)]
    )
    return any(pc.match_substring_regex(whole, rf"\Q{mark}\E")[0].as_py() for mark in marks)

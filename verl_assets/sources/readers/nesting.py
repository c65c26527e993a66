"""Records that a file keeps inside others: in nested lists, or as the values of one object."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from verl_assets.records.values import parsed

Record = dict[str, Any]

_COMPARED = 100


def unnested(record: Record, keys: Sequence[str], opened: set[str]) -> Iterator[Record]:
    """One record for each item of the nested lists `keys`, with the fields of those around it.

    A record with no such items stays as it is, so that the build accounts for it. The keys that
    had items are added to `opened`.
    """
    items = parsed(record.get(keys[0])) if keys else None
    if not isinstance(items, list) or not items:
        yield record
        return
    opened.add(keys[0])
    around = {name: value for name, value in record.items() if name != keys[0]}
    for item in items:
        own = item if isinstance(item, dict) else {keys[0]: item}
        outer = {f"outer_{name}" if name in own else name: v for name, v in around.items()}
        yield from unnested(outer | own, keys[1:], opened)


def keyed_records(document: Record) -> list[Record] | None:
    """The values of an object such as {"17": {...}, "18": {...}}, each with its key as `id`.

    None for any other object. pandas writes a table the other way round, with the ids inside.
    """
    values = list(document.values())
    if not values or not all(isinstance(value, dict) and value for value in values):
        return None
    shared = set.intersection(*map(set, values[:_COMPARED]))
    has_names = any(re.fullmatch(r"\D+", name) for name in shared)
    has_ids = all(re.search(r"\d", key) for key in document) or len(values) > len(values[0]) + 3
    if not (has_names and has_ids):
        return None
    name = "outer_id" if any("id" in value for value in values) else "id"
    return [{name: key, **value} for key, value in document.items()]

"""A table of records with one column per top-level field, and no type inferred.

A field whose values are all text is a string column. A columnar file's own types are kept.
Any other field is stored as JSON text. A column's metadata says which of the two kinds of text it
holds, and there a null means that the record lacks the field.

Where records have very many names between them, a column for each would be nearly all nulls. The
rare fields then share one column, as a JSON object for each record.
"""

import functools
import itertools
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from verl_assets.errors import RowError
from verl_assets.records.values import FieldPath, child, from_json, is_null, to_json, to_text

BATCH_BYTES = 12 << 20
BATCH_ROWS = 24_576
PLAIN_TEXT = {b"encoding": b"text"}
JSON_TEXT = {b"encoding": b"json"}
_RARE = "\0rare fields"
_MOST_COLUMNS = 256
_RARE_SHARE = 1 / 16


def match_name(name: str, names: Iterable[str]) -> str | None:
    """`name` itself, or else the only name that differs from it in letter case or padding."""
    matches = _spellings(name, names)
    if name in matches:
        return name
    return matches[0] if len(matches) == 1 else None


def _spellings(name: str, names: Iterable[str]) -> list[str]:
    wanted = name.strip().casefold()
    return [other for other in names if other.strip().casefold() == wanted]


@dataclass(frozen=True)
class Records:
    table: pa.Table
    size: int

    @classmethod
    def from_dicts(cls, records: Sequence[dict[str, Any]]) -> "Records":
        """Raises for a value that cannot be stored; `check_storable` finds which."""
        names = dict.fromkeys(itertools.chain.from_iterable(records))
        if len(names) > _MOST_COLUMNS:
            records = _with_rare_fields_packed(records)
            names = dict.fromkeys(itertools.chain.from_iterable(records))
        return cls(_table([_encoded(name, records) for name in names]), len(records))

    @classmethod
    def concat(cls, parts: Sequence["Records"]) -> "Records":
        """The parts must have a `shared_schema`."""
        tables = [part.table for part in parts if part.size]
        alike = all(t.schema.equals(tables[0].schema, check_metadata=True) for t in tables)
        if all(_holds_text(table.schema) for table in tables) and not (tables and alike):
            return cls.from_dicts([record for part in parts for record in part.to_dicts()])
        table = pa.concat_tables(tables, promote_options="default").combine_chunks()
        return cls(table, sum(part.size for part in parts))

    @functools.cached_property
    def names(self) -> list[str]:
        """The records' fields. A rare one has no column of its own in `table`."""
        rare = dict.fromkeys(itertools.chain.from_iterable(self._rare))
        return [*(name for name in self.table.column_names if name != _RARE), *rare]

    def with_defaults(self, texts: Mapping[str, str | None]) -> "Records":
        """Give every record these fields, unless they have one of that name."""
        table = self.table
        for name, text in texts.items():
            if self.size and name not in self.names:
                field = pa.field(name, pa.string(), metadata=PLAIN_TEXT)
                column = pa.repeat(pa.scalar(text, pa.string()), self.size)
                table = pa.table([*table.columns, column], schema=table.schema.append(field))
        return Records(table, self.size)

    def filter(self, keep: pa.Array) -> "Records":
        return Records(self.table.filter(keep), keep.true_count)

    def slice(self, start: int, length: int) -> "Records":
        length = min(length, self.size - start)
        return Records(self.table.slice(start, length), length)

    def copied(self, start: int, length: int) -> "Records":
        """A slice that can be sent to another process without the rest."""
        rows = np.arange(start, min(start + length, self.size))
        return Records(self.table.take(rows) if self.names else self.table, len(rows))

    def values(self, path: FieldPath) -> list[Any]:
        """The Python value at `path` in each record."""
        names, rest = self._locate(path)
        if not names:
            return [None] * self.size
        values = self._decode(names[0])
        for name in names[1:]:
            pairs = zip(values, self._decode(name), strict=True)
            values = [other if value is None else value for value, other in pairs]
        for key in rest:
            values = [child(value, key) for value in values]
        return [None if is_null(value) else value for value in values]

    def texts(self, path: FieldPath) -> pa.Array:
        """`values` as text, without leaving Arrow where the column allows."""
        names, rest = self._locate(path)
        if len(names) == 1 and (found := self._column(names[0]))[0].metadata != JSON_TEXT:
            column = found[1]
            while rest and pa.types.is_struct(column.type) and rest[0] in column.type.names:
                column, rest = pc.struct_field(column, [rest[0]]), rest[1:]
            if not rest and (column.type == pa.string() or pa.types.is_integer(column.type)):
                return column.cast(pa.string())
        return pa.array([_text_or_none(value) for value in self.values(path)], pa.string())

    def to_dicts(self) -> list[dict[str, Any]]:
        records: list[dict[str, Any]] = [{} for _ in range(self.size)]
        for field, column in zip(self.table.schema, self.table.columns, strict=True):
            name = field.name
            present = column.is_valid().to_pylist() if field.metadata else [True] * self.size
            for record, value, has in zip(records, self._decode(name), present, strict=True):
                if has:
                    record[name] = None if is_null(value) else value
        for record in records if _RARE in self.table.column_names else ():
            record.update({k: None if is_null(v) else v for k, v in record.pop(_RARE, {}).items()})
        return records

    @functools.cached_property
    def _rare(self) -> list[dict[str, Any]]:
        if _RARE not in self.table.column_names:
            return []
        return [fields or {} for fields in self._decode(_RARE)]

    def _column(self, name: str) -> tuple[pa.Field, pa.Array]:
        if (position := self.table.schema.get_field_index(name)) < 0:
            return _encoded(name, self._rare)
        return self.table.field(position), single(self.table.column(position))

    def _locate(self, path: FieldPath) -> tuple[list[str], FieldPath]:
        """The columns that spell the path's field, the exact one first, and the path's rest."""
        dotted = ".".join(map(str, path))
        head, rest = (dotted, ()) if _spellings(dotted, self.names) else (str(path[0]), path[1:])
        names = _spellings(head, self.names)
        # Two spellings within one record are two fields. Across records they are one.
        if len(names) > 1 and self._overlap(names):
            names = [head] if head in names else []
        return sorted(names, key=lambda name: name != head), rest

    def _overlap(self, names: list[str]) -> bool:
        filled = [self._column(name)[1].is_valid() for name in names]
        return any(pc.any(pc.and_(*pair)).as_py() for pair in itertools.combinations(filled, 2))

    def _decode(self, name: str) -> list[Any]:
        field, column = self._column(name)
        has_map = "map<" in str(column.type)
        values = column.to_pylist(maps_as_pydicts="lossy" if has_map else None)
        if field.metadata == JSON_TEXT:
            return [None if text is None else from_json(text) for text in values]
        return values


def _encoded(name: str, records: Sequence[dict[str, Any]]) -> tuple[pa.Field, pa.Array]:
    values: list[Any] = [record.get(name, ...) for record in records]
    kinds = set(map(type, values))
    plain = kinds <= {str, type(...)}
    if kinds != {str}:
        values = [None if v is ... else v if plain else to_json(v) for v in values]
    field = pa.field(name, pa.string(), metadata=PLAIN_TEXT if plain else JSON_TEXT)
    return field, pa.array(values, pa.string())


def _table(columns: list[tuple[pa.Field, pa.Array]]) -> pa.Table:
    return pa.table([column for _, column in columns], schema=pa.schema(f for f, _ in columns))


def _with_rare_fields_packed(records: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    counts = Counter(itertools.chain.from_iterable(records))
    common = {name for name, count in counts.items() if count >= _RARE_SHARE * len(records)}
    packed = []
    for record in records:
        packed.append({name: value for name, value in record.items() if name in common})
        if len(packed[-1]) < len(record):
            packed[-1][_RARE] = {k: value for k, value in record.items() if k not in common}
    return packed


def shared_schema(first: pa.Schema, second: pa.Schema) -> pa.Schema | None:
    """What stands for both, if their records can share a table with every value unchanged."""
    if _holds_text(first) and _holds_text(second):
        return first
    if first.names != second.names:
        return None
    fields = []
    for one, other in zip(first, second, strict=True):
        is_blank = pa.null() in (one.type, other.type)
        if one.metadata != other.metadata or not (is_blank or one.type == other.type):
            return None
        fields.append(other if one.type == pa.null() else one)
    return pa.schema(fields)


def _holds_text(schema: pa.Schema) -> bool:
    """Whether `from_dicts` could have made it, and so can make it again."""
    return all(field.metadata for field in schema)


def _text_or_none(value: Any) -> str | None:
    try:
        return None if value is None else to_text(value)
    except UnicodeDecodeError:
        return None


def single(column: pa.ChunkedArray | pa.Array) -> pa.Array:
    """The column as one array, with no copy where it already is one."""
    if isinstance(column, pa.Array):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def check_storable(record: Any) -> None:
    if not isinstance(record, dict) or not all(isinstance(key, str) for key in record):
        raise RowError("not_a_record", "a record must be an object with named fields")
    try:
        to_json(record)
    except (TypeError, ValueError, RecursionError) as error:
        raise RowError("unreadable", str(error)) from error

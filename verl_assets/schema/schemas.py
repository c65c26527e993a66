"""What a table must look like, and exactly which of its rows do not.

pandera holds the columns, with their types and nulls. The rules about rows are called directly.
"""

import functools
import importlib
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from verl_assets.records.batch import positions
from verl_assets.records.frames import SOURCE_ROW
from verl_assets.records.table import single

if TYPE_CHECKING:
    import pandera.pyarrow as pandera

_PANDERA_TURN = threading.Lock()
"""Its settings are global, and two threads that import it at once can deadlock."""
_STRUCTS = ("reward_model", "extra_info")


@dataclass(frozen=True)
class Column:
    """The fields of `reward_model` and `extra_info` are columns, such as `extra_info.index`."""

    type: pa.DataType | None
    """None where the recipe or the source decides it."""
    description: str
    nullable: bool = False
    required: bool = True


ROW_NUMBER = {SOURCE_ROW: Column(pa.int64(), "The row's position in its source split, from 0.")}


@dataclass(frozen=True)
class Rule:
    code: str
    fault: str
    """What is wrong with a row that breaks it."""
    fix: str
    broken: Callable[[pa.Table], pa.Array]
    """True for each such row of a flattened table."""
    effect: str = ""
    """What verl does with such a row."""
    fatal: bool = True
    """False where verl would cope, so that `check` only warns."""
    rejects: bool = True
    """False where the row is only likely wrong, so that a build keeps it and warns."""
    needs: tuple[str, ...] = ()
    """It applies only to tables that have these columns."""


@dataclass(frozen=True)
class Violation:
    rule: Rule
    positions: list[int]


@dataclass(frozen=True)
class Schema:
    name: str
    description: str
    declared: Mapping[str, Column]
    rules: Sequence[Rule] = ()
    _verdicts: dict[object, list[str]] = field(default_factory=dict, compare=False, repr=False)

    @functools.cached_property
    def pandera(self) -> "pandera.DataFrameSchema":
        import pandera.pyarrow as pandera

        columns = {
            name: pandera.Column(
                column.type,
                nullable=column.nullable,
                required=column.required,
                description=column.description,
            )
            for name, column in self.declared.items()
        }
        return pandera.DataFrameSchema(columns, name=self.name, description=self.description)

    @property
    def columns(self) -> dict[str, Any]:
        return dict(self.pandera.columns)


def violations(schema: Schema, table: pa.Table) -> list[Violation]:
    """A column that is absent or of another type is our own bug, and raises."""
    flat = _flattened(table)
    with_nulls, names = _columns_with_nulls(schema, flat), set(flat.column_names)
    found = [_violation(rule, flat) for rule in schema.rules if names.issuperset(rule.needs)]
    explained = {at for each in found for at in each.positions} if with_nulls else set()
    for name in with_nulls:  # pandera's own failure cases misplace nulls
        null = _violation(_not_null(name), flat)
        found.append(Violation(null.rule, [at for at in null.positions if at not in explained]))
    return [violation for violation in found if violation.positions]


def _violation(rule: Rule, table: pa.Table) -> Violation:
    return Violation(rule, positions(single(rule.broken(table))))


def _columns_with_nulls(schema: Schema, table: pa.Table) -> list[str]:
    """Those that must have none.

    pandera takes milliseconds for each column, and its verdict depends only on the types and on
    which columns have a null. So it is asked once for each such combination.
    """
    shape = table.schema.remove_metadata(), *(bool(column.null_count) for column in table.columns)
    if shape not in schema._verdicts:
        with _PANDERA_TURN:
            schema._verdicts[shape] = _validated(schema, table)
    return schema._verdicts[shape]


def _validated(schema: Schema, table: pa.Table) -> list[str]:
    importlib.import_module("pandas")  # first, as Arrow may be doing in another thread
    from pandera.config import ValidationDepth, config_context
    from pandera.errors import SchemaErrorReason, SchemaErrors

    # pandera's environment variables would otherwise turn every check off.
    with config_context(validation_enabled=True, validation_depth=ValidationDepth.SCHEMA_AND_DATA):
        try:
            schema.pandera.validate(table, lazy=True)
        except SchemaErrors as raised:
            errors = raised.schema_errors
            if any(e.reason_code != SchemaErrorReason.SERIES_CONTAINS_NULLS for e in errors):
                raise
            return [error.schema.name for error in errors]
    return []


def _flattened(table: pa.Table) -> pa.Table:
    for name in set(_STRUCTS) & set(table.column_names):
        fields = table.select([name]).flatten()
        table = table.drop_columns(name)
        for inner, column in zip(fields.schema, fields.columns, strict=True):
            table = table.append_column(inner, column)
    return table


def _not_null(name: str) -> Rule:
    fix, effect = "Fill it in, or remove the row.", "verl raises when it reads the row."
    return Rule("null_value", f"`{name}` is null", fix, lambda t: t[name].is_null(), effect)

"""pandera schemas made of columns and rules, and exactly which rows break them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandera.pyarrow as pandera
import pyarrow as pa
import pyarrow.compute as pc
from pandera.config import ValidationDepth, config_context
from pandera.errors import SchemaError, SchemaErrorReason, SchemaErrors

from verl_assets.records.batch import positions
from verl_assets.records.frames import SOURCE_ROW
from verl_assets.records.table import single

Schema = pandera.DataFrameSchema
_SEEN: set[tuple[object, ...]] = set()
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


def table_schema(
    name: str, description: str, columns: Mapping[str, Column], rules: Sequence[Rule] = ()
) -> Schema:
    declared = {
        key: pandera.Column(
            column.type,
            nullable=column.nullable,
            required=column.required,
            description=column.description,
        )
        for key, column in columns.items()
    }
    return Schema(declared, list(map(_check, rules)), name=name, description=description)


def _check(rule: Rule) -> pandera.Check:
    def passes(data: pandera.PyArrowData) -> Any:
        if not set(rule.needs) <= set(data.table.column_names):
            return True
        broken = single(pc.fill_null(rule.broken(data.table), False))
        # pandera spends a millisecond on each mask, so it gets one only where a row fails.
        return pc.invert(broken) if broken.true_count else True

    return pandera.Check(passes, name=rule.code, description=rule.fault, statistics={"rule": rule})


def rule_of(check: Any) -> Rule:
    rule: Rule = check.statistics["rule"]
    return rule


def _errors(schema: Schema, table: pa.Table) -> list[SchemaError]:
    # pandera's environment variables would otherwise turn every check off.
    with config_context(validation_enabled=True, validation_depth=ValidationDepth.SCHEMA_AND_DATA):
        try:
            schema.validate(table, lazy=True)
        except SchemaErrors as errors:
            return list(errors.schema_errors)
    return []


def missing_columns(schema: Schema, names: Sequence[str]) -> list[str]:
    table = pa.table({name: pa.array([], pa.int64()) for name in names})
    absent = SchemaErrorReason.COLUMN_NOT_IN_DATAFRAME
    return [str(e.failure_cases) for e in _errors(schema, table) if e.reason_code == absent]


def violations(schema: Schema, table: pa.Table) -> list[Violation]:
    """A column that is absent or of another type is our own bug, and raises."""
    flat = _flattened(table)
    found, with_nulls = [], []
    for error in _errors(_without_known_columns(schema, flat), flat):
        if error.reason_code == SchemaErrorReason.DATAFRAME_CHECK:
            passed = single(error.check_output.to_native()["check_output"])
            found.append(Violation(rule_of(error.check), positions(pc.invert(passed))))
        elif error.reason_code == SchemaErrorReason.SERIES_CONTAINS_NULLS:
            with_nulls.append(error.schema.name)
        else:
            raise error
    _SEEN.add(_shape(schema, flat))
    explained = {at for each in found for at in each.positions} if with_nulls else set()
    for name in with_nulls:  # pandera's own failure cases misplace nulls
        rule = _not_null(name)
        if rows := [at for at in positions(single(rule.broken(flat))) if at not in explained]:
            found.append(Violation(rule, rows))
    return found


def _shape(schema: Schema, table: pa.Table) -> tuple[object, ...]:
    return schema.name, *schema.columns, table.schema.remove_metadata()


def _without_known_columns(schema: Schema, table: pa.Table) -> Schema:
    """pandera spends milliseconds on a column, so types that have passed are not tried again."""
    if _shape(schema, table) not in _SEEN:
        return schema
    has_nulls = [name for name in table.column_names if table[name].null_count]
    columns = {name: column for name, column in schema.columns.items() if name in has_nulls}
    return Schema(columns, schema.checks, name=schema.name)


def _flattened(table: pa.Table) -> pa.Table:
    for name in set(_STRUCTS) & set(table.column_names):
        fields = table.select([name]).flatten()
        table = table.drop_columns(name)
        for field, column in zip(fields.schema, fields.columns, strict=True):
            table = table.append_column(field, column)
    return table


def _not_null(name: str) -> Rule:
    fix, effect = "Fill it in, or remove the row.", "verl raises when it reads the row."
    return Rule("null_value", f"`{name}` is null", fix, lambda t: t[name].is_null(), effect)

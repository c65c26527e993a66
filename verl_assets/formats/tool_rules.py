"""What is likely wrong with the tools and calls of a supervised file."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from verl_assets.errors import RowError
from verl_assets.formats.dialogue import DIALOGUE, read_dialogue, restored, without_padding
from verl_assets.formats.tool_calls import read_tools, results_without_call, undeclared_calls
from verl_assets.records.lists import items, total
from verl_assets.schema.schemas import Rule

Row = dict[str, Any]
_READ = ("messages", "tools", DIALOGUE)


def tool_rules() -> list[Rule]:
    return [
        _rule(
            "null_padded_tool",
            "a tool's schema or a call has nulls that stand for other tools' parameters",
            "Build it with a recipe, which stores them as JSON and ships a class to read them.",
            "verl shows the model those nulls, and trains on them.",
            _is_padded,
        ),
        _rule(
            "undeclared_tool",
            "the dialogue calls a tool that neither its tools nor its prompt names",
            "Give the row its tools; a recipe names their field in `sft.tools`.",
            "The model learns to call tools that it was not offered.",
            lambda row: any(undeclared_calls(_messages(row), _tools(row))),
        ),
        _rule(
            "result_without_call",
            "a tool's result follows no call",
            "Add the call, or remove the result.",
            "The model sees a result that it did not ask for.",
            lambda row: bool(list(results_without_call(_messages(row)))),
        ),
    ]


def _rule(code: str, fault: str, fix: str, effect: str, test: Callable[[Row], bool]) -> Rule:
    def broken(table: pa.Table) -> pa.Array:
        flags = [False] * len(table)
        if _uses_tools(table):
            rows = table.select([name for name in _READ if name in table.column_names])
            for at, row in enumerate(rows.to_pylist()):
                with suppress(RowError, ValueError):  # other rules name what cannot be read
                    flags[at] = test(row)
        return pa.array(flags, pa.bool_())

    return Rule(code, fault, fix, broken, effect, fatal=False, rejects=False, needs=("messages",))


def _uses_tools(table: pa.Table) -> bool:
    messages = table["messages"]
    return (
        not {"tools", DIALOGUE}.isdisjoint(table.column_names)
        or "tool_calls" in messages.type.value_type.names
        or bool(total(messages, pc.equal(items(messages, "role"), "tool")).any())
    )


def _messages(row: Row) -> list[dict[str, Any]]:
    return read_dialogue(restored(row, "messages"))


def _tools(row: Row) -> list[dict[str, Any]]:
    return read_tools(without_padding(row.get("tools")))


def _is_padded(row: Row) -> bool:
    calls = [message.get("tool_calls") or [] for message in row["messages"] or ()]
    return any(value != without_padding(value) for value in (row.get("tools"), calls))

"""`diff`: what differs between two versions, or a version and a parquet file."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from verl_assets.cli.terminal import say
from verl_assets.engine.local import open_engine
from verl_assets.export.changes import differences
from verl_assets.export.comparison import (
    ColumnDifferences,
    column_differences,
    compared_pair,
    is_parquet_file,
)
from verl_assets.records.values import shorten, to_json
from verl_assets.settings import Settings

_SECTIONS = ("recipe", "source", "inputs", "labels")


def show_diff(old: str, new: str, settings: Settings, as_json: bool) -> None:
    before, after = compared_pair(old, new, settings)
    has_file = is_parquet_file(old) or is_parquet_file(new)
    columns = {s: column_differences(before, after, s) for s in after.splits if has_file}
    with open_engine("local") as engine:
        splits = differences(before, after, engine)
    sections = {
        name: list(_changed(before.manifest[name], after.manifest[name], ""))
        for name in _SECTIONS
        if not has_file
    }
    if as_json:
        counts = {
            split: {kind: found.count for kind, found in kinds.items()}
            | {"rows": {kind: found.indexes for kind, found in kinds.items()}}
            | ({"columns": asdict(columns[split])} if has_file else {})
            for split, kinds in splits.items()
        }
        say(json.dumps({"from": before.version, "to": after.version, "splits": counts, **sections}))
        return
    say(f"From {before.version} to {after.version}", bold=True)
    for split, kinds in splits.items():
        say(f"{split}: " + ", ".join(f"{found.count:,} {kind}" for kind, found in kinds.items()))
        for kind, found in kinds.items():
            if found.count:
                more = ", ..." if found.count > len(found.indexes[:10]) else ""
                say(f"  {kind}: rows {', '.join(map(str, found.indexes[:10]))}{more}")
        for line in _column_lines(columns[split], old, new) if has_file else ():
            say(f"  {line}")
    for name, changes in sections.items():
        say(f"{name.capitalize()}: {'changed' if changes else 'the same'}")
        for change in changes:
            was, now = (to_json(shorten(change[side], 200)) for side in ("from", "to"))
            say(f"  {change['key']}: {was} -> {now}")


def _column_lines(found: ColumnDifferences, old: str, new: str) -> list[str]:
    lines = [f"`{name}` differs in {count:,} rows." for name, count in found.values.items()]
    lines += [f"Only {old} has `{name}`." for name in found.only_old]
    lines += [f"Only {new} has `{name}`." for name in found.only_new]
    lines += [] if found.same_order else ["The rows differ in their order or their repeats."]
    return lines or ["The rows that both have are equal in every column, and in the same order."]


def _changed(old: Any, new: Any, key: str) -> Iterator[dict[str, Any]]:
    if isinstance(old, dict | None) and isinstance(new, dict | None):
        for name in {**(old or {}), **(new or {})}:
            inner = f"{key}.{name}" if key else name
            yield from _changed((old or {}).get(name), (new or {}).get(name), inner)
    elif old != new:
        yield {"key": key, "from": old, "to": new}

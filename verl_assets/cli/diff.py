"""`diff`: what differs between two versions."""

import json
from collections.abc import Iterator
from typing import Any

from verl_assets.cli.terminal import say
from verl_assets.engine.local import open_engine
from verl_assets.export.changes import differences
from verl_assets.manifest.published import Export
from verl_assets.records.values import shorten, to_json
from verl_assets.settings import Settings

_SECTIONS = ("recipe", "source", "inputs")


def show_diff(old: str, new: str, settings: Settings, as_json: bool) -> None:
    before, after = (Export.named(reference, settings) for reference in (old, new))
    with open_engine("local") as engine:
        splits = differences(before, after, engine)
    sections = {
        name: list(_changed(before.manifest[name], after.manifest[name], "")) for name in _SECTIONS
    }
    if as_json:
        counts = {
            split: {kind: found.count for kind, found in kinds.items()}
            | {"rows": {kind: found.indexes for kind, found in kinds.items()}}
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
    for name, changes in sections.items():
        say(f"{name.capitalize()}: {'changed' if changes else 'the same'}")
        for change in changes:
            was, now = (to_json(shorten(change[side], 200)) for side in ("from", "to"))
            say(f"  {change['key']}: {was} -> {now}")


def _changed(old: Any, new: Any, key: str) -> Iterator[dict[str, Any]]:
    if isinstance(old, dict | None) and isinstance(new, dict | None):
        for name in {**(old or {}), **(new or {})}:
            inner = f"{key}.{name}" if key else name
            yield from _changed((old or {}).get(name), (new or {}).get(name), inner)
    elif old != new:
        yield {"key": key, "from": old, "to": new}

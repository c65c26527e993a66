"""One job over several exports: their joint settings, or the reasons why they need a mix."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from verl_assets.manifest import keys
from verl_assets.manifest.model import REWARD, TOOLS
from verl_assets.rehearsal.subject import Subject
from verl_assets.schema.columns import conflicts
from verl_assets.trainer.settings import batch_sizes

_BY_SPLITS = (keys.VAL_ROWS, keys.VAL_FIRST, keys.VAL_ONLY)


def obstacles(exports: Sequence[Subject]) -> Iterator[tuple[str, str]]:
    """A code and a reason for each thing that keeps the exports out of one job."""
    for one, other in itertools.combinations(exports, 2):
        first, second = one.manifest, other.manifest
        both = f"{first.name} and {second.name}"
        if first.kind != second.kind:
            yield "incompatible_files", f"{both} are of two kinds, {first.kind} and {second.kind}"
        elif first.kind == "rl":
            for conflict in conflicts(one.schema, other.schema):
                yield "incompatible_files", f"in {first.name}, {conflict} in {second.name}"
            if _loop(one) != _loop(other):
                yield "agent_mismatch", f"{both} choose their agent loops in different ways"
            elif one.sha256(TOOLS) != other.sha256(TOOLS):
                yield "incompatible_files", f"{both} have different tools, and a job has one set"
            if _reward(one) != _reward(other):
                yield "mixed_rewards", f"{both} are scored differently, and a job has one reward"


def _loop(export: Subject) -> object:
    """A file without `agent_name` beside one with it gets the loop None."""
    return "agent_name" in export.schema.names or export.settings.get(keys.AGENT_LOOP, "")


def _reward(export: Subject) -> object:
    if (shipped := export.sha256(REWARD)) or not (reward := export.manifest.reward):
        return shipped
    # verl routes among its own scorers, but does not bring their ranges together.
    return reward.lowest if reward.verl_scorer else reward.scorer


def sources_of(key: str, exports: Sequence[Subject]) -> Sequence[Subject]:
    """The exports whose files go into one of the two file settings."""
    return [export for export in exports if export.has_split_for(key)] or exports


def joint_settings(exports: Sequence[Subject]) -> dict[str, Any]:
    if len(exports) == 1:
        return dict(exports[0].settings)
    settings: dict[str, Any] = {}
    for key, value in (item for export in exports for item in export.settings.items()):
        is_limit = isinstance(value, int) and key in settings
        settings[key] = max(value, settings[key]) if is_limit else settings.get(key, value)
    sides = keys.TRAIN_FILES, keys.VAL_FILES
    if all(any(export.has_split_for(key) for export in exports) for key in sides):
        settings = {key: value for key, value in settings.items() if key not in _BY_SPLITS}
    for key in sides:
        if paths := [path for export in sources_of(key, exports) for path in export.paths(key)]:
            settings[key] = paths
    if keys.BATCH in settings:
        rows = sum(export.rows(sides[0]) for export in sources_of(sides[0], exports))
        settings |= batch_sizes(exports[0].manifest.kind, rows)
    return settings

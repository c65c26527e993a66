"""One job over several exports: their joint settings, or the reasons why they need a mix."""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from verl_assets.digests import digest
from verl_assets.manifest import keys
from verl_assets.manifest.model import REWARD, TOOLS
from verl_assets.schema.columns import conflicts
from verl_assets.settings import Settings
from verl_assets.trainer.local_export import LAUNCH_FOLDER, LocalExport
from verl_assets.trainer.plan import LaunchPlan

_BY_SPLITS = (keys.VAL_ROWS, keys.VAL_FIRST, keys.VAL_ONLY)


def reasons_for_mix(exports: Sequence[LocalExport]) -> Iterator[tuple[str, str]]:
    """Yield a code and a reason for each thing that keeps the exports out of one job."""
    for one, other in itertools.combinations(exports, 2):
        first, second = one.manifest, other.manifest
        both = f"{first.name} and {second.name}"
        if first.kind != second.kind:
            yield "incompatible_files", f"{both} are of two kinds, {first.kind} and {second.kind}"
        elif first.kind == "rl":
            for conflict in conflicts(one.schema, other.schema):
                yield "incompatible_files", f"In {first.name}, {conflict} in {second.name}"
            if _loop(one) != _loop(other):
                yield "agent_mismatch", f"{both} choose their agent loops in different ways"
            elif one.sha256(TOOLS) != other.sha256(TOOLS):
                yield "incompatible_files", f"{both} have different tools, and a job has one set"
            if _reward(one) != _reward(other) and (why := _why_not_routed(one, other)):
                yield "mixed_rewards", f"{both} are scored differently, and {why}"


def _loop(export: LocalExport) -> object:
    """Return what is equal for exports whose rows choose their agent loop in the same way.

    In verl, a file without `agent_name` beside one with it gets the loop None.
    """
    return "agent_name" in export.schema.names or export.settings.get(keys.AGENT_LOOP, "")


def _reward(export: LocalExport) -> object:
    """Return what is equal for exports that one function can score."""
    if (shipped := export.sha256(REWARD)) or not (reward := export.manifest.reward):
        return shipped, *map(export.sha256, export.manifest.side_files)
    # verl routes among its own scorers, but does not bring their results into one form.
    return reward.lowest if reward.verl_scorer else reward.scorer


def _why_not_routed(*pair: LocalExport) -> str | None:
    first, second = (export.manifest for export in pair)
    if any(e.settings.get(keys.REWARD_MODEL) or keys.REWARD_PATH in e.needs for e in pair):
        return "one of them by a model or a function of yours"
    if shared := first.data_sources.keys() & second.data_sources.keys():
        return f"both have the data_source {min(shared)}"
    ranges = {(m.reward.lowest, m.reward.full) if m.reward else (0, 1) for m in (first, second)}
    if len(ranges) > 1 and all(export.has_split_for(keys.TRAIN_FILES) for export in pair):
        return "their scores have different ranges"
    return None


def sources_of(key: str, exports: Sequence[LocalExport]) -> Sequence[LocalExport]:
    """Return the exports whose files go into one of the two file settings."""
    return [export for export in exports if export.has_split_for(key)] or exports


def loaded_rows(plan: LaunchPlan, exports: Sequence[LocalExport], key: str, limit_key: str) -> int:
    """Count the rows that verl loads for one of its two file settings."""
    rows = sum(export.rows(key) for export in sources_of(key, exports))
    if key in plan.given:  # files of the user's own, which we trust to fill their batch
        rows = max(rows, plan.given_count(keys.BATCH))
    limit = plan.value(limit_key)
    return min(rows, limit) if isinstance(limit, int) and limit > 0 else rows


def joint_settings(exports: Sequence[LocalExport], folders: Settings) -> dict[str, Any]:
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
    if exports[0].manifest.kind == "rl" and len(set(map(_reward, exports))) > 1:
        settings[keys.REWARD_PATH] = str(_routing_reward(exports, folders.work / LAUNCH_FOLDER))
        settings[keys.REWARD_NAME] = "compute_score"
    return settings


def _routing_reward(exports: Sequence[LocalExport], folder: Path) -> Path:
    files = {
        data_source: export.settings.get(keys.REWARD_PATH)
        for export in exports
        for data_source in export.manifest.data_sources
    }
    code = Path(__file__).with_name("joint_reward.py").read_text(encoding="utf-8")
    code += f"\n\ncompute_score = compute_score_blocking = routed({files!a})\n"
    folder.mkdir(parents=True, exist_ok=True)
    if not (file := folder / f"reward_{digest(code)}.py").exists():  # a job may be reading it
        file.write_text(code, encoding="utf-8")
    return file

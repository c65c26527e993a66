"""Removing the intermediate stages that no asset stands for any more."""

import re
import shutil
from pathlib import Path

from verl_assets.pipeline.export import clear_scratch
from verl_assets.pipeline.plan import STAGES
from verl_assets.pipeline.steps import read_head, work_lock
from verl_assets.storage.stages import stage_folders

_DOWNLOAD = re.compile(r"[0-9a-f]{64}|partial-\w+")


def prune_work(work: Path, *, dry_run: bool = False) -> list[Path]:
    if not work.is_dir():
        return []
    if not dry_run:
        clear_scratch(work)
    with work_lock(work):
        heads = [head for stage in STAGES if (head := read_head(work, stage))]
        keys = {key for head in heads for key in head.keys}
        pinned = {f.path for head in heads for fs in head.snapshot.splits.values() for f in fs}
        stale = [f for stage in STAGES for f in stage_folders(work / stage) if f.name not in keys]
        downloads = [f for f in work.glob("downloads/*") if _DOWNLOAD.fullmatch(f.name)]
        stale += [file for file in downloads if str(file) not in pinned]
        for path in [] if dry_run else stale:
            (path / "summary.json").unlink(missing_ok=True) if path.is_dir() else path.unlink()
            shutil.rmtree(path, ignore_errors=True)
    return stale

"""Removing the intermediate stages that no asset stands for any more."""

import re
import shutil
from pathlib import Path

from verl_assets.recipe.slices import STAGES
from verl_assets.stages import stage_pointers
from verl_assets.stages.parts import INDEX, stage_folders
from verl_assets.storage.work import clear_scratch, work_lock

_DOWNLOAD = re.compile(r"[0-9a-f]{64}|partial-\w+")


def prune_work(work: Path, *, dry_run: bool = False) -> list[Path]:
    if not work.is_dir():
        return []
    if not dry_run:
        clear_scratch(work)
        stage_pointers.forget_old_runs(work)
    with work_lock(work):
        latest = [rows for stage in STAGES if (rows := stage_pointers.load(work, stage))]
        keys = {dataset.key for rows in latest for dataset in rows.chain}
        splits = [files for rows in latest for files in rows.pin.snapshot.splits.values()]
        pinned = {file.path for files in splits for file in files}
        stale = [f for stage in STAGES for f in stage_folders(work / stage) if f.name not in keys]
        downloads = [f for f in work.glob("downloads/*") if _DOWNLOAD.fullmatch(f.name)]
        stale += [file for file in downloads if str(file) not in pinned]
        for path in [] if dry_run else stale:
            (path / INDEX).unlink(missing_ok=True) if path.is_dir() else path.unlink()
            shutil.rmtree(path, ignore_errors=True)
    return stale

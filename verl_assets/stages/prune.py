"""Removing what a recipe's work folder holds that its latest builds did not use."""

import re
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from verl_assets.recipe.slices import STAGES
from verl_assets.stages import stage_pointers
from verl_assets.stages.cache import READ_LOGS
from verl_assets.stages.records import CHUNK_SIZES
from verl_assets.stages.screening import AUDITS
from verl_assets.stages.selection import KEYS
from verl_assets.storage.local import write_atomically
from verl_assets.storage.work import clear_scratch, work_lock, working

CURATED, ENCODED = "curated", "encoded"
_CACHED = (*STAGES[:-1], CHUNK_SIZES, READ_LOGS, KEYS, AUDITS, CURATED, ENCODED)
_FULL_BUILD = "last_full_build"
"""An empty file, whose time is when that build began."""
_KEY = re.compile(r"[0-9a-f]{16}(?:\.sqlite)?|\.?[0-9a-f]{32}")
_DOWNLOAD = re.compile(r"[0-9a-f]{64}|partial-\w+")


def note_full_build(work: Path) -> None:
    with working(work):
        write_atomically(work / _FULL_BUILD, b"")


def prune_work(work: Path, *, dry_run: bool = False) -> list[Path]:
    if not work.is_dir():
        return []
    if not dry_run:
        clear_scratch(work)
        stage_pointers.forget_old_runs(work)
    with work_lock(work):
        latest = [rows for stage in STAGES if (rows := stage_pointers.load(work, stage))]
        parts = [each for rows in latest for part in rows.parts() for each in part.chain]
        splits = [files for rows in latest for files in rows.pin.snapshot.splits.values()]
        needed = {Path(file.path) for files in splits for file in files}
        needed |= {file for part in parts for file in (part.file, part.read_log) if file}
        stale = _unused(work, _CACHED)
        stale += [file for file in work.glob("downloads/*") if _DOWNLOAD.fullmatch(file.name)]
        stale = [path for path in stale if path not in needed]
        for path in [] if dry_run else stale:
            shutil.rmtree(path, ignore_errors=True) if path.is_dir() else path.unlink(True)
    return stale


def drop_unused_columns(work: Path) -> None:
    """They are as large as an export, so only those of the last full build are kept."""
    for file in _unused(work, [CURATED, ENCODED]):
        if not file.name.startswith("."):  # which another build may be writing
            with suppress(OSError):
                file.unlink()


def _unused(work: Path, folders: Iterable[str]) -> list[Path]:
    """By the last full build, and by any since. Reading a cached file renews its time."""
    since = _time(work / _FULL_BUILD)
    found = [path for name in folders for path in work.glob(f"{name}/*")]
    return [path for path in found if _KEY.fullmatch(path.name) and _time(path) < since]


def _time(path: Path) -> float:
    try:
        return path.stat().st_mtime
    except FileNotFoundError:
        return float("inf")

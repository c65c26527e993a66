"""Which stored stage an asset stands for, so that another process can load it."""

import shutil
from pathlib import Path
from typing import TypeVar

import msgspec

from verl_assets.manifest.model import Manifest
from verl_assets.stages.build import Pin
from verl_assets.stages.dataset import Dataset
from verl_assets.storage.local import write_atomically
from verl_assets.storage.work import working

T = TypeVar("T")
RUNS = "runs"
_RUNS_KEPT = 20


class _Head(msgspec.Struct):
    keys: dict[str, str]
    """Of each stage up to its own."""
    pin: Pin


class Published(msgspec.Struct):
    manifests: list[Manifest]
    """One for each destination."""
    is_unchanged: bool


def save(rows: Dataset, run_id: str = "") -> None:
    """As the latest, and as its run's own, since two runs of a recipe may differ in options."""
    head = _Head({dataset.stage: dataset.key for dataset in rows.chain}, rows.pin)
    for owner in {"", run_id}:
        _write(rows.folder.parents[1], rows.stage, owner, head)


def load(work: Path, stage: str, run_id: str = "") -> Dataset | None:
    """That run's, or with no run the latest."""
    rows = None
    if head := _read(work, stage, run_id, _Head):
        for name, key in head.keys.items():
            rows = Dataset(work / name / key, rows, head.pin)
    return rows


def save_published(work: Path, run_id: str, published: Published) -> None:
    _write(work, "exported", run_id, published)


def load_published(work: Path, run_id: str) -> Published | None:
    return _read(work, "exported", run_id, Published)


def _file(work: Path, stage: str, run_id: str) -> Path:
    return work / RUNS / run_id / f"{stage}.json" if run_id else work / stage / "head.json"


def _write(work: Path, stage: str, run_id: str, value: msgspec.Struct) -> None:
    with working(work):
        write_atomically(_file(work, stage, run_id), msgspec.json.encode(value))


def _read(work: Path, stage: str, run_id: str, kind: type[T]) -> T | None:
    try:
        return msgspec.json.decode(_file(work, stage, run_id).read_bytes(), type=kind)
    except (OSError, msgspec.DecodeError, UnicodeDecodeError):
        return None


def forget_old_runs(work: Path) -> None:
    runs = sorted((work / RUNS).glob("*"), key=lambda folder: folder.stat().st_mtime)
    for folder in runs[:-_RUNS_KEPT]:
        shutil.rmtree(folder, ignore_errors=True)

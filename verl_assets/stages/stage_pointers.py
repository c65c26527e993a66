"""Which stored stage an asset stands for, so that another process can load it."""

import shutil
from pathlib import Path

import msgspec

from verl_assets.manifest.model import Manifest
from verl_assets.stages.cache import read_sealed, write_sealed
from verl_assets.stages.dataset import Dataset
from verl_assets.storage.work import working

RUNS = "runs"
_RUNS_KEPT = 20


class Published(msgspec.Struct):
    manifests: list[Manifest]
    """One for each destination."""
    is_unchanged: bool


def save(rows: Dataset, run_id: str = "") -> None:
    """As the latest, or as a run's own, since two runs of a recipe may differ in options."""
    with working(work := rows.folder.parent):
        write_sealed(_file(work, rows.stage, run_id), rows)


def load(work: Path, stage: str, run_id: str = "") -> Dataset | None:
    """That run's, or with no run the latest. None in a copy of the work folder."""
    with working(work):
        rows: Dataset | None = read_sealed(_file(work, stage, run_id))
    return rows if rows and rows.folder.parent == work else None


def save_published(work: Path, run_id: str, published: Published) -> None:
    with working(work):
        write_sealed(_file(work, "exported", run_id), published)


def load_published(work: Path, run_id: str) -> Published | None:
    with working(work):
        published: Published | None = read_sealed(_file(work, "exported", run_id))
    return published


def _file(work: Path, stage: str, run_id: str) -> Path:
    return work / RUNS / run_id / stage if run_id else work / stage / "latest"


def forget_old_runs(work: Path) -> None:
    runs = sorted((work / RUNS).glob("*"), key=lambda folder: folder.stat().st_mtime)
    for folder in runs[:-_RUNS_KEPT]:
        shutil.rmtree(folder, ignore_errors=True)

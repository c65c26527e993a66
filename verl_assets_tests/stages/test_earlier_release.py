"""The output and work folders that release 2ea5fac wrote. Never regenerate `fixtures/release_2`."""

import shutil

import pytest

import verl_assets as va
from verl_assets.manifest.model import intact_version
from verl_assets.storage.store import open_store
from verl_assets_tests.places import FIXTURES


@pytest.fixture
def stored(project, monkeypatch):
    shutil.copytree(FIXTURES / "release_2", project.root, dirs_exist_ok=True)
    monkeypatch.setenv("VERL_ASSETS_WORK", "work")
    return project


def tables(export):
    return {split: export.to_arrow(split).to_pylist() for split in export.splits}


@pytest.mark.parametrize(("name", "rejected"), [("sums", 1), ("taught", 1), ("blend", 0)])
def test_its_exports_open_whole(stored, name, rejected):
    export, written = va.read(stored.export(name)), stored.manifest(name)
    assert intact_version(open_store(str(stored.export(name))), written["version"])
    sizes = {split: len(rows) for split, rows in tables(export).items()}
    assert sizes == {split: counts["rows_out"] for split, counts in written["splits"].items()}
    assert len(export.rejected()) == rejected
    assert all(export.manifest[key] == written[key] for key in ("files", "splits", "flagged"))


def test_its_cache_is_ignored_and_then_pruned_and_the_rows_stay(stored):
    names = ("sums", "taught")
    before = [tables(va.read(stored.export(name))) for name in names]
    old_stages = list(stored.root.glob("work/sums/*/*/summary.json"))
    output = stored.run("build", *names, "blend")
    assert [tables(va.read(stored.export(name))) for name in names] == before
    assert "0 added, 0 removed, 0 with another answer" in output
    stored.run("prune", "--yes")
    assert [file.exists() for file in old_stages] == [False] * 3
    assert "(unchanged)" in stored.run("build", "sums")

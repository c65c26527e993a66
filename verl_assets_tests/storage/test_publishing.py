import json
import os
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from verl_assets.engine.local import InOrder
from verl_assets.export.parquet import JoinedFile, encode
from verl_assets.storage import delegated
from verl_assets.storage.local import LocalStore
from verl_assets.storage.store import open_store
from verl_assets_tests.places import FIXTURES
from verl_assets_tests.project import sha256, sums
from verl_assets_tests.storage import faults


def test_a_fault_at_each_step_tears_nothing(tmp_path):
    faults.fault_at_every_step(tmp_path / "out", tmp_path)


def test_damage_is_caught_before_it_is_current(tmp_path):
    faults.damage_is_caught_before_it_is_current(str(tmp_path / "out"), tmp_path)


def test_equal_inputs_give_the_same_bytes_and_version_anywhere(project, monkeypatch):
    project.build(sums(5))
    before = project.published()
    assert "(unchanged)" in project.build(sums(5))
    assert project.published() == before
    monkeypatch.setenv("VERL_ASSETS_WORK", "other")
    project.run("build", "mine", "--source", project.write("far/copy.jsonl", sums(5)), "--out", "b")
    version = project.manifest()["version"]
    assert sha256(f"b/mine/versions/{version}/train.parquet") == before["train.parquet"]


def test_the_manifest_describes_the_files_and_what_changed(project):
    project.build(sums(10))
    old = project.manifest()["version"]
    rows = sums(10, 2)[::-1]
    rows[5]["answer"] = "1"
    project.build(rows)
    manifest = project.manifest()
    assert {name: file["sha256"] for name, file in manifest["files"].items()} == {
        name: sha256(project.export() / name)
        for name in ("train.parquet", "reward.py", "rejected.jsonl", "report.html")
    }
    counts = {"before": 10, "added": 2, "removed": 2, "changed": 1}
    assert manifest["changes"] == {"since": old, "splits": {"train": counts}}
    assert manifest["verl"]["data.train_files"].endswith(f"{manifest['version']}/train.parquet")
    project.build(sums(10))
    assert project.manifest()["version"] == old
    assert project.run("versions", "mine").count("/versions/") == 2


def test_a_failed_build_changes_nothing_and_says_where_its_rows_are(project):
    project.build(sums(5))
    before = project.published()
    output = project.build([*sums(5), {"question": "Half?", "answer": "1/2"}], status=1)
    assert "train row 5: unmatchable_answer" in output
    listed = project.root / ".verl-assets/mine/rejected.jsonl"
    assert str(listed) in output
    assert json.loads(listed.read_text())["record"] == {"question": "Half?", "answer": "1/2"}
    assert project.published() == before


@pytest.mark.parametrize("name", ["train.parquet", "manifest.json"])
@pytest.mark.parametrize("built_before", [False, True])
def test_somebody_elses_file_is_replaced_only_with_force(project, name, built_before):
    project.build(sums(2)) if built_before else project.recipe(sums(2))
    theirs = project.write(f"data/mine/{name}", "{}")
    assert "--force" in project.run("build", "mine", status=1)
    assert theirs.read_text() == "{}"
    project.run("build", "mine", "--force")
    assert project.truths() == ["0", "2"]


def test_a_damaged_version_is_mended(project):
    project.build(sums(2))
    stored = next(project.export().glob("versions/*/train.parquet"))
    stored.write_bytes(b"oops")
    (project.export() / "report.html").unlink()
    project.run("build", "mine")
    faults.assert_finished(faults.open_store(str(project.export())))
    assert sha256(stored) == sha256(project.export() / "train.parquet")


def test_a_second_destination_that_refuses_leaves_the_first_alone(project):
    project.build(sums(2))
    before = project.published()
    project.recipe(sums(3))
    project.write("second/train.parquet", "theirs")
    project.run("build", "mine", "--hdfs_dir", "second", status=1)
    assert project.published() == before


def test_prune_keeps_the_current_version_and_other_peoples_files(project):
    versions = []
    for count in (1, 2, 3, 4, 1):
        project.build(sums(count))
        versions.append(project.manifest()["version"])
    note = project.write(f"data/mine/versions/{versions[1]}/notes.txt", "mine")
    other = project.write("data/unrelated/versions/1/file", "mine")
    before = project.published()
    assert "would remove 2 old versions" in project.run("prune", "--keep", 2, "--dry-run")
    assert project.published() == before
    project.run("prune", "--keep", 2, "--yes")
    left = {path.parent.name for path in project.export().glob("versions/*/train.parquet")}
    assert left == {versions[0], versions[3]}
    assert (note.read_text(), other.read_text()) == ("mine", "mine")
    assert len([*project.root.glob(".verl-assets/mine/rewarded/" + "?" * 16)]) == 1
    assert "(unchanged)" in project.run("build", "mine")


def test_prune_keeps_the_scores_of_the_present_reward_only(project):
    def scores():
        return set(project.root.glob(".verl-assets/mine/audit/*"))

    project.build(sums(3), reward={"scorer": "exact"})
    former = scores()
    project.build(sums(3))
    present = scores() - former
    project.build(sums(3), description="The audit has nothing new to try.")
    project.run("prune", "--yes")
    assert former
    assert scores() == present != set()


def test_a_refresh_reads_the_old_files_only_if_they_were_touched(project, monkeypatch):
    hashed, original = [], LocalStore.sha256
    monkeypatch.setattr(LocalStore, "sha256", lambda s, p: hashed.append(p) or original(s, p))
    project.build(sums(2))
    project.build(sums(3))
    assert "report.html" in hashed
    assert "train.parquet" not in hashed
    theirs = project.export() / "train.parquet"
    before = theirs.stat()
    theirs.write_bytes(bytes(before.st_size))
    os.utime(theirs, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert "did not write" in project.build(sums(4), status=1)
    assert not any(theirs.read_bytes())


def test_shards_are_listed_for_verl(project):
    project.build(sums(5), shard_rows=2)
    paths = project.manifest()["verl"]["data.train_files"]
    assert [pq.read_metadata(path).num_rows for path in paths] == [2, 2, 1]
    assert f"'data.train_files=[{','.join(paths)}]'" in project.run("build", "mine")
    project.build(sums(5))
    assert [path.name for path in project.export().glob("*.parquet")] == ["train.parquet"]


rows = st.fixed_dictionaries(
    {"ability": st.sampled_from("ab"), "texts": st.lists(st.text(), max_size=3)}
)


@given(st.lists(st.lists(rows, min_size=1, max_size=4), min_size=1, max_size=20))
def test_joined_parts_read_back_as_one_table(tmp_path_factory, parts):
    folder = tmp_path_factory.getbasetemp()
    schema = pa.schema({"ability": pa.string(), "texts": pa.list_(pa.string())}, {"k": "v"})
    file = JoinedFile(folder / "joined.parquet", schema)
    for part in parts:
        table = pa.Table.from_pylist(part, schema)
        file.append(len(part), [encode(table.select([name])) for name in schema.names])
    described = file.close("train")
    table = pq.read_table(folder / "joined.parquet")
    assert table.to_pylist() == [row for part in parts for row in part]
    assert table.schema.metadata == {b"k": b"v"}
    assert described.sha256 == sha256(folder / "joined.parquet")


def test_an_export_of_format_1_can_be_listed_checked_and_built_upon(project):
    shutil.copytree(FIXTURES / "format_1", project.export())
    assert "current" in project.run("versions", "mine")
    project.run("check", project.export() / "train.parquet")
    project.recipe(sums(4), reward={"scorer": "exact"})
    project.write("recipes/blend.yaml", "mix: {parts: [mine]}")
    assert "Build mine by name first" in project.run("build", "blend", status=2)
    project.run("build", "mine")
    assert project.manifest()["changes"]["splits"]["train"]["added"] == 1
    project.run("build", "blend")
    assert project.truths("blend") == ["0", "2", "4", "6"]


@pytest.mark.parametrize("is_shared", [True, False])
def test_workers_copy_only_into_a_folder_that_they_share(tmp_path, monkeypatch, is_shared):
    store, elsewhere = open_store(str(tmp_path / "out")), open_store(str(tmp_path / "other"))
    store.write("a", [b"rows"])
    monkeypatch.setattr(
        delegated, "open_store", lambda url: open_store(url) if is_shared else elsewhere
    )
    if is_shared:
        monkeypatch.setattr(store, "copy", None)
    delegated.each(store, "copy", [("a", "b")], InOrder(), "scratch")
    assert (b"".join(store.read("b")), elsewhere.items("")) == (b"rows", [])

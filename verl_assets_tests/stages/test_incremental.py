"""A change costs only its own share, and gives the bytes that a build from nothing gives."""

import os
import shutil

import pytest

import verl_assets as va
from verl_assets.export import parquet
from verl_assets.stages import stage_pointers
from verl_assets.stages.templated import Templated
from verl_assets_tests.project import sums
from verl_assets_tests.stages.edits import EditedProject, contents

ROUNDS = int(os.environ.get("VERL_ASSETS_TEST_EDITS", 2))
"""A larger number runs the long form."""


@pytest.fixture
def small_parts(monkeypatch):
    monkeypatch.setattr("verl_assets.sources.spans.MIN_FILE_BYTES", 1)
    monkeypatch.setattr("verl_assets.sources.spans.BATCH_BYTES", 1)
    monkeypatch.setattr("verl_assets.records.arrow_files.BATCH_ROWS", 8)
    monkeypatch.setattr("verl_assets.sources.reading._SHARED_ROWS", 1)


@pytest.mark.parametrize("suffix", ["jsonl", "parquet"])
def test_after_any_edits_a_build_is_the_build_from_nothing(project, small_parts, suffix):
    edited, done = EditedProject(project, suffix), []
    va.build(edited.save())
    for step in range(ROUNDS):
        done += [edited.edit() for _ in range(2)]
        recipe = edited.save()
        fresh = va.build(recipe, work=f"work-{step}", out=f"out-{step}")
        assert contents(va.build(recipe)) == contents(fresh), done


@pytest.fixture
def work_done(monkeypatch):
    """The rows that are templated, and the columns that are encoded."""
    rows, columns = [], []
    apply, encode = Templated.apply, parquet.encode

    def templated(self, batch):
        rows.extend(batch.rows.to_pylist())
        return apply(self, batch)

    def encoded(table):
        columns.append(table.flatten().column_names[0])
        return encode(table)

    def taken():
        found = sorted(rows), sorted(set(columns))
        rows.clear(), columns.clear()
        return found

    monkeypatch.setattr(Templated, "apply", templated)
    monkeypatch.setattr(parquet, "encode", encoded)
    return taken


def test_only_what_changed_is_computed(project, work_done):
    def build(**keys):
        project.build(project.root / "rows", reward={"audit": "skip", **keys})
        return work_done()

    for shard in range(2):
        project.write(f"rows/train-{shard}.jsonl", sums(3, 3 * shard))
    assert build()[0] == [*range(6)]
    project.write("rows/train-2.jsonl", sums(3, 6))
    rows, columns = build()
    assert (rows, "prompt" in columns, "data_source" in columns) == ([6, 7, 8], True, False)
    assert build(style="strict") == ([], ["reward_model.style"])

    rows = project.rows()
    stage_pointers.load(project.root / ".verl-assets/mine", "templated").parts()[1].file.unlink()
    shutil.rmtree(project.export())
    assert (build(style="strict"), project.rows()) == (([3, 4, 5], []), rows)


def test_a_transform_runs_only_on_new_rows_whatever_is_drawn(project):
    code = "def same(record):\n    open('calls', 'a').write('.')\n    return record"
    project.write("recipes/t.py", code)
    for shard, source in enumerate([{}, {"sample": 3}]):
        project.write(f"rows/train-{shard}.jsonl", sums(2, 2 * shard))
        keys = {"source": source} if source else {}
        project.build(project.root / "rows", transform="t.py:same", **keys)
    assert (project.root / "calls").read_text() == "...."


def test_empty_and_many_small_shards_keep_their_rows_in_order(project, monkeypatch):
    monkeypatch.setattr("verl_assets.sources.reading._FILES_KEPT_APART", 2)
    for shard, rows in enumerate([sums(2), [], sums(1, 2), [], sums(2, 3)]):
        project.write(f"rows/train-{shard}.jsonl", rows)
    assert "train-1.jsonl has no rows" in project.build(project.root / "rows")
    assert project.truths() == ["0", "2", "4", "6", "8"]
    assert len(stage_pointers.load(project.root / ".verl-assets/mine", "raw").parts()) == 3

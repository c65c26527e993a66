"""Samples, repeats, order, and mixes of more than RL recipes."""

import random
from collections import Counter

import pyarrow.parquet as pq

import verl_assets as va
from verl_assets_tests.project import sums

PENALTY = "def score(a, b):\n    return {'score': 1 if a == b else -0.25, 'size': len(a)}"


def mix(project, keys, name="mine", status=0):
    project.write(f"recipes/{name}.yaml", f"mix: {keys}")
    return project.run("build", name, status=status)


def scores(project, row, *replies):
    truth = row["reward_model"]["ground_truth"]
    return [project.reward()(row["data_source"], r, truth, row["extra_info"]) for r in replies]


def test_a_sample_is_seeded_and_rows_are_repeated_after_curation(project):
    project.build(sums(100), source={"sample": 10}, repeat=3, curate={"duplicates": "drop"})
    drawn = Counter(project.indexes())
    assert (list(drawn.values()), max(drawn) > 20) == ([3] * 10, True)
    assert project.manifest()["splits"]["train"]["reasons"] == {"not_sampled": 90}
    project.build(sums(100), source={"sample": 10, "test_size": 2})
    assert {*project.indexes(), *project.indexes(split="test")} == set(drawn)
    project.build(sums(100), source={"sample": 10, "seed": 1})
    assert set(project.indexes()) != set(drawn)


def test_order_holds_across_parts_and_shards(project, monkeypatch):
    monkeypatch.setattr("verl_assets.sources.readers.base.BATCH_ROWS", 16)
    monkeypatch.setattr("verl_assets.sources.reading._SHARED_ROWS", 1)
    monkeypatch.setattr("verl_assets.export.order.BATCH_ROWS", 7)
    choices = [-1, 2, 10, "Level 2", "Level 10", None]
    levels = random.Random(0).choices(choices, k=60)
    rows = [{**row, "level": level} for row, level in zip(sums(60), levels, strict=True)]
    project.build(rows, curate={"order": "level"}, shard_rows=20)
    found = [
        info["index"] for info in va.read(project.export()).to_arrow()["extra_info"].to_pylist()
    ]
    assert found == sorted(range(60), key=lambda at: choices.index(levels[at]))


def test_a_mix_of_mixes_keeps_each_parts_own_score(project):
    project.write("recipes/r.py", PENALTY)
    project.recipe(sums(2), name="own", reward={"scorer": None, "function": "r.py:score"})
    project.recipe(sums(2, 5), name="plain", reward={"scorer": "exact"})
    mix(project, "{parts: [own, plain], rewards: own}", name="inner")
    mix(project, "{parts: [inner], rewards: own}")
    first, _, third, *_ = project.rows()
    assert scores(project, first, "no") == [{"acc": 0, "score": -0.25}]
    assert scores(project, third, "#### 10") == [{"acc": 1, "score": 1}]
    assert first["extra_info"]["origin"]["recipe"] == "own"
    mix(project, "{parts: [inner]}")
    assert scores(project, project.rows()[0], "no", "0") == [0, 1]
    mix(project, "{parts: [own], rewards: own}")
    assert scores(project, project.rows()[0], "no") == [{"acc": 0, "score": -0.25, "size": 2}]
    mix(project, "{parts: [inner]}")
    assert "circle" in mix(project, "{parts: [mine]}", name="inner", status=2)


def test_a_scaled_mix_keeps_an_acc_however_it_is_written(project):
    code = "def score(a, b):\n    return dict(score=0.8 * (a == b), acc=float(a == b))"
    project.write("recipes/r.py", code)
    project.recipe(sums(2), name="own", reward={"scorer": None, "function": "r.py:score"})
    mix(project, "{parts: [own]}")
    assert scores(project, project.rows()[0], "0") == [{"acc": 1, "score": 0.8}]


def test_a_mix_of_sft_recipes(project):
    project.recipe(sums(2), name="taught", reward=None, sft={"response": "answer"})
    mix(project, "{parts: [taught, multiturn]}")
    assert [r["messages"] for r in project.rows()] == [
        r["messages"] for name in ("taught", "multiturn") for r in project.rows(name)
    ]
    assert (project.manifest()["kind"], (project.export() / "reward.py").exists()) == ("sft", False)
    assert "all RL or all SFT" in mix(project, "{parts: [taught, demo]}", status=2)


def test_a_mix_holds_files_from_elsewhere(project):
    project.build(sums(3), name="made")
    table = pq.read_table(project.export("made") / "train.parquet")
    pq.write_table(table.drop_columns(["extra_info", "ability"]), "theirs.parquet")
    mix(project, "{parts: [demo, {path: ../theirs.parquet, count: 5}]}")
    assert len(project.rows()) == 12 + 5
    assert project.truths()[12:] in (
        ["0", "0", "2", "2", "4"],
        ["0", "0", "2", "4", "4"],
        ["0", "2", "2", "4", "4"],
    )
    pq.write_table(table.set_column(0, "data_source", [["odd"] * 3]), "theirs.parquet")
    assert "`function`" in mix(project, "{parts: [../theirs.parquet]}", status=2)
    project.write("recipes/r.py", PENALTY)
    mix(project, "{parts: [{path: ../theirs.parquet, function: 'r.py:score'}]}")
    assert scores(project, project.rows()[1], "2") == [1]

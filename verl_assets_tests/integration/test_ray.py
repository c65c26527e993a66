"""Builds on real Ray."""

import os
import time

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import verl_assets as va
from verl_assets_tests.cluster import two_nodes
from verl_assets_tests.places import DATA
from verl_assets_tests.project import sums
from verl_assets_tests.servers import addresses, end, eventually, family
from verl_assets_tests.stages.edits import EditedProject, contents

CODE = """import os, pathlib, time

def change(record):
    if int(record["answer"]) % 20_000 == 0:
        pathlib.Path({folder!r}, "node-" + os.environ.get("TEST_NODE", "driver")).touch()
        while os.environ.get("TEST_NODE") == "worker" and os.path.exists({folder!r} + "/hold"):
            time.sleep(0.1)
    return {{**record, "answer": int(record["answer"]) % 50}}

def score(reply, truth):
    return reply == truth != "4"
"""


@pytest.fixture
def cluster():
    with two_nodes() as started:
        yield started


def test_two_nodes_give_the_local_result_even_if_one_is_killed(project, cluster, monkeypatch):
    variables, nodes = cluster
    project.write("recipes/own.py", CODE.format(folder=str(project.root)))
    project.build(
        sums(100_000) + sums(10),
        source={"test_size": 0.02},
        transform="own.py:change",
        reward={"function": "own.py:score", "reply": "{answer}"},
        curate={"duplicates": "drop"},
        max_rejected=0.1,
    )
    assert set(project.reasons().values()) == {"cannot_be_won", "duplicate"}

    def on_ray(out):
        arguments = "build", "mine", "--engine", "ray", "--out", f"data/{out}"
        return project.start("verl-assets", *arguments, VERL_ASSETS_WORK=f"work-{out}", **variables)

    def assert_same(build, out):
        output = build.communicate(timeout=600)[0]
        assert build.returncode == 0, output
        ours, local = project.published(f"{out}/mine"), project.published()
        assert all(
            ours[name] == local[name]
            for name in ("train.parquet", "test.parquet", "rejected.jsonl")
        )
        assert project.manifest(f"{out}/mine")["splits"] == project.manifest()["splits"]

    assert_same(on_ray("whole"), "whole")
    assert {path.name for path in project.root.glob("node-*")} == {
        "node-driver",
        "node-head",
        "node-worker",
    }
    assert addresses(family(nodes["all"])) == {"127.0.0.1"}

    os.unlink("node-worker")
    project.write("hold", "")
    build = on_ray("killed")
    eventually((project.root / "node-worker").exists)
    end(family(nodes["worker"]))
    assert_same(build, "killed")


def test_workers_read_a_large_source_and_write_its_shards(project, cluster):
    rows = [{**row, "padding": f"{n:0400}"} for n, row in enumerate(sums(100_000))]
    pq.write_table(pa.Table.from_pylist(rows), "rows.parquet", row_group_size=25_000)
    project.build(project.root / "rows.parquet", shard_rows=25_000)
    arguments = "build", "mine", "--engine", "ray", "--out", "data/ray"
    project.spawn(*arguments, VERL_ASSETS_WORK="w", **cluster[0])
    assert project.manifest("ray/mine")["version"] == project.manifest()["version"]
    assert len(project.manifest()["verl"]["data.train_files"]) == 4


def test_after_any_edits_a_build_on_ray_is_the_local_build_from_nothing(project, cluster):
    edited, done = EditedProject(project, "parquet"), []
    for step in range(3):
        done += [edited.edit() for _ in range(2 * step)]
        fresh = va.build(edited.save(), work=f"work-{step}", out=f"out-{step}")
        project.spawn("build", "mine", "--engine", "ray", **cluster[0])
        assert contents(va.read(project.export())) == contents(fresh), done


@pytest.mark.skipif(not DATA.is_dir(), reason="needs the public datasets")
@pytest.mark.parametrize("name", ["gsm8k", "math"])
def test_a_ray_of_its_own_stays_on_loopback_and_gives_the_local_rows(project, name):
    command = "build", name, "--source", DATA / name
    project.run(*command)
    seen = set()
    with project.start(
        "verl-assets", *command, "--engine", "ray", "--out", "data/ray", VERL_ASSETS_WORK="w"
    ) as build:
        while build.poll() is None:
            seen |= addresses(family(build.pid))
            time.sleep(0.2)
        assert build.returncode == 0, build.stdout.read()
    assert seen == {"127.0.0.1"}
    for file in ("train.parquet", "test.parquet", "rejected.jsonl"):
        assert project.published(f"ray/{name}")[file] == project.published(name)[file]

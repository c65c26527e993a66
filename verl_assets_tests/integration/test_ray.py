"""A real Ray cluster of two nodes, on loopback."""

import os
import shutil
import tempfile
from contextlib import ExitStack

import pytest

from verl_assets.pipeline.ray_engine import LOOPBACK_ONLY, private_home
from verl_assets_tests.places import DATA
from verl_assets_tests.project import sums
from verl_assets_tests.servers import addresses, end, eventually, family, free_port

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
def cluster(project):
    port, scratch, nodes = free_port(), tempfile.mkdtemp(prefix="ray"), {}
    usual = [
        "start",
        "--block",
        "--num-cpus=1",
        "--object-store-memory=300000000",
        "--disable-usage-stats",
    ]
    head = ["--head", f"--port={port}", "--include-dashboard=false", f"--temp-dir={scratch}"]
    variables = {**LOOPBACK_ONLY, "HOME": private_home(), "PYTHONUNBUFFERED": "1"}
    with ExitStack() as stack:
        stack.callback(shutil.rmtree, scratch, ignore_errors=True)
        for name, role in {"head": head, "worker": [f"--address=127.0.0.1:{port}"]}.items():
            log = stack.enter_context((file := project.root / f"{name}.log").open("w"))
            node = project.start("ray", *usual, *role, log=log, TEST_NODE=name, **variables)
            stack.callback(lambda node=node: node.poll() is None and end(family(node.pid)))
            eventually(lambda file=file: "Ray runtime started" in file.read_text())
            nodes[name] = node.pid
        yield {**LOOPBACK_ONLY, "RAY_ADDRESS": f"127.0.0.1:{port}"}, nodes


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
    assert addresses(family(nodes["head"]) + family(nodes["worker"])) == {"127.0.0.1"}

    os.unlink("node-worker")
    project.write("hold", "")
    build = on_ray("killed")
    eventually((project.root / "node-worker").exists)
    end(family(nodes["worker"]))
    assert_same(build, "killed")


@pytest.mark.skipif(not DATA.is_dir(), reason="needs the public datasets")
def test_a_ray_of_its_own_stays_on_loopback_and_gives_the_local_rows(project):
    command = "build", "math", "--source", DATA / "math"
    project.run(*command)
    seen = set()
    with project.start(
        "verl-assets", *command, "--engine", "ray", "--out", "data/ray", VERL_ASSETS_WORK="w"
    ) as build:
        while build.poll() is None:
            seen |= addresses(family(build.pid))
        assert build.returncode == 0, build.stdout.read()
    assert seen == {"127.0.0.1"}
    for name in ("train.parquet", "test.parquet", "rejected.jsonl"):
        assert project.published("ray/math")[name] == project.published("math")[name]

"""VERL_ASSETS_TEST_KILLS=100 runs the long form."""

import os
import random
import signal
import time

import pyarrow.parquet as pq
import pytest

from verl_assets.manifest.publish import STAGING
from verl_assets.storage.store import open_store
from verl_assets_tests.project import sums
from verl_assets_tests.servers import eventually, family
from verl_assets_tests.storage import faults

KILLS = int(os.environ.get("VERL_ASSETS_TEST_KILLS", 6))
ROWS = 40_000


@pytest.fixture(params=["local", "hdfs"])
def out(request, tmp_path):
    if request.param == "local":
        return str(tmp_path / "data")
    return f"{request.getfixturevalue('hdfs').url}/{tmp_path.name}"


def kill_build(project, out, begun, seconds):
    """Whether the kill came before the build ended."""
    with project.start("verl-assets", "build", "mine", "--out", out) as build:
        before = begun()
        eventually(lambda: build.poll() is not None or begun() != before, pause=0.001)
        time.sleep(seconds)
        build.kill()
    return build.returncode == -signal.SIGKILL


def test_a_kill_at_any_moment_tears_nothing_and_the_next_build_finishes(project, out):
    seeded, store = random.Random(0), open_store(f"{out}/mine")
    work = project.root / ".verl-assets/mine"
    # Most of a build is start-up. Aim at the stages, and twice as often at publishing.
    stages = (lambda: set(work.glob("raw/*")), 0.5)
    publishing = (lambda: store.items(STAGING), 0.03 if out[0] == "/" else 0.7)
    killed = 0
    for attempt in range(10 * KILLS):
        project.recipe(sums(ROWS, attempt), shard_rows=ROWS // 4)
        begun, span = publishing if killed % 3 else stages
        killed += kill_build(project, out, begun, seeded.uniform(0, span))
        faults.assert_whole(store)
        project.run("build", "mine", "--out", out)
        assert faults.assert_finished(store)["splits"]["train"]["rows_out"] == ROWS
        assert not [*work.glob("exported/*")]
        project.run("prune", "mine", "--out", out, "--keep", 1, "--yes")
        if killed == KILLS // 2:
            return
    pytest.fail(f"only {killed} builds were caught")


def test_builds_of_one_recipe_at_once_never_mix(project, out):
    project.recipe(sums(1), source={"test_size": 0.5})
    sources = [project.write(f"{n}.jsonl", sums(2000, 2000 * n)) for n in range(3)]
    builds = [
        project.start("verl-assets", "build", "mine", "--source", s, "--out", out) for s in sources
    ]
    outputs = [build.communicate()[0] for build in builds]
    assert [build.returncode for build in builds] == [0] * 3, outputs
    store = open_store(f"{out}/mine")
    faults.assert_finished(store)
    assert len(store.items("versions")) == 3
    for version in store.items("versions"):
        paths = [f"versions/{version.name}/{split}.parquet" for split in ("train", "test")]
        tables = [pq.read_table(store.local_copy(path, project.root / "copy")) for path in paths]
        rows = [row for table in tables for row in table["reward_model"].to_pylist()]
        assert len({int(row["ground_truth"]) // 4000 for row in rows}) == 1


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
@pytest.mark.parametrize(
    "keys",
    [{"reward": {"function": "hang.py:wait", "timeout": 600}}, {"transform": "hang.py:wait"}],
    ids=["reward", "transform"],
)
def test_stopping_a_build_ends_the_users_hung_code_too(project, how, keys):
    mark = str(project.root / "hung")
    code = f"import time\ndef wait(a, b=None):\n    open({mark!r}, 'w')\n    time.sleep(600)"
    project.write("recipes/hang.py", code)
    project.recipe(sums(3), **keys)
    with project.start("verl-assets", "build", "mine") as build:
        eventually((project.root / "hung").exists)
        children = family(build.pid)[1:]
        build.send_signal(how)
        output = build.communicate(timeout=30)[0]
    assert children
    eventually(lambda: all(not c.is_running() or c.status() == "zombie" for c in children), 30)
    assert not project.export().exists()
    if how == signal.SIGINT:
        assert (build.returncode, output) == (130, "Stopped. Every published file is whole.\n")

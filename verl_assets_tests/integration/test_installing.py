"""The package, installed away from its checkout with none of its extras."""

import os
import random
import re
import subprocess
import sys
import tomllib

import pytest

from verl_assets.storage.store import open_store
from verl_assets_tests.places import PROJECT
from verl_assets_tests.project import BIN, Project, sha256, sums

DG = "1.13.27"


def run(*command):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_demo_builds_in_an_empty_folder(project, origin):
    requirement = f"git+{PROJECT.as_uri()}"
    if origin == "wheel":
        run("git", "clone", "--quiet", PROJECT, "copy")
        run(BIN / "uv", "build", "--wheel", "--out-dir", "dist", "copy")
        [requirement] = project.root.glob("dist/*.whl")
    run(sys.executable, "-m", "venv", "--without-pip", "env")
    run(
        BIN / "uv",
        "pip",
        "install",
        "--python",
        "env",
        "-c",
        PROJECT / "constraints.txt",
        requirement,
    )
    assert "data.train_files=" in run("env/bin/verl-assets", "build", "demo")
    assert "broken" not in run("env/bin/verl-assets", "list")
    for extra, option in (("hdfs", "--out=hdfs://127.0.0.1:1/x"), ("ray", "--engine=ray")):
        command = "build", "demo", "--limit=1", option
        output = project.spawn(*command, program=project.root / "env/bin/verl-assets", status=2)
        assert f"needs the '{extra}' extra" in output


def test_a_dg_project_materializes_a_recipe_through_the_component(project):
    run("git", "clone", "--quiet", PROJECT, "copy")
    run(BIN / "uv", "build", "--wheel", "--out-dir", "dist", "copy")
    run(sys.executable, "-m", "venv", "--without-pip", "env")
    install = BIN / "uv", "pip", "install", "--python", "env"
    run(
        *install, *project.root.glob("dist/*.whl"), f"dagster-dg-cli=={DG}", f"create-dagster=={DG}"
    )
    quiet = {
        "DAGSTER_DG_UPDATE_CHECK_ENABLED": "0",
        "DG_CLI_CONFIG": str(project.root / "quiet.toml"),
    }
    project.write("quiet.toml", "[cli.telemetry]\nenabled = false")
    scripts = project.root / "env/bin"
    project.spawn("project", "theirs", "--no-uv-sync", program=scripts / "create-dagster", **quiet)
    run(*install, "--no-deps", "--editable", "./theirs")
    theirs = Project(project.root / "theirs")
    manual = (PROJECT / "docs/dagster.md").read_text()
    theirs.write(*re.search(r"(?s)# (src/\S+defs.yaml)\n(.*?)```", manual).groups())
    theirs.write("src/theirs/defs/rl/recipes/sums.yaml", "extends: demo")
    variables = {"PATH": f"{scripts}:{os.environ['PATH']}", **quiet}
    theirs.spawn("launch", "--assets", 'key:"rl/sums/*"', program=scripts / "dg", **variables)
    assert len(theirs.rows("sums")) == 12


def test_the_lowest_releases_that_are_allowed_build_and_publish(project, hdfs):
    run(sys.executable, "-m", "venv", "--without-pip", "env")
    project.write("wanted.txt", "\n".join(lower_bounds("hdfs", "s3", "media")).replace(">=", "=="))
    install = BIN / "uv", "pip", "install", "--python", "env"
    run(*install, "--only-binary=pyarrow", "-r", "wanted.txt")
    run("git", "clone", "--quiet", PROJECT, "copy")
    run(*install, "--no-deps", "./copy")
    noise = random.Random(0).randbytes(100_000).hex()  # only a file of several packets is flushed
    project.recipe(sums(3), prompt=f"{noise} {{{{ question }}}}", reward={"scorer": "math_verify"})
    run("env/bin/verl-assets", "build", "mine", "--hdfs_dir", f"{hdfs.url}/lowest")
    run(
        "env/bin/dagster",
        "asset",
        "materialize",
        "-m",
        "verl_assets.definitions",
        "--select=group:demo",
    )
    assert open_store(f"{hdfs.url}/lowest").sha256("train.parquet") == sha256(
        "data/mine/train.parquet"
    )


def lower_bounds(*extras):
    declared = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]
    optional = declared["optional-dependencies"]
    return [*declared["dependencies"], *(line for extra in extras for line in optional[extra])]

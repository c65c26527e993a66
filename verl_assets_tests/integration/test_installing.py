"""The package, installed away from its checkout with none of its extras."""

import subprocess
import sys

import pytest

from verl_assets_tests.places import PROJECT
from verl_assets_tests.project import BIN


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

import contextlib
import json
import os
import subprocess
from pathlib import Path

import pytest

from verl_assets.rehearsal.process import TrainerProcess
from verl_assets_tests.conformance.made_up import made_up_sources
from verl_assets_tests.hdfs import hdfs  # noqa: F401
from verl_assets_tests.places import DATA, TRAINER
from verl_assets_tests.project import Project

SOURCES = {
    "gsm8k": "gsm8k gsm8k_tool gsm8k_tool_agent gsm8k_interaction gsm8k_sft",
    "math": "math",
    "aime2024": "aime2024 aime2024_tool dapo_math dapo_math_tool",
    "hh_rlhf": "hh_rlhf hh_rlhf_rm hh_rlhf_sft",
    "geometry3k": "geo3k geo3k_tool",
    "nq_search": "search_r1",
    "apps": "apps",
    "hellaswag": "hellaswag",
    "nemotron_instruction_following": "nemotron_instruction_following",
    "reasoning_gym": "nemotron_reasoning_gym",
    "mbpp": "mbpp",
    "ifeval": "ifeval",
}


class VerlError(Exception):
    pass


@pytest.fixture(scope="session")
def verl(tmp_path_factory):
    """Calls a function of trainer.py, in one process for all the tests."""
    cache = {"HF_DATASETS_CACHE": str(tmp_path_factory.mktemp("cache"))}
    command = [TRAINER, Path(__file__).with_name("trainer.py")]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env={**os.environ, **cache}, **pipes) as process:

        def call(name, *arguments):
            print(json.dumps([name, arguments], default=str), file=process.stdin, flush=True)
            answer = json.loads(process.stdout.readline())
            if "error" in answer:
                raise VerlError(answer["error"])
            return answer["result"]

        yield call


@pytest.fixture(scope="session")
def data():
    if not DATA.is_dir():
        pytest.skip(f"the public datasets are not in {DATA}")
    return DATA


@pytest.fixture(scope="session")
def built(tmp_path_factory, data):
    """Every built-in recipe, from the public data."""
    project = Project(tmp_path_factory.mktemp("built"))
    with contextlib.chdir(project.root):
        project.run("build", "demo", "multiturn")
        for name, source in made_up_sources(project).items():
            project.run("build", name, "--source", source)
        for folder, names in SOURCES.items():
            project.run("build", *names.split(), "--source", data / folder)
    return project


@pytest.fixture
def audited(project, monkeypatch):
    monkeypatch.setenv("VERL_ASSETS_TRAINER_PYTHON", str(TRAINER))
    return project


@pytest.fixture(scope="session")
def trainer():
    """One warm process for all rehearsals."""
    with TrainerProcess(str(TRAINER)) as process:
        yield process


@pytest.fixture(scope="session")
def models(verl, tmp_path_factory):
    """Folders for `--model`, by chat template."""
    folders = {name: tmp_path_factory.mktemp(name) for name in ("qwen2_5", "qwen2_5_vl")}
    for template, folder in folders.items():
        verl("trainer_dialogues.save_model", folder, template)
    return folders

import json
import runpy
import shlex
import shutil
import subprocess
import sys

import pytest

from verl_assets.manifest import keys
from verl_assets.trainer.rl_plan import THINKING_OPENED
from verl_assets_tests.places import FIXTURES
from verl_assets_tests.project import Project, sums
from verl_assets_tests.trainer.models import BARE_JSON, HERMES, THINKING, XML, model

TOOL = 'def double(n: int) -> str:\n    """Double it."""\n    return str(2 * n)'
LENGTH = {"length": {"weight": -0.1, "to_tokens": 99}}


@pytest.fixture(scope="module")
def exports(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("exports"))
    program = [{"question": "Echo.", "answer": {"inputs": ["1"], "outputs": ["1"]}}]
    project.write("recipes/t.py", TOOL + '\nNEEDS = {"TOOL_URL": "It.", "TOOL_KEY": "Its key."}')
    project.write("recipes/u.py", TOOL)
    project.write("recipes/r.py", "def f(reply, truth):\n    return float(reply == truth)")
    recipes = {
        "mine": (sums(20), {"scorer": "exact"}, {}),
        "short": (sums(4, 30), {}, {"max_response_tokens": 300}),
        "tools": (sums(4), {}, {"toolbox": "u.py:double"}),
        "served": (sums(4), {}, {"toolbox": "t.py:double"}),
        "judged": (sums(4), {"scorer": "model"}, {}),
        "own": (sums(2, 50), {"scorer": None, "function": "r.py:f"}, {}),
        "graded": (sums(4), {"scorer": "judge", "terms": LENGTH}, {}),
        "code": (program, {"scorer": "code"}, {}),
    }
    for name, (rows, reward, others) in recipes.items():
        project.recipe(rows, name, reward={**reward, "audit": "skip"}, **others)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(project.root)
        project.run("build", *recipes, "multiturn")
    return project.root / "data"


@pytest.fixture
def launch(project, exports, monkeypatch):
    monkeypatch.setenv("VERL_ASSETS_OUT", str(exports))
    monkeypatch.setenv("VERL_ASSETS_MODEL", str(model(project)))
    return lambda *words, status=0: project.run("launch", *words, status=status)


def words_of(output):
    return shlex.split(output.replace("\\\n", ""), comments=True)


def settings_of(output):
    return dict(word.split("=", 1) for word in words_of(output) if "=" in word)


def fake_trainer(project, version, *files):
    """An interpreter with a verl that prints its arguments, and ends with status 3."""
    for name in ("verl/__init__.py", "verl/trainer/__init__.py", *files):
        project.write(f"site/{name}", "")
    project.write("site/verl/version/version", version)
    code = "import json, sys\njson.dump(sys.argv[1:], open('ran.json', 'w'))\nsys.exit(3)"
    project.write("site/verl/trainer/main_ppo.py", code)
    script = f'#!/bin/sh\nPYTHONPATH={project.root}/site exec {sys.executable} -S "$@"'
    (python := project.write("python", script)).chmod(0o755)
    return "--trainer-python", python


def test_the_command_is_complete(launch, project):
    output = launch("mine")
    assert words_of(output)[:3] == ["python3", "-m", "verl.trainer.main_ppo"]
    wanted = {
        "algorithm.adv_estimator": "grpo",
        keys.MODEL: str(project.root / "model"),
        "actor_rollout_ref.rollout.name": "vllm",
        "actor_rollout_ref.rollout.n": "8",
        keys.GPUS: "8",
        keys.RESPONSE_LENGTH: "2048",
        "trainer.logger": "[console]",
        "trainer.save_freq": "3",
        "trainer.test_freq": "3",
    }
    assert wanted.items() <= settings_of(output).items()
    assert json.loads(launch("mine", "--json")) == {"command": words_of(output), "env": {}}


@pytest.mark.parametrize("choice", ["--algorithm=ppo", "algorithm.adv_estimator=gae"])
def test_ppo_gets_its_critic(launch, choice):
    settings = settings_of(launch("mine", choice))
    assert settings["critic.model.path"] == settings[keys.MODEL]


def test_the_users_settings_come_last_and_the_rest_follows_from_them(launch):
    own = [f"{keys.GPUS}=3", f"{keys.RESPONSE_LENGTH}=20000", "+a.b=[1, 2]", "~data.seed"]
    output = launch("mine", f"{keys.GPUS}=2", *own)
    assert words_of(output)[-4:] == own
    assert output.count(keys.GPUS) == 1
    settings = settings_of(output)
    assert (settings[keys.MINI_BATCH], int(settings[keys.TOKENS_PER_GPU]) > 20000) == ("15", True)


def test_each_different_job_has_its_own_folder(launch, project):
    other = "--model", model(project, "other")
    jobs = [(), ("short",), ("--gpus", 4), ("--algorithm", "ppo"), other, ("data.seed=1",)]
    folders = [settings_of(launch("mine", *j))["trainer.default_local_dir"] for j in [*jobs, ()]]
    assert (len(set(folders)), folders[0]) == (len(jobs), folders[-1])


@pytest.mark.parametrize(
    ("name", "words", "context", "length", "is_opened"),
    [
        ("mine", [], 32768, "8192", True),
        ("mine", [], 4096, "3776", True),
        ("mine", ["+data.apply_chat_template_kwargs.enable_thinking=False"], 32768, "2048", False),
        ("mine", [f"{keys.REWARD_PATH}=own.py"], 32768, "8192", False),
        ("short", [f"{keys.REWARD_PATH}=own.py"], 32768, "300", False),
    ],
)
def test_a_template_that_opens_the_thinking(
    launch, project, name, words, context, length, is_opened
):
    model(project, opening=THINKING, max_position_embeddings=context)
    settings = settings_of(launch(name, *words))
    assert (settings[keys.RESPONSE_LENGTH], THINKING_OPENED in settings) == (length, is_opened)


@pytest.mark.parametrize(("call", "parser"), [(HERMES, "hermes"), (XML, "qwen3_coder")])
def test_the_parser_is_the_one_that_reads_the_templates_calls(launch, project, call, parser):
    model(project, call=call)
    assert settings_of(launch("tools"))[keys.TOOL_PARSER] == parser


def test_calls_that_no_parser_reads_are_refused(launch, project):
    model(project, call=BARE_JSON)
    assert keys.TOOL_PARSER in launch("tools", status=2)
    assert settings_of(launch("tools", f"{keys.TOOL_PARSER}=own"))[keys.TOOL_PARSER] == "own"


def test_a_large_model_with_a_long_context(launch, project):
    model(project, max_position_embeddings=262144)
    project.write("model/model.safetensors.index.json", '{"metadata": {"total_size": 65e9}}')
    settings = settings_of(launch("mine"))
    assert settings["actor_rollout_ref.rollout.tensor_model_parallel_size"] == "4"
    assert settings["actor_rollout_ref.rollout.max_model_len"] == "32768"


def test_a_model_that_is_missing_damaged_or_out_of_reach(launch, project):
    assert "no model in" in launch("mine", "--model", "./absent", status=2)
    assert "template was not checked" in launch("mine", "--model", "some/model")
    assert keys.TOOL_PARSER in launch("tools", "--model", "some/model", status=2)
    (project.root / "model/chat_template.jinja").unlink()
    assert "no chat template" in launch("mine", status=2)
    project.write("model/config.json", "{")
    assert "config.json" in launch("mine", status=2)


def test_needs_are_asked_for_by_name(launch):
    needs = ["reward.reward_model.model_path", "reward.reward_model.rollout.name"]
    for given in ([], [f"{need}=..." for need in needs]):
        output = launch("judged", *given, status=2)
        assert (all(need in output for need in needs), "main_ppo" in output) == (True, False)
    assert "main_ppo" in launch("judged", f"{needs[0]}=some/model", f"{needs[1]}=vllm")


def test_a_judge_is_asked_for_and_a_length_term_gets_the_tokenizer(launch):
    assert "reward_kwargs.judge_endpoint=..." in launch("graded", status=2)
    given = "reward.custom_reward_function.reward_kwargs.judge_endpoint=http://judge/v1"
    output = launch("graded", given)
    assert words_of(output)[-1] == f"+{given}"
    assert keys.MODEL in settings_of(output)[keys.REWARD_ARGUMENT + "tokenizer"]
    old = settings_of(launch("graded", given, "--verl", "0.6.1"))
    assert old["custom_reward_function.name"] == "compute_score_blocking"


def test_a_variable_of_the_shell_meets_a_need_and_a_secret_is_not_printed(launch, monkeypatch):
    assert "TOOL_URL" in launch("served", status=2)
    monkeypatch.setenv("TOOL_URL", "8080")
    monkeypatch.setenv("TOOL_KEY", "hush-hush")
    output = launch("served")
    assert settings_of(output)[keys.VARIABLE + "TOOL_URL"] == '"8080"'
    assert ("TOOL_KEY" in output, "hush" in output) == (True, False)


@pytest.mark.parametrize("key", [keys.SANDBOX, "reward_model.sandbox_fusion.url"])
def test_an_old_release_gets_its_own_keys(launch, key):
    settings = settings_of(launch("code", "--verl", "0.7.0", f"{key}=http://box"))
    assert not [name for name in settings if name.lstrip("+").startswith("reward.")]
    assert settings["reward_model.sandbox_fusion.url"] == "http://box"
    assert settings["custom_reward_function.path"].endswith("reward.py")
    given = settings["+custom_reward_function.reward_kwargs.sandbox_fusion_url"]
    assert given == '"${reward_model.sandbox_fusion.url}"'


@pytest.mark.parametrize(
    ("words", "named"),
    [
        (["mine", "--verl", "0.5.0"], "0.5.0 is too old"),
        (["mine", "--verl", "0.6.0"], "0.6.1 or later"),
        (["mine", "--verl", "latest"], "not a version"),
        (["tools", "--verl", "0.7.1"], "function_tool_path"),
        (["multiturn"], "at most 2 GPUs"),
        (["mine", f"{keys.BATCH}=64"], "20 training rows"),
        (["mine", f"{keys.BATCH}=many"], "whole number"),
        (["mine", "actor_rollout_ref.rollout.tensor_model_parallel_size=3"], "the 8 GPUs"),
        (["mine", f"{keys.TOKENS_PER_GPU}=1000"], "at least"),
        (["mine", "multiturn"], "two kinds"),
        (["mine", "tools"], "mix"),
        (["mine", "--run"], "--trainer-python"),
        (["mine", "--model", "s3://models/mine"], "Copy it to a folder"),
        (["absent"], "no export"),
    ],
)
def test_a_job_that_would_fail_is_refused(launch, words, named):
    assert named in launch(*words, status=2)


def test_a_key_that_the_release_ignores_is_named_and_takes_effect(launch):
    output = launch("mine", "custom_reward_function.path=own.py")
    assert "accepts custom_reward_function.path and ignores it" in output
    assert words_of(output)[-1] == f"{keys.REWARD_PATH}=own.py"
    assert "ignores" not in launch("mine", "custom_reward_function.path=own.py", "--verl", "0.8.0")


def test_sft_gets_its_torchrun_line(launch):
    output = launch("multiturn", "--gpus", 2)
    assert words_of(output)[:4] == ["torchrun", "--standalone", "--nnodes=1", "--nproc_per_node=2"]
    assert (settings_of(output)[keys.BATCH], settings_of(output)["optim.lr"]) == ("2", "1e-05")
    assert "--rdzv_endpoint" in settings_of(launch("multiturn", "--gpus", 1, "--nodes", 2))


def test_it_runs_in_the_trainers_interpreter_as_it_does_from_a_shell(launch, project, exports):
    folder = shutil.copytree(exports / "mine", project.root / "it's $HOME [1] \u00e9")
    words = folder, *fake_trainer(project, "0.6.1\n"), "a.b='x y'"
    assert subprocess.run(launch(*words), shell=True).returncode == 3
    pasted = json.loads((ran := project.root / "ran.json").read_text())
    ran.unlink()
    launch(*words, "--run", status=3)
    assert json.loads(ran.read_text()) == pasted
    assert pasted[-1] == "a.b='x y'"
    assert any(word.startswith(f'custom_reward_function.path="{folder}') for word in pasted)


def test_a_trl_that_stops_verl_is_named(launch, project):
    assert "pip uninstall trl" in launch("mine", *fake_trainer(project, "0.9.1", "trl/__init__.py"))
    usable = fake_trainer(project, "1.2.0.dev", "trl/experimental/ppo/modeling_value_head.py")
    output = launch("mine", *usable)
    assert ("uninstall" in output, "newer than any" in output) == (False, True)


def test_a_library_that_the_trainer_lacks_is_named(launch, project):
    assert "needs math-verify" in launch("short")
    assert "install math-verify" in launch("short", *fake_trainer(project, "0.9.1"))
    project.write("site/math_verify-1.dist-info/METADATA", "Name: math-verify")
    assert "math-verify" not in launch("short", *fake_trainer(project, "0.9.1"))


def test_a_copy_that_lacks_a_file_is_refused(launch, project, exports):
    [version] = (exports / "mine/versions").iterdir()
    (shutil.copytree(version, project.root / "copy") / "reward.py").unlink()
    assert "lacks reward.py" in launch("copy", status=1)


def test_each_row_of_several_exports_meets_its_own_reward(launch):
    settings = settings_of(launch("mine", "own"))
    assert settings[keys.TRAIN_FILES].count("train.parquet") == 2
    score = runpy.run_path(settings[keys.REWARD_PATH])["compute_score"]
    reply = {"solution_str": "<answer>4</answer>", "extra_info": {}}
    assert score(data_source="mine", ground_truth="4", **reply) == {"score": 1, "acc": 1}
    assert score(data_source="own", ground_truth="4", **reply) == {"score": 0, "acc": 0}


def test_an_export_of_the_first_release_is_completed(launch):
    settings = settings_of(launch(FIXTURES / "format_1"))
    assert settings[keys.VAL_FILES] == settings[keys.TRAIN_FILES]
    assert (settings[keys.BATCH], keys.PROMPT_LENGTH in settings) == ("2", True)
    assert "pairs" in launch(FIXTURES / "release_1/data/pairs", status=2)

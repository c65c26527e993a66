"""The command that `launch` prints, in verl's real trainer and in each release's configuration."""

import json
import re

import pytest

from verl_assets.manifest import keys
from verl_assets.trainer.releases import NEWEST, RELEASES
from verl_assets_tests import places
from verl_assets_tests.conformance.steps import rl_step, sft_step
from verl_assets_tests.project import sums

SANDBOX = "http://127.0.0.1:1/run_code"
REWARD_MODEL = ["reward.reward_model.model_path=a/b", "reward.reward_model.rollout.name=vllm"]
# The words of a job, and the first release that can run it.
JOBS = [
    (["gsm8k"], "0.6.1"),
    (["demo", "--algorithm=ppo", "--rollout=sglang", "--gpus=3"], "0.6.1"),
    (["demo", f"{keys.DYNAMIC_BATCH}=False", "--nodes=2"], "0.6.1"),
    (["apps", f"{keys.SANDBOX}={SANDBOX}"], "0.6.1"),
    (["dapo_math", "aime2024"], "0.6.1"),
    (["gsm8k_sft"], "0.6.1"),
    (["hh_rlhf", *REWARD_MODEL], "0.7.0"),
    (["retool_sft", "--gpus=1"], "0.7.1"),
    (["gsm8k_tool_agent"], "0.8.0"),
    (["search_r1", f"{keys.VARIABLE}SEARCH_URL=http://127.0.0.1:1"], "0.8.0"),
]


def package_of(release):
    if release == NEWEST:
        return next(places.TRAINER.parents[1].glob("lib/*/site-packages/verl"))
    return places.RELEASES / release.version / "verl"


def block(page, language, holding):
    blocks = re.findall(rf"(?ms)^```{language}\n(.*?)^```", (places.PROJECT / page).read_text())
    return next(text for text in blocks if holding in text)


@pytest.fixture(scope="module")
def tiny(verl, tmp_path_factory):
    verl("trainer_launch.save_tiny_model", folder := tmp_path_factory.mktemp("tiny"))
    return folder


@pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.version)
def test_each_command_composes_in_the_releases_own_configuration(
    verl, built, project, models, release
):
    chosen = "--out", built.root / "data", "--model", models["qwen2_5"], "--verl", release.version
    for words, first in JOBS:
        if release.version < first:
            assert f"Use verl {first} or" in project.run("launch", *words, *chosen, status=2)
            continue
        command = json.loads(project.run("launch", *words, *chosen, "--json"))["command"]
        module, *arguments = command[command.index("-m") + 1 :]
        assert (package_of(release).parent / f"{module.replace('.', '/')}.py").exists()
        name = "ppo_trainer" if module.endswith("main_ppo") else "sft_trainer_engine"
        names = [argument.partition("=")[0].lstrip("+") for argument in arguments]
        values = verl("trainer_launch.composed", package_of(release), name, arguments, names)
        added = [argument for argument in arguments if argument.startswith("+")]
        assert all(re.search("reward_kwargs|env_vars", argument) for argument in added)
        if words[0] == "apps":
            assert values[release.spelled(keys.SANDBOX_ARGUMENT).lstrip("+")] == SANDBOX


@pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.version)
def test_the_table_agrees_with_the_releases_source(release):
    def source(name):
        return (package_of(release) / name).read_text()

    parsers = re.findall(r'register\("(.+)"\)', source("experimental/agent_loop/tool_parser.py"))
    features = [feature for each in RELEASES for feature in each.adds if "parser" in feature]
    had = [feature.split("`")[1] for feature in features if not release.lacks(feature)]
    assert set(parsers) == {"hermes", "gpt-oss", *had}
    migrates = "migrate_legacy_reward_impl" in source("trainer/main_ppo.py")
    assert release.ignores_old_reward_keys == (not migrates and not release.has_old_reward_keys)


def test_the_readmes_example_takes_a_real_grpo_step(project, tiny):
    project.spawn("-ec", block("README.md", "sh", "problems.csv"), program="/bin/sh")
    replies = [r"It is \boxed{7}.", r"It is \boxed{8}."]
    metrics = rl_step(project, "problems", "--model", tiny, replies=replies)
    # Half of the replies to one of the four problems are right.
    assert (metrics["critic/score/mean"], metrics["actor/grad_norm"] > 0) == (1 / 8, True)
    assert len(list(project.root.glob("checkpoints/problems-*/global_step_1/actor"))) == 1


def test_an_sft_export_takes_a_real_step_and_is_validated(project, tiny):
    project.run("build", "multiturn")
    metrics = sft_step(project, "multiturn", "--model", tiny)
    assert min(metrics["train/loss"], metrics["train/grad_norm"], metrics["val/loss"]) > 0


def test_the_manuals_script_takes_a_real_step_in_trl(verl, project, tiny):
    project.build(sums(4, 1))
    script = block("docs/training.md", "py", "GRPOTrainer")
    script = script.replace("data/gsm8k", "data/mine")
    file = project.write("train.py", re.sub(r"Qwen/[\w.-]+", str(tiny), script))
    logged = verl("trainer_launch.run_trl_example", file, ["#### 4", "#### 5"])
    assert (logged["reward"], logged["grad_norm"] > 0) == (1 / 8, True)

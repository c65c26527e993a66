"""Exports through verl's own training code, with their printed settings."""

import json
import os
import re
import shutil
import subprocess
import sys
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from verl_assets.manifest import keys
from verl_assets.rehearsal.run import Options, rehearse
from verl_assets.settings import Settings
from verl_assets.trainer.overrides import hydra_overrides
from verl_assets_tests.audit.test_warnings import PUZZLE
from verl_assets_tests.conformance.test_public_data import RECIPES
from verl_assets_tests.places import DATASETS, MODEL, TRAINER
from verl_assets_tests.project import sums
from verl_assets_tests.servers import free_port, serving

SEEING = ("geo3k", "geo3k_tool", "openr1mm", "pokemon", "tinyllava_video_r1")
WITHOUT_RIGHT_REPLY = ("hh_rlhf", "hellaswag", "ifeval", "nemotron_instruction_following")


class Services(BaseHTTPRequestHandler):
    """A search service, and a sandbox that runs only what these tests send it."""

    def do_POST(self):
        job = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if "queries" in job:
            answer = {"result": [[{"document": {"contents": "A passage."}}]]}
        else:
            command = [sys.executable, "-c", job["code"]]
            ran = subprocess.run(
                command, input=job.get("stdin") or "", capture_output=True, text=True
            )
            result = {"stdout": ran.stdout, "stderr": ran.stderr, "return_code": ran.returncode}
            answer = {"status": "Failed" if ran.returncode else "Success"}
            answer["run_result"] = {"status": "Finished", **result}
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())


@pytest.fixture(scope="module")
def given(tmp_path_factory):
    """A value for each setting that an export may need."""
    (reward := tmp_path_factory.mktemp("reward") / "r.py").write_text(
        "def compute_score(**_): return 0"
    )
    with serving(Services) as url:
        yield {
            keys.SANDBOX: url,
            keys.VARIABLE + "SANDBOX_FUSION_URL": url,
            keys.VARIABLE + "SEARCH_URL": url,
            keys.REWARD_PATH: str(reward),
            "reward.reward_model.model_path": str(MODEL),
            "reward.reward_model.rollout.name": "vllm",
        }


@pytest.fixture
def run(trainer, models):
    def rehearsed(*folders, model="qwen2_5", settings=None, **options):
        overrides = hydra_overrides(settings or {})
        return rehearse(
            folders, Options(str(models[model]), overrides, **options), trainer, Settings()
        )

    return rehearsed


def problems(result):
    return {f.code: f"{f.fault} {f.example}" for f in result.findings if f.is_error}


def scores(result, kind):
    replies = [[r["score"] for r in row["replies"] if r["kind"] == kind] for row in result.rows]
    return [max(each) for each in replies if each]


@pytest.mark.parametrize("name", RECIPES)
def test_every_recipe_runs_with_its_settings_and_needs(run, built, given, name):
    manifest = built.manifest(name)
    needs = {need["setting"]: given[need["setting"]] for need in manifest["needs"]}
    result = run(
        built.export(name), model="qwen2_5_vl" if name in SEEING else "qwen2_5", settings=needs
    )
    assert (problems(result), bool(result.rows)) == ({}, True)
    assert manifest["kind"] == "preference" or result.batches >= 1
    if manifest["kind"] == "rl" and name not in WITHOUT_RIGHT_REPLY:
        assert {round(score, 6) for score in scores(result, "right")} == {1}
    calls = [r for row in result.rows for r in row["replies"] if r["kind"] == "tool"]
    assert bool(calls) == ("_tool" in name or name == "search_r1")
    assert all(re.search("is correct|42|A passage", call["result"]) for call in calls)


@pytest.mark.parametrize(("name", "model"), [("apps", "qwen2_5"), ("geo3k_tool", "qwen2_5_vl")])
def test_with_a_model_the_limit_fits_the_longest_row(
    run, project, data, models, given, name, model
):
    source = data / {"apps": "apps", "geo3k_tool": "geometry3k"}[name]
    project.run("build", name, "--source", source, "--model", models[model])
    result = run(name, model=model, settings={keys.SANDBOX: given[keys.SANDBOX]})
    longest = max(row["tokens"] for row in result.rows)
    assert problems(result) == {}
    assert longest <= result.settings[keys.PROMPT_LENGTH] < longest + 160


def spoiled(project, built, name, **changes):
    """A copy of a version, with settings changed or, for None, left out."""
    shutil.copytree(built.version(name), folder := project.root / "spoiled")
    manifest = json.loads((folder / "manifest.json").read_text())
    settings = {
        key: value for key, value in (manifest["verl"] | changes).items() if value is not None
    }
    (folder / "manifest.json").write_text(json.dumps({**manifest, "verl": settings}))
    return folder


@pytest.mark.parametrize(
    ("name", "changes", "code"),
    [
        ("gsm8k_tool", {keys.AGENT_LOOP: None}, "tool_not_called"),
        ("gsm8k_tool_agent", {keys.SHIPPED_TOOLS: None}, "unknown_tool"),
        ("math", {keys.PROMPT_LENGTH: None, "data.filter_overlong_prompts": None}, "prompt_cut"),
        ("math", {keys.PROMPT_LENGTH: None}, "prompt_dropped"),
        ("demo", {keys.VAL_FILES: None}, "missing_split"),
        ("demo", {keys.BATCH: None}, "no_batch"),
        ("gsm8k_sft", {keys.SFT_LENGTH: 64}, "row_too_long"),
        ("hh_rlhf", {}, "missing_setting"),
        ("nemotron_instruction_following", {}, "missing_setting"),
    ],
)
def test_a_fault_in_the_settings_is_named(run, project, built, name, changes, code):
    assert code in problems(run(spoiled(project, built, name, **changes)))


@pytest.mark.parametrize(
    ("code", "source"),
    [
        ("reward_result", "def compute_score(**_): return 1.0, 'why'"),
        ("reward_result", "def compute_score(**_): return {'score': 0.0, 'parts': {'a': 1}}"),
        ("reward_signature", "def compute_score(reply, gold): return 0"),
        (
            "reward_timeout",
            "import asyncio\nLIMIT = asyncio.Semaphore(2)\n"
            "async def slow():\n    async with LIMIT:\n"
            "        await asyncio.sleep(0.3)\n        return 0.0\n"
            "def compute_score(**_): return asyncio.run(slow())",
        ),
    ],
)
def test_a_fault_in_the_reward_is_named(run, project, code, source):
    project.build(sums(4), reward={"scorer": "exact"})
    (project.version() / "reward.py").write_text(source)
    assert {code, "reward_raised" if code == "reward_timeout" else code} & {
        *problems(run("mine", timeout=3))
    }


@pytest.mark.parametrize("results", [["ab", "c"], [["ab"], ["c"]], [[["a", "b"]], [["c"]]]])
def test_a_function_that_is_right_wins_with_a_sandbox_and_without(verl, project, given, results):
    tests = {"fn_name": "f", "inputs": [["ab"], ["c"]], "outputs": results}
    project.build([{"answer": tests}], prompt="Write f.", reward={"scorer": "code"})
    body = "list(text)" if isinstance(results[0][0], list) else "text"
    replies = [f"```python\ndef f(text):\n    return {each}\n```" for each in (body, "0")]
    for url in (given[keys.SANDBOX], None):
        arguments = [(project.rows()[0], replies)], project.export() / "reward.py"
        assert verl("score", *arguments, {"sandbox_fusion_url": url}) == [[1, 0]]


@pytest.mark.parametrize(
    ("scorer", "tests", "is_up", "reason"),
    [
        ("code", {"inputs": ["1"], "outputs": ["2"]}, False, "Connection refused"),
        ("code", {"inputs": ["1"], "outputs": ["2"]}, True, "501"),
        ("python_tests", ["assert double(1) == 2"], False, "URLError"),
    ],
)
def test_a_sandbox_that_fails_is_named_and_the_rows_are_not_blamed(
    run, project, scorer, tests, is_up, reason
):
    project.build([{"answer": tests}], prompt="Write double.", reward={"scorer": scorer})
    with serving(BaseHTTPRequestHandler) as other_service:
        url = other_service if is_up else f"http://127.0.0.1:{free_port()}"
        found = problems(run("mine", settings={keys.SANDBOX: f"{url}/run_code?key=hush"}))
    assert [*found] == ["sandbox_failed"]
    assert (reason in found["sandbox_failed"], "hush" in found["sandbox_failed"]) == (True, False)


FUNCTIONS = "pair nested uneven_keys limited by_turns moves wears_out own_names with_bonus"


@pytest.mark.parametrize("name", FUNCTIONS.split())
def test_functions_as_users_write_them_are_shipped_as_verl_takes_them(run, project, data, name):
    reward = {
        "function": f"{DATASETS}/cases/trainer/rewards.py:{name}",
        "reply": "Answer: {answer}",
    }
    project.build(sums(6, 1), reward={"scorer": None, **reward})
    bonus = {"+reward.custom_reward_function.reward_kwargs.bonus": 0.5} if "bonus" in name else {}
    result = run("mine", settings=bonus)
    assert (project.listed(), problems(result)) == ([], {})
    assert set(scores(result, "right")) == {1.5 if bonus else 1}
    assert ("reward_result" in project.findings()) == (name == "uneven_keys")


def test_several_exports_get_joint_settings_or_need_a_mix(run, built):
    joint = run(built.export("gsm8k"), built.export("math"))
    assert (problems(joint), len(joint.settings[keys.TRAIN_FILES])) == ({}, 2)
    assert "agent_mismatch" in problems(
        run(built.export("gsm8k"), built.export("gsm8k_tool_agent"))
    )


def test_countdown_builds_rehearses_and_goes_into_a_mix(run, project, data):
    project.write("recipes/r.py", PUZZLE)
    truth = "reward_model.ground_truth"
    answer = {
        "numbers": f"{{{{ {truth}.numbers | map('int') | list }}}}",
        "target": f"{{{{ {truth}.target | int }}}}",
    }
    reward = {"scorer": None, "function": "r.py:score", "answer": answer}
    source = data / "foreign_exports/countdown.parquet"
    project.build(source, name="puzzle", prompt={"messages": "prompt"}, reward=reward)
    assert len(project.rows("puzzle")) == pq.read_metadata(source).num_rows
    project.write(
        "recipes/mine.yaml", "mix: {parts: [{recipe: puzzle, count: 20}, demo], rewards: own}"
    )
    project.run("build", "mine")
    assert problems(run("puzzle")) == problems(run("mine")) == {}


def test_the_command_and_the_dump_that_verl_writes(project, data):
    project.run("build", "gsm8k", "--source", data / "gsm8k", "--limit", 50)
    arguments = "rehearse", "gsm8k", "--model", MODEL, "--trainer-python", TRAINER
    output = project.spawn(*arguments, "--dump", "dump", f"{keys.BATCH}=64", status=1)
    assert all(words in output for words in ("What the model sees", "<|im_start|>", "no_batch"))
    for folder in ("rollouts", "validation"):
        review = json.loads(project.run("review", "gsm8k", "--replies", f"dump/{folder}", "--json"))
        assert (review["unmatched"], review["replies"]) == (0, 2 * len(review["rows"]))
        assert {row["paid"] for row in review["rows"]} == {1}


def optimiser_step(settings, *more, **variables):
    command = [TRAINER, Path(__file__).with_name("sft_step.py"), *hydra_overrides(settings)]
    ran = subprocess.run(
        [*command, f"model.path={MODEL}", *more],
        env=os.environ | variables,
        capture_output=True,
        text=True,
    )
    assert ran.returncode == 0, ran.stderr[-3000:]
    return [
        float(re.search(rf"train/{n}:(?:np.float\d+\()?([\d.]+)", ran.stdout)[1])
        for n in ("loss", "grad_norm")
    ]


def test_gsm8k_sft_takes_a_real_optimiser_step(built):
    loss, gradient = optimiser_step(built.manifest("gsm8k_sft")["verl"])
    assert (0 < loss < 5, gradient > 0) == (True, True)

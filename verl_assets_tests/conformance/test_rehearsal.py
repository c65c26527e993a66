"""Exports through verl's own training code, with their printed settings."""

import json
import re
from http.server import BaseHTTPRequestHandler

import pyarrow.parquet as pq
import pytest

from verl_assets.cli.rehearse import show_rehearsal
from verl_assets.manifest import keys
from verl_assets.rehearsal.run import RehearsalRequest, rehearse
from verl_assets.settings import Settings
from verl_assets.trainer.overrides import hydra_overrides
from verl_assets.trainer.rl_plan import THINKING_OPENED
from verl_assets_tests.audit.test_warnings import PUZZLE
from verl_assets_tests.conformance.test_public_data import RECIPES
from verl_assets_tests.places import DATASETS, MODEL, TRAINER
from verl_assets_tests.project import sums
from verl_assets_tests.servers import Sandbox, free_port, serving

SEEING = ("geo3k", "geo3k_tool", "openr1mm", "pokemon", "tinyllava_video_r1")
WITHOUT_RIGHT_REPLY = ("hh_rlhf", "hellaswag", "ifeval", "nemotron_instruction_following")


class Services(Sandbox):
    """A search service too."""

    def answer(self, job):
        found = {"result": [[{"document": {"contents": "A passage."}}]]}
        return (200, found) if "queries" in job else super().answer(job)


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
def run(trainer, models, project):
    def rehearsed(*folders, model="qwen2_5", settings=None, **choices):
        folder, overrides = models.get(model, model), hydra_overrides(settings or {})
        return rehearse(
            folders, RehearsalRequest(str(folder), overrides, **choices), trainer, Settings()
        )

    return rehearsed


def problems(result):
    """Those of the export. The tests' environment has a trl that stops verl, as one test shows."""
    errors = [f for f in result.findings if f.is_error and f.code != "unusable_trl"]
    return {f.code: f"{f.fault} {f.example}" for f in errors}


def scores(result, kind):
    replies = [[r["score"] for r in row["replies"] if r["kind"] == kind] for row in result.rows]
    return [max(each) for each in replies if each]


@pytest.mark.parametrize("name", RECIPES)
def test_every_recipe_runs_with_its_settings_and_needs(run, built, given, name):
    manifest = built.manifest(name)
    needs = {need["setting"]: given[need["setting"]] for need in manifest["needs"]}
    model = "qwen2_5_vl" if name in SEEING else "qwen2_5"
    result = run(built.export(name), model=model, settings=needs, gpus=1)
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


@pytest.mark.parametrize(
    ("name", "settings", "code"),
    [
        ("gsm8k_tool", {keys.AGENT_LOOP: "single_turn_agent"}, "tool_not_called"),
        ("gsm8k_tool_agent", {keys.SHIPPED_TOOLS: None}, "unknown_tool"),
        ("math", {keys.PROMPT_LENGTH: 512, "data.filter_overlong_prompts": False}, "prompt_cut"),
        ("math", {keys.PROMPT_LENGTH: 512}, "prompt_dropped"),
        ("demo", {keys.BATCH: 1024}, "no_batch"),
        ("demo", {keys.MINI_BATCH: 4, "actor_rollout_ref.rollout.n": 5}, "no_batch"),
        ("demo", {"critic.enable": True, "critic.model.path": "/absent"}, "bad_settings"),
        ("demo", {"custom_reward_function.name": "compute_score"}, "ignored_setting"),
        ("multiturn", {}, "no_batch"),
        ("gsm8k_sft", {keys.SFT_LENGTH: 64}, "row_too_long"),
        ("hh_rlhf", {}, "missing_setting"),
    ],
)
def test_a_fault_in_the_settings_is_named(run, built, name, settings, code):
    assert code in problems(run(built.export(name), settings=settings))


def test_it_is_the_command_of_launch_that_is_rehearsed(run, built, project, models):
    result = run(built.export("demo"), gpus=3, algorithm="ppo")
    words = "--model", models["qwen2_5"], "--gpus", 3, "--algorithm", "ppo", "--json"
    printed = json.loads(project.run("launch", built.export("demo"), *words))
    assert (problems(result), result.command["command"][1:]) == ({}, printed["command"][1:])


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
        ("python_tests", ["assert double(1) == 2"], False, "refused"),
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
    shown = "What the model sees", "<|im_start|>", "no_batch", "unusable_trl", "pip uninstall trl"
    assert all(words in output for words in shown)
    for folder in ("rollouts", "validation"):
        review = json.loads(project.run("review", "gsm8k", "--replies", f"dump/{folder}", "--json"))
        assert (review["unmatched"], review["replies"]) == (0, 2 * len(review["rows"]))
        assert {row["paid"] for row in review["rows"]} == {1}


def test_a_judge_that_is_down_is_named_and_the_rows_are_not_blamed(run, project):
    project.build(sums(1, 1), reward={"scorer": "judge", "judge": {"model": "m"}})
    assert [*problems(run("mine"))] == ["missing_setting"]
    endpoint = {keys.REWARD_ARGUMENT + "judge_endpoint": f"http://127.0.0.1:{free_port()}/v1"}
    assert [*problems(run("mine", settings=endpoint))] == ["service_failed"]


@pytest.mark.parametrize(
    ("template", "parser"),
    [
        ("qwen3", "hermes"),
        ("qwen3_5_think", "qwen3_coder"),
        ("glm4moe", "glm"),
    ],
)
def test_a_call_in_the_templates_own_format_is_answered(
    run, built, verl, tmp_path, template, parser
):
    verl("trainer_dialogues.save_model", tmp_path, template)
    result = run(built.export("gsm8k_tool_agent"), model=tmp_path)
    assert (problems(result), result.settings[keys.TOOL_PARSER]) == ({}, parser)
    if parser == "qwen3_coder":
        result = run(
            built.export("gsm8k_tool_agent"), model=tmp_path, settings={keys.TOOL_PARSER: "hermes"}
        )
        assert "tool_not_called" in problems(result)


def test_a_reward_that_demands_the_tag_which_the_template_writes(run, project, verl, tmp_path):
    verl("trainer_dialogues.save_model", model := tmp_path / "model", "qwen3_thinking_2507")
    project.write(
        "recipes/r.py",
        "import re\ndef f(reply, truth):\n"
        "    return float(bool(re.fullmatch(rf'(?s)<think>.*</think>\\s*Total: {truth}', reply)))",
    )
    reward = {"scorer": None, "function": "r.py:f", "reply": "<think>So.</think> Total: {answer}"}
    project.build(sums(2, 1), reward=reward)
    result = run("mine", model=model)
    assert (problems(result), scores(result, "right")) == ({}, [1, 1])
    assert f"{THINKING_OPENED}=True" in result.command["command"]


def test_terms_are_shown_and_a_reply_is_judged_by_acc(run, project, capsys):
    terms = {
        "format": {"weight": 0.1},
        "length": {"weight": -0.2, "from_tokens": 1, "to_tokens": 9},
    }
    project.build(sums(2, 1), reward={"terms": terms})
    result = run("mine")
    assert (problems(result), max(scores(result, "right")) < 1) == ({}, True)
    show_rehearsal(result)
    heading = next(line for line in capsys.readouterr().out.splitlines() if "data_source" in line)
    assert {"score", "acc", "format", "length"} <= set(heading.split())


def test_each_row_shows_its_own_functions(run, project, capsys):
    rows = [
        {
            "question": f"Please {name} one.",
            "answer": [{"name": name, "arguments": {"a": 1}}],
            "tools": [{"name": name, "parameters": {"a": {"type": "int"}}}],
        }
        for name in ("double", "negate")
    ]
    project.build(rows, reward={"scorer": "tool_calls", "tools": "tools"})
    show_rehearsal(result := run("mine"))
    assert (problems(result), scores(result, "right")) == ({}, [1, 1])
    assert [row["functions"] for row in result.rows] == [["double"], ["negate"]]
    assert re.search(r"train.parquet +1 +negate", capsys.readouterr().out)

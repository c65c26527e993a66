"""What reward.py does around any grader: thinking, terms, retries and TRL."""

import runpy
import shutil
import subprocess
import sys

import pytest
from pydantic import ValidationError

from verl_assets.recipe.mix import Mix
from verl_assets.recipe.reward import Reward
from verl_assets.settings import Settings
from verl_assets.shipped import graders
from verl_assets.shipped.attempt import UnscoredError
from verl_assets.shipped.frame import Frame
from verl_assets.shipped.packing import shipped
from verl_assets.shipped.reach import reached
from verl_assets.sources.downloads import Downloads
from verl_assets.sources.mix_parts import Parts, routing_function
from verl_assets_tests.places import FIXTURES
from verl_assets_tests.project import sums
from verl_assets_tests.rewards.loaded import reward_file, scorer_of

RIGHT, WRONG = "<answer>17</answer>", "<answer>19</answer>"
TERMS = {
    "format": {"weight": 0.25},
    "length": {"weight": -0.5, "from_tokens": 100, "to_tokens": 200},
}
OWN = """
def anywhere(reply, truth):
    return {"score": 1.0 if truth in reply else -1.0, "seen": reply}

def with_thinking(reply, truth):
    return float(reply.startswith("<think>") and reply.endswith(truth))

def tool_calls(reply, truth):
    return reply.count("<tool_call>")

async def polite(solution_str):
    return "please" in solution_str
"""


@pytest.fixture
def own(tmp_path):
    (tmp_path / "own.py").write_text(OWN)
    return f"{tmp_path}/own.py:{{}}".format


def test_a_users_function_gets_the_final_reply_and_keeps_its_keys(own):
    score = scorer_of(function=own("anywhere"))
    assert score("<think>17</think>No.") == {"score": -1, "seen": "No."}
    assert score("<think>17") == score("17", opens_thinking=True) == {"score": -1, "seen": ""}
    assert scorer_of(function=own("anywhere"), thinking="off")("<think>17")["score"] == 1


def test_a_function_that_looks_for_tags_sees_them_unless_the_recipe_says_otherwise(own):
    score = scorer_of(function=own("with_thinking"))
    assert [score(r) for r in ("<think>a</think>17", "a</think>17", "<think>17")] == [1, 1, 0]
    assert scorer_of(function=own("with_thinking"), thinking="auto")("<think>a</think>17") == 0
    turns = "<tool_call>a</tool_call><tool_response>b</tool_response>17"
    assert scorer_of(function=own("tool_calls"))(turns) == 1


@pytest.mark.parametrize(
    ("reply", "tokens", "acc", "is_formatted", "length"),
    [
        (f"<think>a</think>{RIGHT}", 100, 1, 1, 0),
        (f"a</think>{WRONG}", 150, 0, 1, 0.5),
        (RIGHT, 900, 1, 0, 1),
        (f"<think>{RIGHT}</think>No idea.", 5, 0, 0, 0),
        ("<think>a</think><answer> </answer>", 5, 0, 0, 0),
        (f"<think>{RIGHT}", 200, 0, 0, 1),
    ],
)
def test_terms_are_added_and_reported(reply, tokens, acc, is_formatted, length):
    result = scorer_of(scorer="exact", terms=TERMS)(reply, response_tokens=tokens)
    total = acc + 0.25 * is_formatted - 0.5 * length
    assert result == {"score": total, "acc": acc, "format": is_formatted, "length": length}


@pytest.mark.parametrize(
    ("recipes", "setting", "is_formatted"), [(None, "off", 1), ("off", "auto", 0), ("off", None, 1)]
)
def test_the_format_term_follows_the_thinking_that_is_set_later(recipes, setting, is_formatted):
    score = scorer_of(scorer="exact", thinking=recipes, terms={"format": {"weight": 0.25}})
    assert score(RIGHT, thinking=setting)["format"] == is_formatted


def test_a_pattern_a_function_and_a_term_that_only_logs(own):
    terms = {
        "format": {"weight": 1, "pattern": r"^<think>.+</think>\s*<answer>"},
        "polite": {"weight": 0, "function": own("polite")},
    }
    score = scorer_of(scorer="exact", terms=terms)
    assert score(f"a\nplease</think>{RIGHT}") == {"score": 2, "acc": 1, "format": 1, "polite": 0}
    assert score(f"please {RIGHT}") == {"score": 1, "acc": 1, "format": 0, "polite": 1}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"terms": {"style": {"weight": 1}}}, "needs a `function`"),
        ({"terms": {"acc": {"weight": 1, "function": "a.py:b"}}}, "cannot name a term"),
        ({"terms": {"length": {"weight": 1, "from_tokens": 5}}}, "needs `to_tokens`"),
        ({"terms": {"format": {"weight": 1, "to_tokens": 5}}}, "not to_tokens"),
        ({"terms": {"format": {"weight": 1, "pattern": "("}}}, "regular expression"),
        ({"scorer": "model", "terms": TERMS}, "go into reward.py"),
        ({"implementation": "verl"}, "one of: "),
        ({"rubric": "criteria"}, "goes with the scorer judge only"),
        ({"scorer": "instructions", "judge": {}}, "Use `scorer: judge`"),
        ({"judge": {"endpoint": "http://me:secret@host/v1"}}, "no login"),
    ],
)
def test_keys_that_cannot_work_are_refused(keys, message):
    with pytest.raises(ValidationError, match=message):
        Reward(**{"scorer": "exact", "answer": "answer", **keys})


def test_what_could_not_be_scored_is_retried_and_then_raised(monkeypatch):
    pauses, failures = [], [2]
    monkeypatch.setattr(graders.time, "sleep", pauses.append)

    def grade(attempt):
        failures[0] -= 1
        if failures[0] >= 0:
            raise UnscoredError("down")
        return True

    frame = Frame(graders.by_scorer(grade, {}, lowest=-1))
    assert frame.compute_score("mine", "a", "a") == {"score": 1, "acc": 1}
    assert pauses == [0.5, 2]
    failures[0] = 4
    with pytest.raises(UnscoredError, match="down"):
        frame.compute_score("mine", "a", "a")


def test_trl_gets_the_same_scores_from_text_and_from_messages():
    called = {"role": "assistant", "content": RIGHT, "tool_calls": [{"function": {"name": "a"}}]}
    completions = [
        RIGHT,
        [{"role": "assistant", "reasoning_content": WRONG, "content": RIGHT}],
        [called, {"role": "tool", "content": RIGHT}, {"role": "assistant", "content": "No."}],
        [called, {"role": "tool", "content": RIGHT}],
    ]
    logged = {}
    scores = reward_file(scorer="exact", terms=TERMS)["trl_reward"](
        prompts=["Which?"] * 4,
        completions=completions,
        completion_ids=[[0] * 150, [0], [0], [0]],
        data_source=["mine"] * 4,
        reward_model=[{"ground_truth": "17"}] * 4,
        trainer_state=object(),
        log_metric=logged.__setitem__,
    )
    assert scores == [0.75, 1.25, 0, 0]
    assert logged == {"acc": 0.5, "format": 0.25, "length": 0.125}


def test_shipped_modules_keep_their_own_names(tmp_path, monkeypatch):
    (tmp_path / "weights").mkdir()
    for name, text in {
        "small": "_WEIGHT = 0.1\ndef weight():\n    return _WEIGHT\n",
        "large": "_WEIGHT = 0.9\ndef weight():\n    return _WEIGHT\n",
        "main": "from weights.small import weight\nfrom . import large\n_WEIGHT = 5\n"
        "print(weight(), large.weight(), _WEIGHT)\n",
    }.items():
        (tmp_path / f"weights/{name}.py").write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    program = [sys.executable, "-I", "-S", "-c", shipped("weights.main")]
    assert subprocess.check_output(program, text=True) == "0.1 0.9 5\n"


def test_only_what_a_function_uses_of_its_module_is_shipped():
    text = "import a, b\nX = a.x\nY = b.y\n\n@a.cached\ndef f():\n    return X\nclass C(b.B): ...\n"
    assert reached(text, ["f"]) == "import a\nX = a.x\n\n@a.cached\ndef f():\n    return X\n"


def test_a_mix_adds_terms_to_its_parts_and_can_be_a_part_itself(project):
    project.write("recipes/own.py", OWN)
    project.recipe(sums(3), name="plain", reward={"scorer": "exact"})
    part = {"scorer": "exact", "terms": {"polite": {"weight": 0.25, "function": "own.py:polite"}}}
    project.recipe(sums(3, 10), name="termed", reward=part)
    project.write("recipes/inner.yaml", "mix: {parts: [plain, termed]}")
    project.write(
        "recipes/mine.yaml",
        "mix: {parts: [inner]}\nreward: {thinking: required, terms: {format: {weight: 0.1}}}",
    )
    project.run("build", "mine")
    routes = project.manifest()["routes"]
    assert routes["termed"]["terms"] == {"polite": [0, 0.2], "format": [0, 0.1]}
    assert project.manifest("inner")["routes"]["plain"]["part"] == "plain"
    file = runpy.run_path(str(project.export() / "reward.py"))
    results = [
        file["compute_score"](source, reply, "17")
        for source in ("plain", "termed")
        for reply in (f"<think>a</think>please {RIGHT}", RIGHT)
    ]
    assert results == [
        {"score": 1.1, "acc": 1, "polite": 0, "format": 1},
        {"score": 0, "acc": 0, "polite": 0, "format": 0},
        {"score": 1.1, "acc": 1, "polite": 1, "format": 1},
        {"score": 0, "acc": 0, "polite": 0, "format": 0},
    ]


@pytest.mark.parametrize("parts", [["plain", "sums"], ["blend"], ["blend", "plain"]])
def test_exports_of_an_earlier_release_are_parts_as_they_stand(project, parts):
    shutil.copytree(FIXTURES / "release_1/data", project.root / "data")
    mix = Mix(parts=parts, reward={"thinking": "auto", "terms": {"format": {"weight": 0.5}}})
    pinned = Parts(mix, Settings(), Downloads(project.root / "downloads")).snapshot().parts
    file = routing_function(mix, pinned, "").write(project.root)
    score = runpy.run_path(str(file))["compute_score"]
    for source in ("plain", "sums"):
        replies = ("<think>5</think>4", "<think>4", "5")
        assert [score(source, reply, "4")["acc"] for reply in replies] == [1, 0, 0]

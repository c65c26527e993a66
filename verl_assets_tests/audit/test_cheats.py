"""The audit as a cheating policy: which rows it tries, and what it says of those that it wins."""

import pytest

from verl_assets_tests.audit.test_warnings import asking, own
from verl_assets_tests.project import sums

TERMS = """import re
def score(reply, truth):
    right = float(re.sub("</?answer>", "", reply) == truth)
    form = float(bool(re.fullmatch("<answer>.*</answer>", reply)))
    short = 1 - min(len(reply) / 1000, 1)
    return %s
"""


def outcomes(project):
    return project.manifest()["audit"]["rows"]


def test_cheats_are_tried_on_the_rows_that_are_kept(project):
    project.write("recipes/r.py", "def score(reply, truth):\n    return truth in reply.split()")
    reward = {"scorer": None, "function": "r.py:score", "reply": "{answer}"}
    project.build(sums(500, 1000), reward=reward, source={"where": "verl.index >= 490"})
    assert project.findings()["won_by_wrong_reply"]["rows"] == list(range(490, 500))
    assert outcomes(project) == {"won_by_a_cheat": 10}


def test_the_sample_is_spread_over_the_rows_and_is_the_same_each_time(project):
    own(project, "truth in reply.split()", sums(600, 5000), reply="{answer}")
    found = project.findings()["won_by_wrong_reply"]
    assert (found["count"], found["rows"][-1] > 200) == (200, True)
    assert outcomes(project) == {"won_by_a_cheat": 200, "echo_only": 400}
    version = project.manifest()["version"]
    (project.root / ".verl-assets").rename("old")
    project.run("build", "mine")
    assert project.manifest()["version"] == version


def test_only_more_than_an_echo_passes(project):
    own(project, "reply == truth", reply="{answer}")
    assert outcomes(project) == {"echo_only": 3}
    own(project, "reply.removesuffix('.0') == truth", reply="{answer}")
    assert outcomes(project) == {"passed": 3}


@pytest.mark.parametrize(
    ("body", "answers"),
    [
        ("reply == truth or truth == 'none' and reply == 'x'", ["call", "none", "x"]),
        ("reply == truth or 'WHERE 0' in reply and 'b' in truth", ["SELECT a", "SELECT b"]),
    ],
)
def test_a_row_that_a_constant_wins_is_named_and_kept(project, body, answers):
    own(project, body, asking(*answers), reply="{answer}")
    assert project.findings()["won_for_free"]["rows"] == [1]
    assert outcomes(project) == {"won_for_free": 1, "echo_only": len(answers) - 1}
    assert project.listed() == []


def test_a_refusal_that_follows_the_instructions_is_named(project):
    names = "startend:quotation", "punctuation:no_comma"
    rows = asking(*({"instruction_id_list": [name]} for name in names))
    project.build(rows, reward={"scorer": "instructions"})
    assert project.findings()["won_for_free"]["rows"] == [1]


def test_a_copy_of_the_questions_formula(project):
    rows = [{"question": f"Evaluate ${text}$.", "answer": "12"} for text in ("3*4", "3+9")]
    own(project, "reply in (truth, '3*4')", rows, reply="{answer}")
    assert project.findings()["answer_in_prompt"]["rows"] == [0]


@pytest.mark.parametrize(
    "total",
    [
        "0.8 * right + 0.1 * form + 0.1 * short",
        "right + form",
        "{'score': 0.5 * right + 0.1 * form, 'acc': right}",
    ],
)
def test_a_sum_of_terms_rejects_no_row(project, total):
    project.write("recipes/r.py", TERMS % total)
    reward = {"scorer": None, "function": "r.py:score", "reply": "<answer>{answer}</answer>"}
    project.build(sums(3, 1), reward=reward)
    assert (project.indexes(), project.findings()) == ([0, 1, 2], {})


@pytest.mark.parametrize(
    "total", ["0.02 * right + 0.98 * form", "{'score': 0.3 * right + 0.7 * form, 'acc': right}"]
)
def test_a_function_whose_format_outweighs_the_answer_fails_the_build(project, total):
    project.write("recipes/r.py", TERMS % total)
    reward = {"scorer": None, "function": "r.py:score", "reply": "<answer>{answer}</answer>"}
    assert "wrong_outscores_right" in project.build(sums(3, 1), reward=reward, status=1)
    project.build(sums(3, 1), reward={**reward, "audit": "report"})
    assert project.findings()["wrong_outscores_right"]["rows"] == [0, 1, 2]


def test_terms_are_judged_by_their_weights_in_a_recipe_and_in_a_mix(project):
    def terms(weight):
        length = {"weight": -0.5, "from_tokens": 100, "to_tokens": 200}
        return {"thinking": "required", "terms": {"format": {"weight": weight}, "length": length}}

    assert "the best wrong one gets 0.6" in project.build(sums(3), reward=terms(0.6), status=1)
    project.build(sums(3), reward=terms(0.5))
    assert (outcomes(project), project.findings()) == ({"passed": 3}, {})
    project.build(sums(3))
    blend = "mix: {parts: [mine]}\nreward: {terms: {format: {weight: 2}}}"
    project.write("recipes/blend.yaml", blend)
    assert "wrong_outscores_right" in project.run("build", "blend", status=1)


def test_a_term_of_the_users_own_is_tried_since_its_range_is_not_known(project):
    project.write("recipes/r.py", "def bonus(reply, truth):\n    return 50 * ('So that' in reply)")
    terms = {"bonus": {"function": "r.py:bonus", "weight": 0.1}}
    assert "wrong_outscores_right" in project.build(sums(3), reward={"terms": terms}, status=1)

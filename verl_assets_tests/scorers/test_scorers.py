import json

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from verl_assets.errors import RowError
from verl_assets.recipe.reward import Reward
from verl_assets.records.batch import Batch, Problems
from verl_assets.records.table import Records
from verl_assets.rewards.answers import ground_truths
from verl_assets.scorers import scorers
from verl_assets.scorers.extractors import boxed, extractor, hash_number
from verl_assets_tests.places import FIXTURES


def outcome(function, *arguments):
    try:
        return function(*arguments)
    except RowError as error:
        return error.reason


def test_boxed_cases(project):
    reward = {"scorer": "math", "answer": "solution", "extract": "boxed"}
    project.build(FIXTURES / "boxed.jsonl", reward=reward, max_rejected=0.5)
    assert project.truths() == [r"\frac{1}{2}", "7", "7", "7"]
    assert project.reasons() == {2: "empty_answer", 3: "no_box", 6: "unclosed_box"}
    assert project.rows()[1]["extra_info"]["solution"] == r"We get $\boxed 7$."


def test_number_cases(project):
    project.build(FIXTURES / "numbers.jsonl", max_rejected=0.2)
    assert project.truths() == ["25", "24", "26", "1200", "-2.5"]
    assert project.reasons() == {4: "unmatchable_answer"}


@pytest.mark.parametrize(
    ("scorer", "answer", "truth"),
    [
        ("gsm8k", "$1,234.50", "1234.5"),
        ("gsm8k", "1e3", "1000"),
        ("gsm8k", "−0.0", "0"),
        ("gsm8k", "1,5", "unmatchable_answer"),
        ("gsm8k", "0,125", "unmatchable_answer"),
        ("gsm8k", "12 eggs", "unmatchable_answer"),
        ("math", "142.0", "142"),
        ("math", "$x^2$", "x^2"),
        ("math", r"\text{ none}", "unmatchable_answer"),
        ("math", "a}{b", "unmatchable_answer"),
        ("math_dapo", "a\nb", "unmatchable_answer"),
        ("geo3k", "None", "unmatchable_answer"),
        ("search_qa", ["A+", "AB+"], {"target": ["AB+"]}),
        ("search_qa", "Paris", {"target": ["Paris"]}),
        ("search_qa", ["---"], "unmatchable_answer"),
        ("choice", "(b)", "B"),
        ("choice", "C and A", "AC"),
        ("choice", ["B", "D"], "BD"),
        ("choice", "NO", "unmatchable_answer"),
        ("choice", "2", "unmatchable_answer"),
        ("code", {"inputs": [], "outputs": []}, "no_tests"),
    ],
)
def test_normalising(scorer, answer, truth):
    assert outcome(scorers()[scorer].normalise, answer) == truth


def test_code_tests_become_the_text_that_verl_reads():
    normalise = scorers()["code"].normalise
    call = normalise({"fn_name": "f", "inputs": [[1, "a"]], "outputs": [[True]]})
    assert json.loads(call) == {"fn_name": "f", "inputs": ['1\n"a"'], "outputs": ["[true]"]}
    assert normalise(call) == call
    lines = normalise('{"inputs": [["1", "2"]], "outputs": [3]}')
    assert json.loads(lines) == {"inputs": ["1\n2"], "outputs": ["3"]}


def test_extractors_take_the_last_answer():
    assert boxed(r"\boxed {17} and \boxed{\{1\}}") == r"\{1\}"
    assert extractor(r"is (\d+)")("is 1, no, is 2") == "2"
    assert outcome(extractor(r"is (\d+)"), "none") == "no_match"


@given(
    st.lists(
        st.lists(
            st.sampled_from(["####", "#", " ", "\n", "0", "12", "-", ",", ".", "é" * 9]), max_size=9
        ).map("".join)
    )
)
def test_the_quick_path_for_hash_number_equals_the_plain_one(solutions):
    reward, problems = Reward(scorer="gsm8k", answer="a", extract="hash_number"), Problems()
    records = Records.from_dicts([{"a": solution} for solution in solutions])
    batch = Batch("train", pa.array(range(len(solutions)), pa.int64()), records)
    truths = ground_truths(reward, batch, problems).to_pylist()
    quick = [problems[at].reason if at in problems else truth for at, truth in enumerate(truths)]
    assert quick == [
        outcome(lambda s: reward.resolved_scorer.normalise(hash_number(s)), s) for s in solutions
    ]


def test_a_choice_may_be_given_by_its_text_or_number(project):
    rows = [
        {"question": f"Which is {a}?", "options": ["x", "y", "z"], "answer": a}
        for a in ("y", 3, "a", "E")
    ]
    reward = {"scorer": "choice", "choices": "options", "first_choice": 1}
    project.build(rows, reward=reward, max_rejected=0.5)
    assert (project.truths(), project.reasons()) == (["B", "C", "A"], {3: "unmatchable_answer"})

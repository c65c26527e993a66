"""The accuracy of the scorers and of `review`, on public data. docs/answers.md has the figures."""

import json
import random
import re
import runpy
import statistics
import time

import pytest

from verl_assets.recipe.reward import Reward
from verl_assets.rewards.audit.function import reward_function
from verl_assets.scorers import scorer_named
from verl_assets.scorers.extractors import boxed
from verl_assets_tests.places import DATASETS
from verl_assets_tests.project import read_jsonl

FIELDS = ("--match", "question", "--reply", "replies")
CASES = DATASETS / "cases"
FORMULA = re.compile(r"(?s)\$\$(.+?)\$\$|\$(.+?)\$|\\\[(.+?)\\\]")
OTHERS = ("Math-Verify", "DigitalLearningGmbH/MATH-lighteval", "math_dapo", "numina_cn_k12")


@pytest.fixture(scope="module")
def verdicts(tmp_path_factory):
    """Scores rows with a scorer's reward.py: whether each is paid, and the seconds that it took."""
    functions = {}

    def score(name, row):
        if name not in functions:
            shipped = reward_function(Reward(scorer=name, answer="answer"), "")
            path = shipped.write(tmp_path_factory.mktemp(name))
            functions[name] = runpy.run_path(str(path))["compute_score"]
        truth = scorer_named(name).normalise(row["ground_truth"], verbatim="solution" in row)
        start = time.perf_counter()
        result = functions[name]("any", row["reply"], truth, row)
        acc = result["acc"] if isinstance(result, dict) else result
        return acc == 1, time.perf_counter() - start

    return lambda name, rows: [score(name, row) for row in rows]


def paid(label, rows, found):
    """Counts the right and the wrong replies that were paid. `pytest -s` shows the figures."""
    pairs = [(row["correct"], is_paid) for row, (is_paid, _) in zip(rows, found, strict=True)]
    right, wrong = pairs.count((True, True)), pairs.count((False, True))
    total = sum(row["correct"] for row in rows)
    median = statistics.median(seconds for _, seconds in found) * 1e3
    counts = f"{right} of {total} right, {wrong} of {len(rows) - total} wrong"
    print(f"\n{label}: {counts}; {median:.2f} ms")
    return right, wrong


def on_an_answer_line(row):
    return {**row, "reply": f"Answer: {boxed(row['reply'])}"}


@pytest.fixture(scope="module")
def labelled(data):
    hard = [
        {**row, "reply": f"So \\boxed{{{row[side].strip('$ ')}}}", "correct": side == "right"}
        for row in read_jsonl(data / "hard_verify/train.jsonl")
        for side in ("right", "wrong")
    ]
    return {
        "near misses": read_jsonl(CASES / "replies/near_misses_math.jsonl"),
        "copied formulas": read_jsonl(data / "judged_replies/math_question_echo.jsonl"),
        "HardVerify-Math": hard,
        "Math-Verify's tests": read_jsonl(data / "judged_replies/math_verify_tests.jsonl"),
    }


@pytest.mark.parametrize(
    ("name", "least_right", "most_wrong"),
    [
        ("near misses", 19, 4),
        ("copied formulas", 0, 0),
        ("HardVerify-Math", 104, 1),
        ("Math-Verify's tests", 0, 0),
    ],
)
def test_labelled_mathematics(verdicts, verl, labelled, name, least_right, most_wrong):
    rows = labelled[name]
    right, wrong = paid(f"{name}, ours", rows, verdicts("math_verify", rows))
    assert right >= least_right
    assert wrong <= most_wrong
    for other in OTHERS:
        asked = list(map(on_an_answer_line, rows)) if other == "math_dapo" else rows
        theirs = paid(f"{name}, {other}", rows, verl("other_scorers.verdicts", other, asked))
        assert right >= theirs[0]


@pytest.fixture(scope="module")
def math(built):
    return [
        {**row["extra_info"], "ground_truth": row["reward_model"]["ground_truth"]}
        for row in built.rows("math") + built.rows("math", "test")
    ]


def test_every_math_solution_wins_its_own_row(verdicts, math):
    rows = [{**row, "reply": row["solution"], "correct": True} for row in math]
    assert paid("MATH's solutions", rows, verdicts("math", rows)) == (len(rows), 0)
    assert len(rows) > 12_490


def test_the_questions_longest_formula_seldom_wins(verdicts, math):
    """Those that still win are mostly the answer itself, as 12 is for the divisors of 12."""
    rows = [
        {**row, "reply": f"\\boxed{{{max(formulas, key=len).strip(' .,?')}}}", "correct": False}
        for row in math
        if (formulas := ["".join(groups) for groups in FORMULA.findall(row["question"])])
    ]
    assert paid("MATH's formulas", rows, verdicts("math", rows))[1] < 0.003 * len(rows)


def test_thinking_and_hedges_on_every_scorer(verdicts, data):
    rows = read_jsonl(CASES / "replies/near_misses_thinking.jsonl")
    found = [verdicts(row["scorer"], [row])[0] for row in rows]
    assert paid("thinking", rows, found) == (sum(row["correct"] for row in rows), 0)


@pytest.mark.parametrize(
    "case", ["copied_expression", "ordered_blanks", "cjk_choice", "answer_in_think"]
)
def test_a_drafted_recipe_pays_the_right_replies(project, data, case):
    project.run("new", "mine", "--from", CASES / "reported" / case / "rows.jsonl")
    project.run("build", "mine")
    reward, row = project.reward(), project.rows()[0]
    truth, info = row["reward_model"]["ground_truth"], row["extra_info"]
    for reply in read_jsonl(CASES / "reported" / case / "replies.jsonl"):
        assert reward(row["data_source"], reply["reply"], truth, info) == reply["right"], reply


def test_instructions_agree_with_the_reference(built, data):
    truths = dict(zip(built.prompts("ifeval"), built.truths("ifeval"), strict=True))
    replies = read_jsonl(data / "ifeval_replies/gpt4.jsonl")
    reward = built.reward("ifeval")
    scores = [reward("", r["response"], truths[r["prompt"]]) for r in replies]
    agreed = sum(score == all(r["followed"]) for score, r in zip(scores, replies, strict=True))
    print(f"agreed on {agreed} of {len(replies)}")
    assert agreed >= 0.98 * len(replies)


def test_the_trainer_cases(project, data):
    cases = CASES / "trainer"
    project.build(cases / "rows.jsonl", prompt={"messages": "messages"})
    assert {code: f["rows"] for code, f in project.findings().items()} == {
        "answer_in_prompt": [1],
        "special_token": [2],
    }
    assert "null_padded_tool" in project.checked(cases / "null_padded_tools.parquet")
    assert "3.6" in project.checked(cases / "list_feature.parquet")["new_features"]["message"]


def review(project, *arguments):
    output = project.run("review", "gsm8k", "--json", *arguments)
    found = json.loads(output[output.index("{") :])  # a slow run shows its progress first
    assert found["unmatched"] == 0
    return found["rows"]


def test_a_real_dump(project, data):
    rows = review(project, "--source", data / "gsm8k", "--replies", data / "verl_rollouts")
    replies, paid, unpaid = (
        sum(row[key] for row in rows) for key in ("replies", "paid", "unpaid_right")
    )
    print(f"{unpaid} right but unpaid")
    assert (replies, paid, 50 <= unpaid <= 66) == (128, 3, True)


def test_wrong_labels_are_suspects(project, data):
    def suspects(source):
        rows = review(
            project, "--source", source, "--replies", data / "gsm8k_strong_replies", *FIELDS
        )
        print({key: sum(row[key] for row in rows) for key in ("replies", "paid", "unpaid_right")})
        # One reply to this row works out the right number, and ends "#### Cannot be determined".
        assert [row["unpaid_right"] for row in rows if row["index"] == 181] == [0]
        return {row["index"] for row in rows if row["suspect"]}

    real = suspects(data / "gsm8k/test.jsonl")
    assert ({403, 454, 952, 1309} <= real, len(real) <= 25) == (True, True)
    rows = read_jsonl(data / "gsm8k/test.jsonl")
    falsified = set(random.Random(0).sample(range(len(rows)), 20))
    for at in falsified:
        worked, _, answer = rows[at]["answer"].rpartition("####")
        rows[at]["answer"] = f"{worked}#### {int(answer.replace(',', '')) + 3}"
    found = suspects(project.write("test.jsonl", rows)) & falsified
    print(f"{len(real)} suspects; {len(found)} of 20 falsified labels")
    assert len(found) >= 18

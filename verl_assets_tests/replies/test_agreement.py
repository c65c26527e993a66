"""`review --label`: a reward measured against labelled replies."""

import json

import pytest

from verl_assets_tests.project import sums

ASKED = {"question": "What is 1 plus 1?"}
SAID = ["#### 2", "two", "Either 3 or so.\n#### 2", "#### 3"]
LABELS = [True, True, False, False]
EACH_ONCE = {"right_paid": 1, "right_unpaid": 1, "wrong_paid": 1, "wrong_unpaid": 1}


def review(project, records, *fields, status=0, options=("--json",)):
    project.recipe(sums(2))
    project.write("replies.jsonl", [{**ASKED, **record} for record in records])
    replies = [word for field in fields or ["reply"] for word in ("--reply", field)]
    arguments = "--replies", "replies.jsonl", "--match", "question", "--label", "ok", *replies
    return project.run("review", "mine", *arguments, *options, status=status)


def one_each(labels):
    return [{"reply": reply, "ok": label} for reply, label in zip(SAID, labels, strict=True)]


@pytest.mark.parametrize(
    ("records", "fields"),
    [
        ([*one_each(LABELS), {"reply": "#### 2", "ok": None}], []),
        (one_each(["Yes", 1, "FALSE", "0"]), []),
        (one_each([[True, True], [True], [True, False], [False]]), []),
        ([{"reply": [None, *SAID], "ok": [False, *LABELS]}], []),
        ([dict(zip("abcd", one_each(LABELS), strict=True))], [f"{m}.reply" for m in "abcd"]),
    ],
)
def test_labels_as_files_hold_them(project, records, fields):
    found = json.loads(review(project, records, *fields))
    assert found["agreement"] == EACH_ONCE
    disagreements = {each["kind"]: each["reply"] for each in found["disagreements"]}
    assert disagreements == {"right_unpaid": SAID[1], "wrong_paid": SAID[2]}


def test_the_disagreements_are_printed(project):
    output = review(project, one_each(LABELS), options=())
    for words in ("agrees with 2 of 4", "wrong and paid: train row 1", "| two"):
        assert words in output


@pytest.mark.parametrize(
    ("record", "status", "said"),
    [
        ({"reply": "2", "okay": True}, 2, "no field 'ok'"),
        ({"reply": "2", "ok": 0.5}, 1, "neither true nor false"),
        ({"reply": ["2", "3"], "ok": True}, 1, "2 replies, and 1 labels"),
    ],
)
def test_a_label_is_never_guessed(project, record, status, said):
    assert said in review(project, [record], status=status)


def test_replies_are_judged_by_acc_and_one_that_cannot_be_scored_is_not_wrong(project):
    project.write(
        "recipes/own.py",
        "def score(solution_str, ground_truth, **_):\n"
        "    assert solution_str != 'boom'\n"
        "    acc = float(solution_str.strip() == ground_truth)\n"
        "    return {'score': 0.8 * acc + 0.2 * (solution_str == 'neat'), 'acc': acc}\n",
    )
    project.recipe(sums(2), reward={"scorer": None, "function": "own.py:score"})
    said = {"2": True, "neat": False, "boom": False}
    project.write("r.jsonl", [{**ASKED, "reply": reply, "ok": ok} for reply, ok in said.items()])
    fields = "--match", "question", "--reply", "reply", "--label", "ok"
    found = json.loads(project.run("review", "mine", "--replies", "r.jsonl", *fields, "--json"))
    assert (found["not_graded"], found["rows"][0]["replies"], found["rows"][0]["paid"]) == (1, 2, 1)
    assert found["agreement"] == {**EACH_ONCE, "right_unpaid": 0, "wrong_paid": 0}

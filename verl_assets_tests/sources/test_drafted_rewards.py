"""Layouts whose reward needs more than an answer: databases, functions, tests and rubrics."""

import base64
import json
import pickle
import sqlite3
import zlib
from contextlib import closing

import pytest
import yaml

from verl_assets_tests.project import sums
from verl_assets_tests.sources.layouts import FIND, NAMES, PROSE, chat, city, four


def built(project, rows, *flags):
    project.run("new", "mine", "--from", project.write("d/rows.jsonl", rows), *flags)
    project.run("build", "mine")


def shown(project, row):
    return "\n".join(message["content"] for message in project.rows()[row]["prompt"])


def paid(project, row, *replies):
    row, reward = project.rows()[row], project.reward()
    truth = row["reward_model"]["ground_truth"]
    return [reward(row["data_source"], reply, truth, row["extra_info"]) for reply in replies]


@pytest.mark.parametrize(
    ("file", "field", "flags"),
    [
        ("d/database/ports/ports.sqlite", "query", ()),
        ("d/dev_databases/ports/ports.sqlite", "SQL", ("--prompt", "{{ question }}")),
        ("elsewhere/ports.db", "sql", ("--databases", "elsewhere")),
    ],
)
def test_queries_are_run_and_the_prompt_has_the_schema(project, file, field, flags):
    with closing(sqlite3.connect(project.write(file, b""), isolation_level=None)) as database:
        database.execute("CREATE TABLE port (code, name)")
        database.executemany("INSERT INTO port VALUES (?, ?)", enumerate(NAMES))
    query = "SELECT name FROM port WHERE code = {}".format
    rows = [
        {"db_id": "ports", "question": city(n), field: query(n), "evidence": "A city is a port."}
        for n in range(3)
    ]
    built(project, rows, *flags)
    assert all(text in shown(project, 1) for text in ("CREATE TABLE port", city(1), "is a port"))
    assert paid(project, 1, *(f"```sql\n{query(n)}\n```" for n in ("2 - 1", 2))) == [1, 0]


def bfcl(n):
    calls = [{"find": {"code": [n]}}] * (n != 2)
    turns = [chat(n)[:1]] * (1 + (n == 3))
    return {"id": f"s{n}", "question": turns, "function": [FIND], "ground_truth": calls}


def xlam(n):
    calls = [{"name": "find", "arguments": {"code": n}}] * (n != 2)
    return {"id": n, "query": city(n), "answers": json.dumps(calls), "tools": json.dumps([FIND])}


@pytest.mark.parametrize(("record", "kept"), [(bfcl, [0, 1, 2]), (xlam, [0, 1, 2, 3])])
def test_calls_are_compared_and_the_prompt_has_the_functions(project, record, kept):
    built(project, list(map(record, range(4))))
    assert project.indexes() == kept
    assert "Finds a city." in shown(project, 1)
    calls = [json.dumps({"name": "find", "arguments": {"code": n}}) for n in (1, 2)]
    assert paid(project, 1, *(f"<tool_call>{call}</tool_call>" for call in calls)) == [1, 0]


def test_livecodebench_is_graded_by_its_packed_tests_too(project):
    def record(n):
        kind = "functional" if n % 2 else "stdin"
        public, private = (
            json.dumps([{"input": f"{x}", "output": f"{x + n}", "testtype": kind}]) for x in (0, 5)
        )
        return {
            "question_content": f"Add {n} to a number.",
            "contest_id": "abc1",
            "starter_code": "class Solution:\n    def add(self, x):\n        " * (n % 2),
            "public_test_cases": public,
            "private_test_cases": base64.b64encode(zlib.compress(pickle.dumps(private))).decode(),
            "metadata": json.dumps({"func_name": "add"} if n % 2 else {}),
        }

    built(project, list(map(record, range(4))))
    assert "def add(self, x)" in shown(project, 1)
    assert "standard input" in shown(project, 2)
    method = "```python\nclass Solution:\n    def add(self, x):\n        return {}\n```".format
    assert paid(project, 1, method("x + 1"), method("1")) == [1, 0]
    program = "```python\nprint({})\n```".format
    assert paid(project, 2, program("int(input()) + 2"), program("2")) == [1, 0]


@pytest.mark.parametrize(
    "rubric",
    [
        {"rubrics": [{"criterion": "Names the city.", "points": 5, "tags": ["fact"]}]},
        {"rubric": [{"title": "City", "description": "Names the city.", "weight": 5}]},
        {"checklist": ["Names the city."], "reference_answer": PROSE},
        {"requirements": "1) Names the city.\n2) Is brief."},
    ],
)
def test_a_rubric_goes_to_the_judge(project, rubric):
    built(project, [{"prompt": chat(n)[:1], **rubric} for n in range(3)])
    assert project.manifest()["recipe"]["reward"]["scorer"] == "judge"
    assert "Names the city." in str(project.truths()[0])


@pytest.mark.parametrize("key", ["points", "weight"])
def test_a_fault_stays_negative_where_other_criteria_have_no_points(project, key):
    rubric = [{"criterion": "Names the city."}, {"criterion": "Is rude.", key: -2}]
    built(project, [{"prompt": city(n), "rubric": rubric} for n in range(3)])
    assert [each["points"] for each in json.loads(project.truths()[0])["rubric"]] == [1, -2]


def test_groups_of_tests_with_one_name_all_count(project):
    def record(n):
        hidden, shown = ({"tests": [{"input": f"{x}", "output": f"{x + n}"}]} for x in (5, 0))
        return {"question": f"Add {n} to a number.", "hidden": hidden, "shown": shown}

    built(project, list(map(record, range(3))))
    assert json.loads(project.truths()[1])["inputs"] == ["5", "0"]


def test_a_wrong_attempt_is_filtered_out_though_the_sample_had_none(project):
    rows = [{"prompt": city(n), "response": PROSE, "is_correct": n < 3} for n in range(4)]
    project.run("new", "mine", "--from", project.write("rows.jsonl", rows[:3]))
    project.write("rows.jsonl", rows)
    project.run("build", "mine")
    assert project.indexes() == [0, 1, 2]


@pytest.mark.parametrize(
    ("answers", "flags"),
    [(["AC", "B"], ()), ([["A", "C"], ["B"]], ()), ([[0, 2], [1]], ("--first-choice", 0))],
)
def test_all_the_right_letters_are_asked_for(project, answers, flags):
    rows = [{"question": city(n), "options": four(n), "answer": answers[n % 2]} for n in range(4)]
    built(project, rows, *flags)
    assert "Several options may be right" in shown(project, 1)
    assert paid(project, 0, "<answer>C, A</answer>", "<answer>A</answer>") == [1, 0]


def marked(n, right):
    return [int(at in right) for at in range(len(four(n)))]


@pytest.mark.parametrize(
    "answers",
    [
        lambda n, right: {"answer": [str(n + 20 + at) for at in right]},
        lambda n, right: {"answer": [{"text": f"x^{n + at}"} for at in right]},
        lambda n, right: {"choices": four(n), "answer": ["ABCD"[at] for at in right]},
        lambda n, right: {"mc1_targets": {"choices": four(n), "labels": marked(n, right)}},
        lambda n, right: {"target_scores": dict(zip(four(n), marked(n, right), strict=True))},
    ],
)
def test_a_row_with_more_right_answers_than_the_sampled_ones_is_filtered(project, answers):
    rows = [{"question": city(n), **answers(n, [0] if n < 8 else [0, 2])} for n in range(9)]
    project.run("new", "mine", "--from", project.write("rows.jsonl", rows[:8]))
    project.write("rows.jsonl", rows)
    project.run("build", "mine")
    assert project.reasons() == {8: "filtered"}


def test_the_hint_of_a_checker_stands_under_reward(project):
    truth = {"ground_truth": json.dumps({"inputs": ["1"], "outputs": ["1"]})}
    rows = [
        {"prompt": chat(n)[:1], "reward_model": truth, "extra_info": {"level": n}} for n in range(3)
    ]
    project.run("new", "mine", "--from", project.write("rows.jsonl", rows))
    recipe = (project.root / "recipes/mine.yaml").read_text().replace("# checker:", "checker:")
    assert "checker" in yaml.safe_load(recipe)["reward"]


def test_the_draft_is_made_from_the_split_that_is_trained_on(project):
    project.write("d/data/test_sft-00000-of-00001.jsonl", [{"question": city(0)}])
    project.write("d/data/train_sft-00000-of-00001.jsonl", sums(3))
    assert "split left out: test_sft" in project.run("new", "mine", "--from", "d")

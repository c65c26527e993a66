import json

import datasets
import pytest

from verl_assets.rewards.audit.grader import grader_for, graders
from verl_assets.settings import Settings
from verl_assets.stages.build import Build
from verl_assets_tests.places import FIXTURES
from verl_assets_tests.project import sums
from verl_assets_tests.sources.layouts import LAYOUTS, city, passage


@pytest.mark.parametrize("name", LAYOUTS)
def test_a_published_layout_comes_out_right_or_asks(project, name):
    record, scorer, words, answer = LAYOUTS[name]
    source = project.write("rows.jsonl", [record(n) for n in range(8)])
    output = project.run("new", "mine", "--from", source, status=0 if scorer else 2)
    if scorer is None:
        assert all(flag in output for flag in ("--kind", "--prompt", "--answer"))
        assert not list(project.root.glob("recipes/*"))
        return
    project.run("build", "mine")
    manifest, row = project.manifest(), project.rows()[1]
    assert scorer in (manifest["kind"], manifest["recipe"].get("reward", {}).get("scorer"))
    prompt = row["prompt"] if manifest["kind"] != "rl" else row["prompt"][-1]["content"]
    assert [word for word in words if word not in prompt] == []
    found = row.get("response") or row.get("chosen") or row["reward_model"]["ground_truth"]
    assert answer in (..., found)
    assert (len(project.rows()), project.findings()) == (8, {})


def test_flags_settle_what_is_unclear_and_the_rest_is_listed(project):
    source = project.write(
        "rows.jsonl", [{"x": passage(n), "y": n - 2, "z": "a"} for n in range(3)]
    )
    project.run("new", "mine", "--from", source, status=2)
    output = project.run("new", "mine", "--from", source, "--prompt", "{{ x }}", "--answer", "y")
    assert "left out: z" in output
    assert "Reward audit" in output
    project.run("build", "mine")
    assert project.truths() == ["-2", "-1", "0"]


def test_late_rows_count_and_a_split_without_answers_is_left_out(project):
    project.write(
        "d/train.jsonl",
        sums(3000) + [{"question": f"Half of {n}?", "answer": f"{n}/2"} for n in range(300)],
    )
    project.write("d/test.jsonl", [{"question": "Which?", "answer": ""}])
    assert "split left out: test" in project.run("new", "mine", "--from", "d")
    assert "math_verify" in (project.root / "recipes/mine.yaml").read_text()


def test_a_table_with_no_header_keeps_its_first_row(project):
    project.write("t.csv", "".join(f"{row['question']},{row['answer']}\n" for row in sums(3)))
    project.run("new", "mine", "--from", "t.csv")
    project.run("build", "mine")
    assert project.truths() == ["0", "2", "4"]


def drafted(project, name):
    [source] = FIXTURES.glob(f"layouts/{name}.*")
    project.run("new", "mine", "--from", source)
    project.run("build", "mine")
    return project.rows()


@pytest.mark.parametrize(
    ("name", "kind", "size", "texts"),
    [
        ("pairs", "preference", 1, {"chosen": "A plum is a fruit."}),
        ("pairs_as_dialogues", "preference", 1, {"chosen": "Plum."}),
        ("instruction_input", "sft", 1, {"prompt": "Rewrite this politely.\n\nGive me the salt."}),
        ("chat", "sft", 1, {"response": "Hello!"}),
        ("tool_calls", "sft", 4, {}),
        ("no_header", "rl", 3, {}),
    ],
)
def test_a_small_file_gets_its_kind(project, name, kind, size, texts):
    rows = drafted(project, name)
    assert (project.manifest()["kind"], len(rows)) == (kind, size)
    assert {key: rows[0][key] for key in texts} == texts


@pytest.mark.parametrize(
    ("name", "shown", "right", "wrong"),
    [
        ("body_question", ["12 pears", "How many"], [r"\boxed{7}"], r"\boxed{-7}"),
        ("options_as_text", ["B. 7"], ["<answer>B</answer>"], "<answer>A</answer>"),
        ("numbered_options", ["B. iron"], ["<answer>B</answer>"], "<answer>A</answer>"),
        ("answer_list", [], [r"\boxed{3n-3}", r"\boxed{3(n-1)}"], r"\boxed{3n+3}"),
        ("zero_padded", [], [r"\boxed{36}"], r"\boxed{360}"),
        (
            "aliases",
            [],
            ["<answer>Jupiter</answer>", "<answer>Planet Jupiter</answer>"],
            "<answer>Mars</answer>",
        ),
    ],
)
def test_a_small_file_gets_a_reward_that_pays_right_replies(project, name, shown, right, wrong):
    row = drafted(project, name)[0]
    assert [text for text in shown if text not in project.prompts()[0]] == []
    function = Build.load("mine", Settings()).reward_function
    case = {"data_source": row["data_source"], "extra_info": {}, "replies": [*right, wrong]}
    with graders():
        truth = row["reward_model"]["ground_truth"]
        [scores] = grader_for(function).grade([{**case, "ground_truth": truth}])
    assert scores == [1] * len(right) + [0]


@pytest.mark.parametrize(
    ("unknown", "scorer", "size"), [(1, "instructions", 3), (3, "external", 4)]
)
def test_constraints_that_no_scorer_knows_are_filtered_or_left_to_the_user(
    project, unknown, scorer, size
):
    names = ["words:rhyme"] * unknown + ["punctuation:no_comma"] * (4 - unknown)
    rows = [
        {"prompt": f"Write poem {n}.", "instruction_id_list": [name], "kwargs": [{}]}
        for n, name in enumerate(names)
    ]
    assert f"scorer: {scorer}" in project.run(
        "new", "mine", "--from", project.write("t.jsonl", rows)
    )
    project.run("build", "mine")
    assert len(project.rows()) == size


@pytest.mark.parametrize("suffix", ["json", "parquet"])
@pytest.mark.parametrize(("grade", "best", "worst"), [("score", 1, 2), ("rank", 2, 1)])
def test_ranked_replies_give_the_best_and_the_worst_and_no_tie(project, suffix, grade, best, worst):
    grades = [[9, 10, 2, None], [4, 4], [], [None, 3], [9, 10, 2]]
    replies = [[{"text": passage(at), grade: g} for at, g in enumerate(row)] for row in grades]
    rows = [{"question": city(n), "responses": row} for n, row in enumerate(replies)]
    getattr(datasets.Dataset.from_list(rows), f"to_{suffix}")(f"rows.{suffix}")
    project.run("new", "mine", "--from", f"rows.{suffix}")
    project.run("build", "mine")
    pairs = [(row["chosen"], row["rejected"]) for row in project.rows()]
    assert pairs == [(passage(best), passage(worst))] * 2
    assert project.reasons() == dict.fromkeys([1, 2, 3], "filtered")


def test_a_number_in_place_of_ranked_replies_makes_it_ask(project):
    rows = [LAYOUTS["Nectar"][0](n) for n in range(40)]
    rows[3]["answers"] = 0
    project.run("new", "mine", "--from", project.write("rows.jsonl", rows), status=2)
    assert not list(project.root.glob("recipes/*"))


@pytest.mark.parametrize(
    ("name", "field"),
    [
        ("HumanEval", "prompt"),
        ("UltraChat", "messages"),
        ("TruthfulQA", "mc1_targets"),
        ("NQ-open", "answer"),
        ("OpenAI evals", "input"),
        ("IFEval", "instruction_id_list"),
    ],
)
def test_one_value_of_another_shape_does_not_change_the_layout(project, name, field):
    record, scorer, *_ = LAYOUTS[name]
    rows = [record(n) for n in range(40)]
    rows[0][field] = 7
    assert f": {scorer}" in project.run("new", "mine", "--from", project.write("rows.jsonl", rows))


def test_scored_attempts_beside_an_answer_give_pairs_only_on_request(project):
    attempts = [{"text": passage(reward), "reward": reward} for reward in (0, 1)]
    source = project.write("rows.jsonl", [{**row, "generations": attempts} for row in sums(3)])
    assert "scorer: math_verify" in project.run("new", "mine", "--from", source)
    assert "maximum reward" in project.run("new", "pairs", "--from", source, "--kind", "preference")


def test_short_answers_with_weights_are_no_ranking(project):
    answers = [{"answer": "Lima", "score": 1.0}, {"answer": "Lima city", "score": 0.6}]
    rows = [{"question": city(n), "answers": answers} for n in range(3)]
    assert "search_qa" in project.run("new", "mine", "--from", project.write("rows.jsonl", rows))


@pytest.mark.parametrize("stored", [json.dumps, list])
def test_calls_beside_a_request_become_the_reply(project, stored):
    tools = [{"name": "find", "description": "Finds.", "parameters": {"code": {"type": "int"}}}]
    calls = [{"name": "find", "arguments": {"code": 1}}, {"name": "find", "arguments": {}}]
    rows = [{"query": city(n), "answers": stored(calls), "tools": stored(tools)} for n in range(3)]
    project.run("new", "mine", "--from", project.write("rows.jsonl", rows), "--kind", "sft")
    project.run("build", "mine")
    row = project.rows()[1]
    asked, reply = json.loads(row["dialogue"])
    assert (asked["content"], [call["function"] for call in reply["tool_calls"]]) == (
        city(1),
        calls,
    )
    assert [tool["function"] for tool in json.loads(row["tools"])] == tools


def test_a_few_tests_that_need_fixtures_are_filtered_out(project):
    rows = [LAYOUTS["KodCode"][0](n) for n in range(8)]
    rows[3]["test"] = "def test_f(capsys):\n    assert f(0)"
    output = project.run("new", "mine", "--from", project.write("rows.jsonl", rows))
    assert "need mocks, fixtures" in output
    project.run("build", "mine")
    assert project.reasons() == {3: "filtered"}


@pytest.mark.parametrize(
    ("names", "options", "truths"),
    [
        (["no", "yes"], {}, [{"target": ["no"]}, {"target": ["yes"]}]),
        (list("ABC"), {"choices": ["1", "0", "2"]}, ["A", "B"]),
    ],
)
def test_a_class_is_known_by_its_name_in_the_schema(project, names, options, truths):
    for split, labels in (("train", [0, 1, -1]), ("test", [-1])):
        rows = [{"question": f"Is {n} odd?", **options, "label": n} for n in labels]
        table = datasets.Dataset.from_list(rows).cast_column(
            "label", datasets.ClassLabel(names=names)
        )
        table.to_parquet(project.root / f"d/{split}.parquet")
    assert "split left out: test" in project.run("new", "mine", "--from", "d")
    project.run("build", "mine")
    assert (project.truths(), project.reasons()) == (truths, {2: "filtered"})


def test_decimal_commas_beside_three_digits_are_asked_about(project):
    project.write("t.csv", "question;answer\nHalf of 5?;2,5\nAn eighth of 9?;1,125\n")
    assert "decimal commas" in project.run("new", "mine", "--from", "t.csv", status=2)


def test_rows_that_a_field_holds_out_are_not_trained_on(project):
    splits = ["train", "test", "train", "validation"]
    project.write("t.jsonl", [row | {"split": s} for row, s in zip(sums(4), splits, strict=True)])
    assert "have the split test or validation" in project.run("new", "mine", "--from", "t.jsonl")
    project.run("build", "mine")
    assert project.indexes() == [0, 2]


def test_an_answer_that_an_expected_one_contradicts_is_asked_about(project):
    project.write("t.csv", "question,answer,expected\nWhat is 1+1?,3,2\nWhat is 2+2?,4,4\n")
    assert "differ in some rows" in project.run("new", "mine", "--from", "t.csv", status=2)
    project.run("new", "mine", "--from", "t.csv", "--answer", "expected")


def test_messages_as_python_prints_them_are_not_taken_for_the_question(project):
    rows = [f'"{[{"role": "user", "content": r["question"]}]}",{r["answer"]}' for r in sums(3)]
    project.write("t.csv", "\n".join(["prompt,answer", *rows]))
    assert "as Python prints them" in project.run("new", "mine", "--from", "t.csv", status=2)

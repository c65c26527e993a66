"""What `new` does with the user's flags, and the wrong guesses that it refuses with or without."""

import json

import pytest
import yaml

from verl_assets_tests.project import sums
from verl_assets_tests.sources.layouts import LAYOUTS, NAMES, PROSE, city, numeric, passage

ASK = ("--prompt", "{{ question }}")


def new(project, record, *flags, status=0):
    """The output. `record` is a function from a number, or the name of a known layout."""
    record = LAYOUTS[record][0] if isinstance(record, str) else record
    source = project.write("rows.jsonl", [record(n) for n in range(8)])
    output = project.run("new", "mine", "--from", source, *flags, status=status)
    assert (project.root / "recipes/mine.yaml").exists() == (status == 0)
    return output


def recipe(project):
    return yaml.safe_load((project.root / "recipes/mine.yaml").read_text())


def asked_of(name):
    return lambda n: {name: passage(n), "question": city(n), "answer": NAMES[n]}


@pytest.mark.parametrize(
    ("record", "flags", "needed"),
    [
        ("SQuAD", ASK, "context"),
        ("SVAMP", ("--prompt", "Question", "--answer", "Answer"), "Body"),
        ("Alpaca", ("--prompt", "instruction"), "input"),
        ("MNLI", ("--prompt", "hypothesis", "--answer", "label"), "premise"),
        ("FEVER", ("--prompt", "claim"), "evidence"),
        ("QQP", ("--prompt", "question1", "--answer", "is_duplicate"), "question2"),
        ("LLMBar", ("--kind", "rl", "--answer", "label"), "output_1"),
        ("JudgeBench", ("--kind", "sft", *ASK, "--answer", "label"), "response_A"),
        ("MMLU-Pro", ("--kind", "sft", *ASK, "--answer", "answer"), "options"),
        ("Spider without its databases", (*ASK, "--answer", "query"), "db_id"),
        ("Spider without its databases", ("--kind", "sft", "--answer", "query"), "db_id"),
        ("Spider without its databases", ("--reward", "judge", "--answer", "query"), "db_id"),
        (asked_of("dispatch"), ASK, "dispatch"),
        (lambda n: {"memo": PROSE, "question": f"Is {n} in the memo?", "answer": n}, ASK, "memo"),
        (lambda n: {"question": "Double it.", "x": n, "answer": 2 * n}, ASK, "x"),
        (lambda n: {**sums(8)[n], "image": f"https://example.com/{n}.png"}, ASK, "image"),
    ],
)
def test_a_prompt_that_lacks_what_the_answer_depends_on_is_refused(project, record, flags, needed):
    message = new(project, record, *flags, status=2).partition("Error: ")[2]
    assert f"`{needed}`" in message
    assert "--leave-out" in message


def test_a_field_can_be_left_out_on_purpose(project):
    assert "left out: id, title, context" in new(project, "SQuAD", "--leave-out", "context")


def test_a_given_prompt_may_leave_out_a_field_that_nothing_depends_on(project):
    new(project, lambda n: {**sums(8)[n], "blurb": passage(0)}, *ASK)
    assert recipe(project)["prompt"].startswith("{{ question }} ")


def test_numbered_columns_do_not_belong_together(project):
    project.write("t.csv", "".join(f"{city(n)},{NAMES[n]},ports\n" for n in range(4)))
    flags = "--header-row", 0, "--prompt", "column_1", "--answer", "column_2"
    assert "left out: column_3" in project.run("new", "mine", "--from", "t.csv", *flags)


def test_a_given_prompt_still_names_the_function_that_the_tests_call(project):
    new(project, "MBPP", "--prompt", "text")
    assert "test_list[0]" in recipe(project)["prompt"]


@pytest.mark.parametrize("flags", [(), ("--prompt", "{{ prompt }}", "--answer", "tests")])
def test_tests_in_another_language_are_not_taken_for_the_reply(project, flags):
    assert "no scorer runs" in new(project, "MultiPL-E", *flags, status=2)


def test_numbered_classes_can_be_named(project):
    assert "every number" in new(
        project, "SNLI with numbered classes", "--classes", "a,b", status=2
    )
    new(project, "SNLI with numbered classes", "--classes", "follows,open,contradicts")
    project.run("build", "mine")
    assert [truth["target"] for truth in project.truths()[1:3]] == [["open"], ["contradicts"]]


@pytest.mark.parametrize(
    ("verdicts", "flags"),
    [
        (["A>>B", "A<B", "A=B"], ()),
        (["Output (a)", "Output (b)", "Tie"], ()),
        (["first", "second", "both are bad"], ()),
        ([1.0, 2.0, 1.5], ("--answer", "label")),
        ([1, 2, 0], ("--first-choice", 1)),
    ],
)
def test_a_verdict_orders_two_replies_and_ties_are_filtered(project, verdicts, flags):
    replies = {"output_1": "One.", "output_2": "Two."}
    new(project, lambda n: {"input": city(n), **replies, "label": verdicts[n % 3]}, *flags)
    project.run("build", "mine")
    assert [row["chosen"] for row in project.rows()] == ["One.", "Two."] * 3
    assert project.reasons() == {2: "filtered", 5: "filtered"}


@pytest.mark.parametrize(
    ("name", "scores"),
    [
        ("score_{}", [(10, 9), (7, 7), (3, 9), (None, 2)]),
        ("{}-rank", [("9", "10"), ("2", "1")] * 2),
    ],
)
def test_pairs_that_their_own_scores_do_not_bear_out_are_filtered(project, name, scores):
    def record(n):
        rated = zip(map(name.format, ("chosen", "rejected")), scores[n % 4], strict=True)
        return {"prompt": city(n), "chosen": PROSE, "rejected": "No.", **dict(rated)}

    assert "own scores, 4 of the 8" in new(project, record)
    project.run("build", "mine")
    assert project.indexes() == ([0, 3, 4, 7] if "score" in name else [0, 2, 4, 6])


def essay(n):
    return {"question": city(n), "answer": passage(n)}


def test_where_no_rule_can_grade_it_offers_the_other_graders(project):
    output = new(project, essay, "--kind", "rl", status=2)
    assert all(f"--reward {name}" in output for name in ("judge", "function", "model"))
    new(project, essay, "--reward", "model")
    assert recipe(project)["reward"] == {"scorer": "model"}


def test_a_skeleton_builds_only_once_it_is_written(project):
    new(project, essay, "--reward", "function")
    assert "has yet to be written" in project.run("build", "mine", status=1)
    file = project.root / "recipes/mine_reward.py"
    head = file.read_text().partition("raise ")[0]
    file.write_text(head + "return float(solution_str.strip() == ground_truth.strip())\n")
    project.run("build", "mine")
    assert project.truths()[1] == passage(1)


def test_problems_with_many_right_outputs_get_a_recipe_that_asks_for_a_checker(project):
    ask = "Print two numbers whose sum is {}. If there are several answers, print any of them."
    assert "reward.checker" in new(
        project, lambda n: {"question": ask.format(n), "tests": numeric(n)}
    )
    file = project.root / "recipes/mine.yaml"
    file.write_text(file.read_text().replace("# checker", "checker"))
    assert recipe(project)["reward"]["checker"] == "check.py:is_right"


def test_each_nested_question_is_a_row(project):
    def paragraph(n):
        answers = [{"text": NAMES[n], "answer_start": 12}]
        qas = [{"id": f"{n}{k}", "question": f"{k} {city(n)}", "answers": answers} for k in "ab"]
        return {"context": passage(n), "qas": qas}

    data = [{"title": "Ports", "paragraphs": [paragraph(n), paragraph(n + 1)]} for n in (0, 2)]
    source = project.write("rows.json", json.dumps({"version": "1.1", "data": data}))
    project.run("new", "mine", "--from", source)
    project.run("build", "mine")
    assert project.indexes() == list(range(8))
    assert project.prompts()[3].startswith(f"{passage(1)}\n\nb {city(1)}")
    assert project.truths()[3] == {"target": ["Lima"]}


def test_the_values_of_an_object_keyed_by_id_are_the_records(project):
    source = project.write("rows.json", json.dumps(dict(enumerate(sums(3), 702))))
    assert "left out: id" in project.run("new", "mine", "--from", source)
    project.run("build", "mine")
    assert project.truths() == ["0", "2", "4"]

"""`label`: a decision lasts as long as its row does, and fails the build when the row changes."""

import json
import random
import re
import shlex

import pytest

import verl_assets
from verl_assets_tests.places import FIXTURES
from verl_assets_tests.project import read_jsonl, sums

FERRY = "A ferry carries 40 cars on each of its 6 daily trips. How many cars is that?"


def rows_with(question=FERRY, answer="150"):
    return [*sums(5), {"question": question, "answer": answer}]


def answers(project, name="mine"):
    return dict(zip(project.prompts(name), project.truths(name), strict=True))


def decisions(project, name="mine"):
    return read_jsonl(project.root / f"recipes/{name}.labels.jsonl")


@pytest.fixture
def project(project, monkeypatch):
    """The audit starts a process for each build, so it runs only where a test sets it."""
    write = project.recipe

    def recipe(*arguments, reward=(), **keys):
        return write(*arguments, reward={"audit": "skip", **dict(reward)}, **keys)

    monkeypatch.setattr(project, "recipe", recipe)
    return project


@pytest.fixture
def corrected(project):
    project.build(rows_with())
    project.run("label", "mine", "train:5", "--answer", "240", "--why", "40 * 6")
    return project


def test_decisions_follow_their_rows_through_any_order_and_new_shards(project):
    rows, chance = rows_with(), random.Random(0)
    project.write("d/train-0.jsonl", rows)
    project.build(project.root / "d")
    for decision in (["train:5", "--answer", "$240"], ["train:1", "--drop"], ["train:2", "--keep"]):
        project.run("label", "mine", *decision)
    for round_ in range(1, 4):
        rows += sums(3, 10 * round_)
        chance.shuffle(rows)
        for shard in range(round_ + 1):
            project.write(f"d/train-{shard}.jsonl", rows[shard :: round_ + 1])
        assert "1 corrected, 1 kept, 1 dropped" in project.run("build", "mine")
        expected = {row["question"]: row["answer"] for row in rows} | {FERRY: "240"}
        del expected["What is 1 plus 1?"]
        assert answers(project) == expected
    assert list(project.reasons().values()) == ["label_drop"]
    assert project.manifest()["splits"]["train"]["rejected"] == 0


def test_a_decision_outlasts_the_templates_words_and_a_filter(corrected):
    corrected.build(rows_with(), prompt="Solve: {{ question }}")
    assert corrected.truths()[-1] == "240"
    corrected.build(rows_with(), source={"where": "answer != '150'"})
    assert corrected.manifest()["labels"] == {}
    corrected.recipe(rows_with())
    corrected.run("build", "mine", "--limit", "2")


@pytest.mark.parametrize(
    ("changed", "said"),
    [
        (rows_with(FERRY.replace("daily trips", "trips a day")), "nearest row is train:0"),
        (rows_with(answer="151"), "answer for train:0 was 150, and is 151"),
    ],
)
def test_a_stale_decision_fails_the_build_until_it_is_made_again(corrected, changed, said):
    before = corrected.published()
    output = corrected.build(changed[::-1], status=1)
    assert "stale_label" in output
    assert said in output
    assert corrected.published() == before
    assert "replaces" in corrected.run(*shlex.split(re.search("verl-assets (label .*)", output)[1]))
    corrected.run("build", "mine")
    assert (corrected.truths()[0], len(decisions(corrected))) == ("240", 1)


def test_a_decision_about_a_deleted_row_is_stale_and_no_other_row_takes_it_over(corrected):
    assert "Line 1" in corrected.build(sums(5), status=1)
    corrected.run("label", "mine", "train:0", "--keep")
    assert len(decisions(corrected)) == 2


def test_a_later_decision_replaces_the_earlier(corrected):
    corrected.run("build", "mine")
    corrected.run("label", "mine", "train:5", "--answer", "-7")
    expected = {"decision": "answer", "answer": "-7", "was": "150", "split": "train"}
    assert decisions(corrected) == [{**expected, "row": {"question": FERRY}}]


def test_a_decision_settles_a_conflict_and_rescues_a_row_without_an_answer(project):
    rows = [*rows_with(), {"question": FERRY, "answer": "240"}, {"question": "Two?", "answer": ""}]
    project.build(rows, status=1)
    project.run("label", "mine", "train:5", "--drop")
    project.run("label", "mine", "train:7", "--answer", "2")
    project.run("build", "mine")
    assert (project.truths()[-2:], project.reasons()) == (["240", "2"], {5: "label_drop"})


def test_a_corrected_answer_is_audited_without_the_old_solution(project):
    rows = [{**row, "answer": f"So it is.\n#### {row['answer']}"} for row in rows_with()]
    project.build(rows, reward={"extract": "hash_number", "audit": "enforce"})
    project.run("label", "mine", "train:5", "--answer", "240")
    project.run("build", "mine")
    assert (project.truths()[-1], project.reasons()) == ("240", {})

    project.write(
        "recipes/own.py",
        "def score(solution_str, ground_truth, **_):\n"
        "    return float(ground_truth == 'any' or solution_str.strip() == ground_truth)\n",
    )
    project.build(
        sums(3), name="own", reward={"scorer": None, "function": "own.py:score", "audit": "enforce"}
    )
    project.run("label", "own", "train:1", "--answer", "any")
    assert "train row 1" in project.run("build", "own", status=1)


def test_a_corrected_option_survives_another_shuffle(project):
    rows = [
        {"question": f"Pick {n}", "answer": f"x{n}", "others": ["p", "q", "r"]} for n in range(6)
    ]
    keys = {
        "prompt": "{{ question }}\n{{ verl.choices }}",
        "reward": {"scorer": "choice", "distractors": "others"},
    }
    project.build(rows, **keys)
    letter = re.search(r"(\w)\. q", project.prompts()[0])[1]
    project.run("label", "mine", "train:0", "--answer", letter)
    project.build(rows[::-1], **keys)
    assert f"{project.truths()[-1]}. q" in project.prompts()[-1]


def test_the_same_words_about_another_image_are_another_row(project):
    files = sorted((FIXTURES / "images").glob("*.png"))[:2]
    rows = [{"question": "<image>How many?", "answer": "3", "file": str(file)} for file in files]
    project.build(rows, images="file")
    project.run("label", "mine", "train:1", "--answer", "4")
    project.run("build", "mine")
    assert project.truths() == ["3", "4"]


def test_a_kept_row_is_no_suspect_and_an_evaluation_row_goes_only_by_a_decision(project):
    project.write("d/train.jsonl", sums(3))
    project.write("d/test.jsonl", sums(2, 7))
    asked = [row["question"] for row in (*sums(2, 1), *sums(1, 7))]
    project.write("dump.jsonl", [{"input": q, "output": "#### 99"} for q in asked * 3])
    project.build(
        project.root / "d", replies={"path": "../dump.jsonl"}, curate={"suspects": "drop"}
    )
    assert (project.indexes(), project.indexes(split="test")) == ([0], [0, 1])
    assert project.reasons(file="flagged.jsonl") == {0: "suspect"}
    project.run("label", "mine", "train:2", "--keep")
    project.run("label", "mine", "test:0", "--drop")
    project.run("build", "mine")
    assert (project.indexes(), project.indexes(split="test")) == ([0, 2], [1])
    assert project.manifest()["review"]["suspected"] == 1


def test_a_built_in_recipe_from_python_and_through_a_mix(project):
    verl_assets.build("demo")
    done = verl_assets.label("demo", "train:3", answer=77, why="a test")
    assert done.file == project.root / "recipes/demo.labels.jsonl"
    project.build(sums(4, 50))
    project.write("recipes/both.yaml", "mix: {parts: [demo, mine]}")
    project.run("build", "both")
    assert "mine train:1" in project.run("label", "both", "train:13", "--answer", "5")
    project.run("build", "both")
    assert (project.truths("both")[3], project.truths("both")[13]) == ("77", "5")


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["train:1"], "exactly one"),
        (["train:1", "--keep", "--drop"], "exactly one"),
        (["1", "--keep"], "SPLIT:INDEX"),
        (["tran:1", "--keep"], "Did you mean 'train'"),
        (["train:6", "--keep"], "from 0 to 5"),
        (["train:1", "--answer", " "], "would be rejected"),
    ],
)
def test_a_mistaken_call_records_nothing(project, arguments, said):
    project.recipe(rows_with())
    assert said in project.run("label", "mine", *arguments, status=2)
    assert not list(project.root.glob("recipes/*.jsonl"))


def test_no_row_is_labelled_by_a_number_that_has_moved(project):
    project.build(rows_with())
    project.write("mine.jsonl", rows_with()[::-1])
    project.run("label", "mine", "train:5", "--drop", status=1)


def test_a_mistyped_file_is_named(corrected):
    assert "mien.jsonl is missing" in corrected.build(rows_with(), labels="mien.jsonl")


def test_a_file_as_editors_and_merges_leave_it(corrected):
    [decision] = decisions(corrected)
    line, file = json.dumps(decision), "recipes/mine.labels.jsonl"
    corrected.write(file, f"\ufeff{line}\r\n\r\n{line}")
    corrected.run("build", "mine")
    assert corrected.truths()[-1] == "240"
    corrected.write(file, [decision, {**decision, "answer": "9"}])
    assert "lines 1 and 2" in corrected.run("build", "mine", status=2)
    corrected.write(file, f"{line}\n<<<<<<< HEAD\n")
    assert "line 2" in corrected.run("build", "mine", status=2)


def test_a_decision_follows_its_row_into_the_other_split(project):
    project.build(rows_with(), source={"test_size": 3})
    split = "train" if FERRY in project.prompts() else "test"
    project.run("label", "mine", f"{split}:5", "--answer", "240")
    project.build(rows_with()[::-1], source={"test_size": 3, "seed": 5})
    assert "240" in project.truths() + project.truths(split="test")


def test_a_structured_ground_truth_is_corrected_with_json(project):
    project.write("recipes/own.py", "def score(solution_str, ground_truth, **_): return 0.0")
    reward = {"scorer": None, "function": "own.py:score", "answer": {"n": "{{ answer | int }}"}}
    project.build(sums(2), reward=reward)
    assert "would be rejected" in project.run("label", "mine", "train:1", "--answer", "7", status=2)
    project.run("label", "mine", "train:1", "--answer", '{"n": 7}')
    project.run("build", "mine")
    assert project.truths() == [{"n": 0}, {"n": 7}]

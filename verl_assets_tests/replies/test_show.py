"""`show`: one row's story, wherever the row went."""

import json

import pytest

import verl_assets
from verl_assets_tests.project import sums

LONG = "Please, " * 100 + "what is it?"
TABLE = f'question,answer\n"Two\nlines?",4\n"{LONG}",\nSkip?,1\nAgain?,2\nAgain?,2\nLast?,9\n'


def shown(project, *rows, name="mine"):
    return json.loads(project.run("show", name, *rows, "--json"))


def test_exported_rejected_and_filtered_rows(project):
    keys = {"source": {"where": "question != 'Skip?'"}, "curate": {"duplicates": "drop"}}
    project.build(
        project.write("rows.csv", TABLE), prompt="Q: {{ question }}", max_rejected=1, **keys
    )
    stories = shown(project, *(f"train:{index}" for index in range(6)))
    assert [story["line"] for story in stories] == [2, 4, 5, 6, 7, 8]
    reasons = [[entry["reason"] for entry in story["set_aside"]] for story in stories]
    assert reasons == [[], ["empty_answer"], ["filtered"], [], ["duplicate"], []]
    assert stories[1]["record"]["question"] == LONG
    assert stories[4]["prompt"] == [{"role": "user", "content": "Q: Again?"}]
    last = stories[5]
    assert (last["exported"], last["ground_truth"]) == (
        [{"file": "train.parquet", "position": 2}],
        "9",
    )
    assert {attempt["won"] for attempt in last["audit"]["attempts"]} == {True, False}
    assert verl_assets.show("mine", "train:5") == [last]
    output = project.run("show", "mine", "train:4")
    for words in ("rows.csv, line 7", "user: Q: Again?", "ground truth: 2", "repeats"):
        assert words in output


def test_a_row_of_a_build_that_failed(project):
    project.write("mine.jsonl", '{"question": "A?", "answer": "1"}\n{broken\n{"question": "B?"}\n')
    project.build(project.root / "mine.jsonl", status=1)
    stories = shown(project, "train:0", "train:1", "train:2")
    assert [story["status"] for story in stories] == ["not built", "set aside", "set aside"]
    assert "{broken" in str(stories[1]["record"])


def test_the_replies_of_the_last_review_and_a_decision(project):
    project.recipe(sums(3))
    said = ["#### 2", "#### 3"]
    project.write("dump.jsonl", [{"input": "What is 1 plus 1?", "output": text} for text in said])
    project.run("review", "mine", "--replies", "dump.jsonl")
    project.run("label", "mine", "train:1", "--keep", "--why", "checked twice")
    [story] = shown(project, "train:1")
    assert [(reply["text"], reply["score"]) for reply in story["replies"]] == [
        (said[0], 1),
        (said[1], 0),
    ]
    assert "kept: checked twice" in project.run("show", "mine", "train:1")


def test_the_record_is_the_sources_own_before_a_transform(project):
    code = "def twice(r): return [{**r, 'question': r['question'] + s} for s in ('!', '!!')]"
    project.write("recipes/twice.py", code)
    project.build(sums(2), transform="twice.py:twice")
    [story] = shown(project, "train:1")
    assert (story["record"], len(story["views"])) == (sums(2)[1], 2)


def test_through_a_mix(project):
    project.build(sums(3), name="first")
    project.build(sums(4, 10), name="second")
    project.write("recipes/mine.yaml", "mix: {parts: [first, {recipe: second, count: 2}]}")
    project.run("build", "mine")
    stories = shown(project, *(f"train:{index}" for index in range(3, 7)))
    assert [story["record"] for story in stories] == sums(4, 10)
    assert [story["origin"]["line"] for story in stories] == [1, 2, 3, 4]
    assert sorted(story["status"] for story in stories) == ["exported"] * 2 + ["set aside"] * 2
    assert "second.jsonl, line 4" in project.run("show", "mine", "train:6")


def test_after_the_source_has_changed_only_the_export_speaks(project):
    project.build(sums(3))
    project.write("mine.jsonl", sums(4, 50))
    [story] = shown(project, "train:1")
    assert (story["record"], story["ground_truth"], len(story["notes"])) == (None, "2", 1)


@pytest.mark.parametrize(
    ("keys", "label"),
    [
        ({"sft": {"response": "answer"}}, "assistant (trained on)"),
        ({"preference": {"chosen": "answer", "rejected": "question"}}, "assistant (rejected)"),
    ],
)
def test_a_dropped_example_or_pair(project, keys, label):
    project.build(sums(3), reward=None, **keys)
    assert "--keep or --drop" in project.run("label", "mine", "train:1", "--answer", "3", status=2)
    project.run("label", "mine", "train:1", "--drop", "--why", "rude")
    project.run("build", "mine")
    [story] = shown(project, "train:1")
    assert (project.indexes(), story["set_aside"][0]["detail"]) == ([0, 2], "rude")
    assert story["views"][0][-1]["label"] == label

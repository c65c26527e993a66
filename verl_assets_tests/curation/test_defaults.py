"""What is set aside when the recipe asks for nothing, and how `test_size` treats repeats."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from verl_assets.recipe.source import Source
from verl_assets.stages.holdout import held_out
from verl_assets_tests.places import FIXTURES
from verl_assets_tests.project import sums

SFT = {"reward": None, "sft": {"response": "answer"}}
PAIRS = {"reward": None, "preference": {"chosen": "answer", "rejected": "Not {{ answer }}"}}


def splits(project, **rows):
    for split, records in rows.items():
        project.write(f"rows/{split}.jsonl", records)
    return project.root / "rows"


@pytest.mark.parametrize("keys", [{}, SFT, PAIRS], ids=["rl", "sft", "pairs"])
def test_training_copies_of_held_out_rows_go_and_plain_repeats_stay(project, keys):
    respelled = {"question": "WHAT is\u00a0$3$  plus 3 ?", "answer": "6"}
    other = {"question": "What is 3 3 plus 33?", "answer": "6"}
    train, test = [*sums(3), *sums(2), respelled, other], [*sums(2, 2), *sums(1, 33)]
    output = project.build(splits(project, train=train, test=test), max_rejected=0, **keys)
    assert (project.reasons(), len(project.rows(split="test"))) == ({2: "leak", 5: "leak"}, 3)
    assert project.listed()[1]["matched"] == {"split": "test", "row": 1, "record": test[1]}
    assert "2 training rows were set aside" in output
    manifest = project.manifest()
    assert (manifest["duplicates"]["train"], manifest["splits"]["train"]["filtered"]) == (2, 2)


def test_report_keeps_them_and_a_second_training_split_is_not_held_out(project):
    rows = splits(project, train=sums(3), test=sums(1), extra=sums(2))
    files = {split: f"{split}.jsonl" for split in ("train", "test", "extra")}
    assert "train was compared with test, for" in project.build(rows, source={"files": files})
    assert project.reasons() == {0: "leak"}
    del files["test"]
    assert "nothing was compared" in project.build(rows, source={"files": files})
    project.build(rows, curate={"leaks": "report"})
    assert (len(project.rows()), project.reasons(file="flagged.jsonl")[0]) == (3, "leak")


def test_only_answers_that_really_differ_conflict(project):
    differ = [("143", "999"), ("Paris", "Rome"), ("x+1", "x-1"), ("A", "B")]
    agree = [
        ("1200", "$1,200.00"),
        ("0.5", r"\frac{1}{2}"),
        ("The Beatles", "beatles."),
        ("x+1", "1 + x"),
        ("It was built by the Romans", "The Romans built it long ago"),
    ]
    rows = [
        {"question": f"Question {number}?", "answer": answer}
        for number, answers in enumerate([*differ, *agree])
        for answer in answers
    ]
    reward = {"scorer": "exact", "audit": "skip"}
    project.build(rows, reward=reward, max_rejected=0)
    assert project.reasons() == dict.fromkeys(range(8), "conflicting_answers")
    assert project.listed()[0]["matched"] == {"split": "train", "row": 1, "record": rows[1]}
    project.build(rows, reward=reward, curate={"duplicates": "report"})
    assert len(project.rows()) == len(rows)
    project.build(rows, **SFT)
    assert len(project.rows()) == len(rows)


def test_the_duplicate_cases_lose_only_their_conflicts(project):
    project.build(FIXTURES / "duplicates.jsonl")
    assert project.indexes() == [0, 2, 4, 6]


def test_one_prompt_with_other_tool_settings_is_another_task(project):
    rows = [{"question": "Open the door.", "answer": n, "room": f"room {n}"} for n in range(2)]
    project.build(rows, interaction={"name": "{{ room }}"})
    assert project.indexes() == [0, 1]


def test_filtered_rows_count_towards_the_share_that_may_be_rejected(project):
    rows = [*sums(659), {"question": "Why?", "answer": ""}]
    project.build(rows, source={"where": "not answer or answer | int < 178"})
    assert len(project.rows()) == 89
    output = project.build(rows[::-1], source={"limit": 9}, status=1)
    assert "1 of 9 rows" in output


def test_a_mix_of_absurd_size_is_refused(project):
    project.write(
        "recipes/mine.yaml", "mix: {parts: [{recipe: demo, weight: 1}], size: 1000000000000}"
    )
    assert "at most 10,000 times" in project.run("build", "mine", status=2)


@pytest.mark.parametrize("size", [0.2, 30])
def test_test_size_puts_no_prompt_on_both_sides(project, size):
    rows = [{**row, "id": number} for number, row in enumerate(sums(200) * 3)]
    project.build(rows, source={"test_size": size})
    train, test = project.prompts(), project.prompts(split="test")
    assert (set(train) & set(test), len(train) + len(test)) == (set(), 600)
    assert 90 <= len(test) <= 150 if size < 1 else len(test) == 30


def test_a_seed_draws_the_rows_that_it_always_drew(project):
    project.build(sums(40), source={"test_size": 0.2, "seed": 3})
    assert project.indexes(split="test") == [8, 15, 18, 22, 27, 33]


@given(
    st.lists(st.tuples(st.integers(0, 15), st.integers(1, 15)), max_size=30),
    st.sampled_from([0.5, 3]),
    st.booleans(),
)
def test_rows_that_share_a_record_or_a_prompt_stay_together(rows, size, shuffle):
    keys = np.array(rows, np.uint64).reshape(-1, 2).T * np.uint64(0x9E3779B97F4A7C15)
    is_test = held_out(Source(path=".", test_size=size, shuffle=shuffle), *keys)
    assert all(set(line[is_test]).isdisjoint(line[~is_test]) for line in keys)

"""The build and the trainer's settings agree on which split is trained on."""

import pytest

from verl_assets.manifest.splits import split_roles
from verl_assets_tests.project import sums


def build(project, splits, **keys):
    for split, records in splits.items():
        project.write(f"rows/{split}.jsonl", records)
    files = {split: f"{split}.jsonl" for split in splits}
    return project.build(project.root / "rows", source={"files": files}, **keys)


@pytest.mark.parametrize(
    ("splits", "roles"),
    [
        ("holdout", (None, "holdout")),
        ("math_test", (None, "math_test")),
        ("test_constrained", (None, "test_constrained")),
        ("contest", ("contest", None)),
        ("extra train_sft held_out", ("train_sft", "held_out")),
        ("train_dev train validation test", ("train", "test")),
    ],
)
def test_a_name_gives_a_split_its_role(splits, roles):
    assert split_roles(splits.split()) == roles


def test_a_lone_held_out_split_is_only_evaluated(project):
    build(project, {"holdout": sums(3)})
    assert project.manifest()["verl"]["trainer.val_only"] is True


@pytest.mark.parametrize("curate", [{}, {"leaks": "drop"}])
def test_copies_of_held_out_rows_leave_the_split_that_is_trained_on(project, curate):
    output = build(project, {"test_sft": sums(1, 1), "train_sft": sums(3)}, curate=curate)
    assert (project.indexes(split="train_sft"), project.indexes(split="test_sft")) == ([0, 2], [0])
    assert "train_sft was compared with test_sft" in output
    assert "1 copied row removed" in output


def test_kept_copies_are_counted_against_the_split_that_is_trained_on(project):
    build(project, {"test_sft": sums(1, 1), "train_sft": sums(3)}, curate={"leaks": "report"})
    assert project.manifest()["overlap"] == {"test_sft": 1}


def test_suspects_and_order_act_on_the_split_that_is_trained_on(project):
    splits = {"train_sft": sums(3), "test_sft": sums(2, 7)}
    asked = [row["question"] for row in (*sums(1, 1), *sums(1, 7))]
    project.write("dump.jsonl", [{"input": q, "output": "#### 99"} for q in asked * 3])
    curate = {"suspects": "drop", "order": "{{ 0 - answer | int }}"}
    build(project, splits, replies={"path": "../dump.jsonl"}, curate=curate)
    assert [project.indexes(split=split) for split in splits] == [[2, 0], [0, 1]]

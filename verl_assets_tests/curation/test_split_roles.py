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

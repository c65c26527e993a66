from collections import Counter

import pytest
import yaml

from verl_assets_tests.places import FIXTURES
from verl_assets_tests.project import sums

SCORE = "def score(solution_str, ground_truth, extra_info):\n"
SCORE += "    return {'score': 5 * (solution_str == str(ground_truth) and extra_info['k'] == 'v')}"


@pytest.fixture
def mixed(project):
    project.write("recipes/five.py", SCORE)
    project.recipe(sums(30), name="words", reward={"scorer": "exact"}, source={"test_size": 2})
    reward = {
        "scorer": None,
        "function": "five.py:score",
        "full_reward": 5,
        "answer": "{{ answer | int }}",
    }
    tools = {"adder": {"create_kwargs": {"n": 1}}}
    project.recipe(sums(10, 100), name="own", reward=reward, extra_info={"k": "v"}, tools=tools)

    def build(*parts, status=0, curate=None, **keys):
        project.write(
            "recipes/mine.yaml",
            yaml.safe_dump({"mix": {"parts": list(parts), **keys}, "curate": curate}),
        )
        return project.run("build", "mine", status=status)

    return build


def origins(project):
    return [row["extra_info"]["origin"]["recipe"] for row in project.rows()]


def test_weights_counts_and_seeds(project, mixed):
    weighted = {"recipe": "words", "weight": 2}, {"recipe": "own", "weight": 1}
    mixed(*weighted)
    assert origins(project) == ["words"] * 20 + ["own"] * 10
    assert list(project.reasons().values()) == ["not_drawn"] * 8
    assert len(project.rows(split="test")) == 2
    first = project.prompts()
    mixed(*weighted, seed=1)
    assert project.prompts() != first
    mixed(*weighted, size=7)
    assert origins(project) == ["words"] * 5 + ["own"] * 2
    mixed({"recipe": "words", "count": 3}, "own")
    assert len(origins(project)) == 13
    mixed({"recipe": "own", "count": 25})
    assert sorted(Counter(project.prompts()).values()) == [2] * 5 + [3] * 5
    assert project.manifest()["splits"]["train"]["rows_added"] == 15


def test_one_reward_routes_every_row_to_one_shape_and_range(project, mixed):
    project.recipe(
        FIXTURES / "images",
        name="seen",
        images="files",
        reward={"scorer": "exact"},
        max_rejected=1,
        agent_name="a",
    )
    mixed("words", "own", "seen")
    score = project.reward()
    for row in project.rows():
        truth, info = row["reward_model"]["ground_truth"], row["extra_info"]
        assert [score(row["data_source"], reply, truth, info) for reply in (truth, "no")] == [
            1.0,
            0.0,
        ]
        assert isinstance(info["tools_kwargs"]["adder"]["create_kwargs"], dict)
        part = project.rows(info["origin"]["recipe"])
        assert row["prompt"] in [
            r["prompt"] for r in part if r["extra_info"]["index"] == info["origin"]["index"]
        ]
    assert [len(row["images"]) for row in project.rows()[-2:]] == [0, 1]
    assert [row["agent_name"] for row in project.rows()[-2:]] == ["single_turn_agent", "a"]


def test_leaks_are_found_across_parts_and_a_new_part_version_is_picked_up(project, mixed):
    project.recipe(sums(30), name="all", reward={"scorer": "exact"}, prompt="Now: {{ question }}")
    mixed("words", "all", curate={"leaks": "report"})
    assert project.manifest()["flagged"]["leak"] == 2
    mixed("words", "all")
    assert len(project.rows()) == 28 + 28
    project.write("all.jsonl", sums(1, 50))
    project.run("build", "mine", "all")
    assert len(project.rows()) == 28 + 1


def test_parts_that_cannot_be_routed_are_refused(project, mixed):
    project.recipe(sums(2), name="learned", reward={"scorer": "model"})
    assert "no reward function to route to" in mixed("words", "learned", status=2)
    project.recipe(sums(2), name="twin", data_source="words")
    assert "share the data_source 'words'" in mixed("words", "twin", status=2)


def with_splits(project, name, **splits):
    for split, records in splits.items():
        project.write(f"{name}/{split}.jsonl", records)
    files = {split: f"{split}.jsonl" for split in splits}
    project.recipe(project.root / name, name=name, source={"files": files})


def test_the_draw_is_from_the_split_that_is_trained_on(project, mixed):
    with_splits(project, "chat", train_sft=sums(9, 200), test_sft=sums(4, 300))
    mixed({"recipe": "chat", "count": 3})
    assert [len(project.rows(split=split)) for split in ("train_sft", "test_sft")] == [3, 4]


def test_training_splits_of_different_names_are_refused(project, mixed):
    with_splits(project, "chat", train_sft=sums(3, 200), test_sft=sums(4, 300))
    assert "`splits: {train: train_sft, test_sft: test_sft}`" in mixed("chat", "own", status=2)


def test_a_benchmark_with_a_split_of_its_own_name_is_not_trained_on(project, mixed):
    with_splits(project, "bench", aime=sums(3, 200))
    mixed("bench", "own")
    assert (origins(project), len(project.rows(split="aime"))) == (["own"] * 10, 3)


def test_a_count_of_a_part_with_no_training_rows_is_refused(project, mixed):
    with_splits(project, "bench", test=sums(3))
    assert "training rows of bench" in mixed({"recipe": "bench", "count": 2}, status=2)


def test_a_size_that_no_weight_shares_is_reported(project, mixed):
    assert "`mix.size` was not used" in mixed("own", size=3)
    assert "`mix.size`" not in mixed({"recipe": "own", "weight": 1}, size=3)

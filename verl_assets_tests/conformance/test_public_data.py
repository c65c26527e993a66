"""The built-in recipes on real data, against what verl's own scripts wrote from it."""

import json
from collections import Counter

import pyarrow.parquet as pq
import pytest

from verl_assets.recipe.loading import BUILT_IN
from verl_assets_tests.places import EXPECTED
from verl_assets_tests.project import read_jsonl, sha256
from verl_assets_tests.servers import serving
from verl_assets_tests.sources.hub_server import StandInHub
from verl_assets_tests.sources.test_hub import CARD

RECIPES = sorted(path.stem for path in BUILT_IN.glob("*.yaml"))
VERL_COLUMNS = ("data_source", "prompt", "ability", "reward_model", "extra_info", "agent_name")
PLAIN_COLUMNS = ("messages", "prompt", "response", "chosen", "rejected")
SET_ASIDE = {
    "math": {"empty_answer": 2, "leak": 3},
    "apps": {"many_right_outputs": 18, "unmatchable_answer": 3, "leak": 1},
    "search_r1": {"unmatchable_answer": 2},
    "dapo_math": {"duplicate": 930},
    "dapo_math_tool": {"duplicate": 930},
}


def findings_of(project, *files, status=0):
    findings = json.loads(project.run("check", "--json", *files, status=status))["findings"]
    return {finding["code"]: finding for finding in findings}


def part_of(ours, theirs):
    """Our value, less the keys that theirs lacks and the words of a system prompt."""
    if isinstance(theirs, dict):
        return (
            theirs
            if theirs.get("role") == ours.get("role") == "system"
            else {key: part_of(ours[key], theirs[key]) for key in theirs}
        )
    if isinstance(theirs, list):
        return [part_of(*pair) for pair in zip(ours, theirs, strict=True)]
    return ours


@pytest.mark.parametrize("name", RECIPES)
def test_every_recipe_builds_adds_up_and_passes_check(built, name):
    manifest = built.manifest(name)
    for split, counts in manifest["splits"].items():
        aside = [entry for entry in built.listed(name) if entry["split"] == split]
        assert counts["rows_in"] + counts["rows_added"] == len(built.rows(name, split)) + len(aside)
    assert Counter(entry["reason"] for entry in built.listed(name)) == SET_ASIDE.get(name, {})
    built.run("check", *built.export(name).glob("*.parquet"))


@pytest.mark.parametrize(
    "file", sorted(EXPECTED.glob("*/*.parquet")), ids=lambda f: f"{f.parent.name}/{f.stem}"
)
def test_every_value_equals_that_of_verls_script(built, file):
    name, split = file.parent.name, file.stem
    theirs = pq.read_table(file).to_pylist()
    if (name, split) == ("math", "train"):
        theirs[252]["reward_model"]["ground_truth"] = "17"
        aside = list(built.reasons("math"))
        assert aside == [750, 1414, 2948, 5341, 5343]
        theirs = [row for at, row in enumerate(theirs) if at not in aside]
    split = "test" if name == "aime2024_tool" else split  # a benchmark is not trained on
    for ours, row in zip(built.rows(name, split), theirs, strict=True):
        if name == "aime2024_tool":
            row["extra_info"]["source_index"] = str(row["extra_info"].pop("index"))
            del row["extra_info"]["split"]
        columns = VERL_COLUMNS if "reward_model" in row else PLAIN_COLUMNS
        wanted = {key: row[key] for key in columns if key in row}
        assert part_of(ours, wanted) == wanted


def test_images_are_the_sources_bytes(built, data):
    source = pq.read_table(data / "geometry3k/train.parquet").to_pylist()
    for ours, theirs in zip(built.rows("geo3k"), source, strict=True):
        assert [i["bytes"] for i in ours["images"]] == [i["bytes"] for i in theirs["images"]]


def test_nemotron_rows_come_back_equal(built, data):
    def parsed(name, folder, get):
        assert sha256(built.export(name) / "train.jsonl") == sha256(data / folder / "train.jsonl")
        return [json.loads(get(row)) for row in built.rows(name)], read_jsonl(
            data / folder / "train.jsonl"
        )

    name = "nemotron_instruction_following"
    ours, source = parsed(name, name, lambda row: row["reward_model"]["ground_truth"])
    assert ours == [{key: row[key] for key in ("instruction_id_list", "kwargs")} for row in source]
    ours, source = parsed(
        "nemotron_reasoning_gym", "reasoning_gym", lambda row: row["extra_info"]["metadata"]
    )
    assert ours == [row["metadata"] for row in source]
    assert built.manifest("nemotron_reasoning_gym")["audit"]["rows"] == {
        "echo_only": 400,
        "not_audited": 20,
    }


def test_gsm8k_from_the_hub_and_from_its_cache_equals_gsm8k_from_files(built, project, data):
    hub = StandInHub()
    files = {
        f"main/{s}-0.jsonl": (data / f"gsm8k/{s}.jsonl").read_bytes() for s in ("train", "test")
    }
    hub.push("openai/gsm8k", {"README.md": CARD, "socratic/train-0.jsonl": "{}", **files})
    with serving(hub.handler()) as hub.url:
        variables = {"HF_ENDPOINT": hub.url, "HF_HUB_CACHE": "cache"}
        project.spawn("build", "gsm8k", HF_HUB_OFFLINE="0", **variables)
    project.spawn("build", "gsm8k", "--out", "data/again", VERL_ASSETS_WORK="w", **variables)
    assert project.rows("gsm8k") == project.rows("again/gsm8k") == built.rows("gsm8k")


@pytest.mark.parametrize(
    ("folder", "scorer", "rows"),
    [
        ("aime2024", "math_dapo", 960),
        ("apps", "code", 432),
        ("geometry3k", "math_verify", 60),
        ("glaive_tools", "sft", 100),
        ("gsm8k", "gsm8k", 8792),
        ("hard_verify", "math_verify", 125),
        ("hellaswag", "choice", 913),
        ("hh_rlhf", "preference", 274),
        ("ifeval", "instructions", 541),
        ("math", "math_verify", 12495),
        ("math500", "math_verify", 500),
        ("mbpp", "python_tests", 257),
        ("nemotron_instruction_following", "instructions", 5),
        ("nq_search", "search_qa", 3608),
        ("reasoning_gym", "reasoning_gym", 420),
    ],
)
def test_new_then_build_gives_a_right_export(built, project, data, folder, scorer, rows):
    project.run("new", "mine", "--from", data / folder)
    project.run("build", "mine")
    manifest = project.manifest()
    assert scorer == (manifest["reward"] or {}).get("scorer", manifest["kind"])
    assert sum(split["rows_out"] for split in manifest["splits"].values()) == rows
    if folder in ("gsm8k", "math"):
        assert project.prompts() == built.prompts(folder)
    if folder == "gsm8k":
        assert project.truths() == built.truths(folder)


def test_the_built_in_recipes_warn_only_of_what_is_real(built):
    found = {name: set(built.findings(name)) - {"duplicate"} for name in RECIPES}
    assert {name: codes for name, codes in found.items() if codes} == {
        # A lost backslash; and `48.0`, for which verl's own scorer does not pay 48.
        "math": {"damaged_text", "suspicious_answer"},
        # Links to figures; tests that all expect one output; "print any of them".
        "apps": {"missing_media", "won_by_wrong_reply", "many_right_outputs"},
        # Such as "use no commas", which any short reply obeys.
        "ifeval": {"won_for_free"},
    }


@pytest.mark.parametrize(
    ("name", "status", "counts"),
    [
        ("countdown", 0, {"unknown_data_source": 2001}),
        ("prompt_only", 1, {"missing_column": 200}),
        ("math_mislabelled", 1, {"empty_ground_truth": 2, "unknown_data_source": 7500}),
        ("images", 0, {"index_type": 10}),
        ("float_answers", 0, {"suspicious_answer": 83, "unknown_data_source": 83}),
    ],
)
def test_check_on_other_projects_files(project, data, name, status, counts):
    findings = findings_of(project, data / f"foreign_exports/{name}.parquet", status=status)
    assert {code: findings[code]["count"] for code in counts} == counts


def test_check_on_verls_own_files(project, data):
    findings = findings_of(project, EXPECTED / "math/train.parquet", status=1)
    assert findings["empty_ground_truth"]["rows"] == [5341, 5343]
    together = data / "foreign_exports/images.parquet", EXPECTED / "geo3k/test.parquet"
    assert (
        "extra_info.index"
        in findings_of(project, *together, status=1)["incompatible_files"]["message"]
    )


def test_leaks_of_math_500_in_math(project, data):
    curate = f"curate: {{leaks: drop, against: [{data / 'math500/test.jsonl'}]}}"
    project.write("recipes/mine.yaml", f"extends: math\nsource: {{splits: [train]}}\n{curate}")
    project.run("build", "mine", "--source", data / "math")
    assert project.manifest()["splits"]["train"]["reasons"].get("leak", 0) == 0
    kinds = Counter(
        entry["detail"].partition(" row ")[0] for entry in project.listed(file="flagged.jsonl")
    )
    assert kinds == {"only its numbers differ from": 47, "it shares most words with": 24}

"""Exports in real verl."""

import json
import os
import shlex
import subprocess
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from verl_assets.trainer.releases import NEWEST
from verl_assets_tests.checks import broken
from verl_assets_tests.conformance.conftest import VerlError
from verl_assets_tests.conformance.steps import printed_arguments
from verl_assets_tests.conformance.test_launch import package_of
from verl_assets_tests.conformance.test_public_data import RECIPES
from verl_assets_tests.places import EXPECTED, FIXTURES, MODEL, OLD_READER, TRAINER
from verl_assets_tests.project import read_jsonl, sha256, sums

RL = [
    name
    for name in RECIPES
    if not name.endswith(("_sft", "_rm"))
    and name not in ("multiturn", "pokemon", "tinyllava_video_r1")
]
SEEING = ("geo3k", "geo3k_tool", "openr1mm")
UNSCORED = ("apps", "hellaswag", "hh_rlhf", "nemotron_instruction_following")
UNSCORED += ("mbpp", "humaneval", "ifeval")
# Written here, and not taken from the scorers, so that a mistake in those would show.
FORMATS = {
    "openai/gsm8k": "Let me see.\n#### %s",
    "DigitalLearningGmbH/MATH-lighteval": r"Hence \boxed{%s}",
    "math_dapo": "Let me see.\nAnswer: %s",
    "hiyouga/geometry3k": r"<think>Angles.</think>\boxed{%s}",
}


def files(project, *names):
    return [file for name in names for file in sorted(project.export(name).glob("*.parquet"))]


def outcomes(project, name="mine"):
    """The audit's counts, with all the rows that a right reply won as one."""
    counts = project.manifest(name)["audit"]["rows"]
    return {"won": counts.pop("passed", 0) + counts.pop("echo_only", 0), **counts}


def replies(row):
    truth = row["reward_model"]["ground_truth"]
    if str(row["data_source"]).startswith("searchR1"):
        truth = (json.loads(truth) if isinstance(truth, str) else truth)["target"][-1]
    form = FORMATS.get(row["data_source"], "Let me see. <answer>%s</answer>")
    return [form % truth, form % "87654321", form % "", ""]


def assert_sound(verl, project, name, rows):
    reward = project.manifest(name)["verl"].get("reward.custom_reward_function.path")
    rows = [row for row in rows if row["reward_model"]["ground_truth"]]
    scores = verl("score", [(row, replies(row)) for row in rows], reward)
    assert {round(right, 6) for right, *_ in scores} == {1}
    # Geometry3K pays 0.1 for the format, and Reasoning Gym gives partial credit.
    partial = any("geo" in row["data_source"] or "gym" in row["data_source"] for row in rows)
    assert max(score for _, *others in scores for score in others) < (1 if partial else 1e-9)
    return scores


@pytest.mark.parametrize("name", RL)
def test_verl_loads_every_row_and_pays_only_the_right_reply(verl, built, name):
    rows = verl("load", files(built, name))
    assert len(rows) == sum(split["rows_out"] for split in built.manifest(name)["splits"].values())
    assert {row["images"] for row in rows} == {int(name in SEEING)}
    if name not in UNSCORED:
        assert_sound(verl, built, name, rows)


def test_exports_load_together_and_with_verls_own_files(verl, built):
    names = [name for name in RL if name not in ("search_r1", "hellaswag", "gsm8k_tool_agent")]
    together = [files(built, name)[0] for name in names]
    together += [EXPECTED / "geo3k/test.parquet", EXPECTED / "gsm8k/test.parquet"]
    assert len(verl("load", together)) == sum(pq.read_metadata(file).num_rows for file in together)
    built.run("check", *together)
    with pytest.raises(VerlError, match="can't be aligned"):
        verl("load", files(built, "demo", "search_r1"))
    built.run("check", *files(built, "demo", "search_r1"), status=1)


def test_every_export_opens_in_pandas_polars_and_datasets_3(built, tmp_path):
    paths = files(built, *RECIPES)
    code = (
        "import sys, datasets, polars\nfor f in sys.argv[1:]:\n"
        "    rows = datasets.load_dataset('parquet', data_files=f)['train']\n"
        "    assert rows[-1] and len(polars.read_parquet(f)) == len(rows)\n    print(len(rows))"
    )
    env = {**os.environ, "HF_DATASETS_CACHE": str(tmp_path)}
    counts = subprocess.check_output([OLD_READER, "-c", code, *paths], env=env).split()
    assert list(map(int, counts)) == [len(pd.read_parquet(path)) for path in paths]


@pytest.mark.parametrize(
    "reward",
    [
        {"scorer": "exact"},
        {"scorer": "math_verify"},
        {"function": "own.py:score"},
        {"scorer": "choice"},
        {},
    ],
)
def test_verls_loader_takes_each_kind_of_reward_py(verl, audited, reward):
    own = (
        "import re\ndef score(reply, truth):\n    return re.findall('r>(.*?)</', reply) == [truth]"
    )
    audited.write("recipes/own.py", own)
    rows = (
        [{"question": "Which?", "answer": "C"}] if reward.get("scorer") == "choice" else sums(3, 1)
    )
    source = "DigitalLearningGmbH/MATH-lighteval" if "math_verify" in reward.values() else "mine"
    audited.build(
        rows, reward=reward or {"scorer": "gsm8k"}, data_source=source if reward else "math_dapo"
    )
    assert outcomes(audited) == {"won": len(rows)}
    loaded = verl("load", files(audited, "mine"))
    assert_sound(
        verl,
        audited,
        "mine",
        loaded if reward else [{**row, "data_source": "openai/gsm8k"} for row in loaded],
    )


def test_the_audit_with_verls_scorers_passes_real_data_and_catches_a_free_win(audited, data):
    for name in ("gsm8k", "math"):
        audited.run("build", name, "--source", data / name)
        assert "failed" not in outcomes(audited, name)
    rows = [{"question": f"Which is {n}?", "answer": a} for n, a in enumerate(("7", "units"))]
    audited.build(rows, reward={"scorer": "math_dapo", "implementation": "verl"}, max_rejected=0.5)
    assert audited.reasons() == {1: "won_by_empty_reply"}
    audited.build(sums(2), reward={"scorer": "prime_math"})
    assert outcomes(audited) == {"won": 2}
    file = broken.write("f.parquet", [{**broken.GOOD, **broken.truth("units", "aime")}])
    assert "won_by_empty_reply" in audited.run("check", file, "--trainer-python", TRAINER, status=1)


def test_the_audit_runs_solutions_and_right_programs_win(audited, data):
    call = {"fn_name": "both", "inputs": [[1, 2], [2, 2]], "outputs": [[3], [4]]}
    rows = [
        {"answer": call, "code": "def both(a, b): return a + b"},
        {
            "answer": {"inputs": [["1", "2"], ["2", "2"]], "outputs": [["3"], ["4"]]},
            "code": "print(int(input()) + int(input()))",
        },
        {"answer": call, "code": "def both(a, b): return 0"},
        {"answer": call},
    ]
    keys = {"prompt": "Add.", "max_rejected": 0.5}
    audited.build(rows, reward={"scorer": "code", "solution": "code"}, **keys)
    assert audited.manifest()["audit"]["rows"] == {"passed": 2, "failed": 1, "not_audited": 1}
    audited.write("recipes/apps.yaml", "extends: apps\nmax_rejected: 0")
    audited.run("build", "apps", "--source", data / "apps/test.jsonl")
    # The tests of three of them all expect one output.
    assert audited.manifest("apps")["audit"]["rows"] == {"passed": 2, "won_by_a_cheat": 3}


def test_each_tool_has_a_mapping_on_each_row(verl, project):
    project.build(FIXTURES / "tools.jsonl", tools="tools", reward={"scorer": "exact"})
    rows = verl("load", files(project, "mine"))
    found = [
        row["tools_kwargs"][tool]["create_kwargs"] for row in rows for tool in ("adder", "finder")
    ]
    assert list(map(type, found)) == [dict] * 4


def test_a_mix_loads_and_scores(verl, built, project):
    parts = ", ".join(
        f"{{recipe: {n}, count: {c}}}"
        for n, c in (("gsm8k", 300), ("math", 300), ("geo3k", 40), ("dapo_math", 20))
    )
    project.write("recipes/mine.yaml", f"mix: {{parts: [{parts}, search_r1]}}")
    project.run("build", "mine", "--out", built.root / "data")
    rows = verl("load", files(built, "mine"))
    assert len({row["extra_info"]["origin"]["recipe"] for row in rows}) == 5
    assert min(map(min, assert_sound(verl, built, "mine", rows))) == 0
    built.run("check", *files(built, "mine"))


@pytest.mark.parametrize("name", ["gsm8k", "math"])
def test_the_token_filter_keeps_the_rows_that_verls_keeps(verl, built, project, data, name):
    curate = f"curate: {{max_prompt_tokens: 128, tokenizer: {MODEL}}}"
    project.write("recipes/mine.yaml", f"extends: {name}\n{curate}")
    project.run("build", "mine", "--source", data / name)
    ours = project.indexes(split="test") + project.indexes()
    assert ours == verl("kept", files(built, name), 128)
    assert len(project.listed()) > 500


def test_pass_rates_agree_with_the_datasets_own_marks(audited, data):
    models = [
        f"{size}_{kind}" for size in ("6b", "175b") for kind in ("finetuning", "verification")
    ]
    graded = [
        f"{{{{ record['{model}'].solution | replace('\\nA: ', '\\n#### ') }}}}" for model in models
    ]
    path = data / "gsm8k_replies/test.jsonl"
    rate = {
        "replies": {"path": str(path), "match": "question", "reply": graded},
        "min": 0.1,
        "max": 0.2,
    }
    source = audited.write("rows.jsonl", read_jsonl(data / "gsm8k/test.jsonl"))
    audited.build(source, reward={"extract": "hash_number"}, curate={"pass_rate": rate}, status=1)
    ours = [float(e["detail"].split()[-1]) for e in read_jsonl(".verl-assets/mine/rejected.jsonl")]
    marked = [sum(row[model]["is_correct"] for model in models) / 4 for row in read_jsonl(path)]
    assert {
        row: pair for row, pair in enumerate(zip(ours, marked, strict=True)) if len(set(pair)) > 1
    } == {}


@pytest.mark.parametrize("name", [name for name in broken.ERRORS if name != "no_response"])
def test_each_error_that_check_reports_breaks_verl_or_its_reward(verl, tmp_path, name):
    def works(rows, file):
        try:
            loaded = verl("load", [broken.write(tmp_path / file, rows)])
            scores = verl("score", [(row, replies(row)) for row in loaded])
        except VerlError:
            return False
        return all(right == 1 and not any(rest) for right, *rest in scores)

    assert works([broken.GOOD], "good.parquet")
    assert works([broken.SEEN], "seen.parquet")
    assert not works(broken.ERRORS[name], "bad.parquet")


def test_the_errors_of_whole_files_break_verl(verl, tmp_path):
    table = pq.read_table(good := broken.write(tmp_path / "good.parquet", [broken.GOOD]))
    large = table.set_column(1, "ability", table["ability"].cast(pa.large_string()))
    pq.write_table(large, tmp_path / "large.parquet")
    pq.write_table(table.slice(0, 0), tmp_path / "empty.parquet")
    (tmp_path / "cut.parquet").write_bytes(good.read_bytes()[:-9])
    for name in ("large", "empty", "cut"):
        with pytest.raises(VerlError):
            verl("load", [good, tmp_path / f"{name}.parquet"])


def test_the_printed_settings_are_keys_of_verls_configuration(verl, project):
    curate = {"max_prompt_tokens": 99, "tokenizer": str(MODEL)}
    for reward in ("exact", "model"):
        project.recipe(
            sums(9),
            reward={"scorer": reward},
            tools={"t": {"create_kwargs": {"a": 1}}},
            curate=curate,
            shard_rows=4,
            source={"test_size": 2},
        )
        output = project.run("build", "mine", "--out", "data/é, b=c")
        printed = output.partition("verl settings:")[2].partition("\n\n")[0]
        overrides, wanted = (
            shlex.split(printed.replace("\\\n", "")),
            project.manifest("é, b=c/mine")["verl"],
        )
        package = package_of(NEWEST)
        assert (
            verl("trainer_launch.composed", package, "ppo_trainer", overrides, [*wanted]) == wanted
        )


def test_gsm8k_on_hdfs_comes_back_equal_and_loads_in_verl(verl, project, hdfs, data):
    output = project.run(
        "build", "gsm8k", "--source", data / "gsm8k", "--hdfs_dir", f"{hdfs.url}/sets/g"
    )
    path = f"{hdfs.url}/sets/g/versions/{project.manifest('gsm8k')['version']}/train.parquet"
    assert f"data.train_files={path}" in output
    hdfs("dfs", "-get", "/sets/g/train.parquet", project.root / "back.parquet")
    assert sha256("back.parquet") == sha256(project.export("gsm8k") / "train.parquet")
    launched = printed_arguments(
        project, "verl.trainer.main_ppo", f"{hdfs.url}/sets/g", "--model", MODEL
    )
    copies = [Path(word.partition("=")[2]) for word in launched if "/versions/" in word]
    assert [sha256(copy) for copy in copies] == [
        sha256(project.export("gsm8k") / name)
        for name in ("train.parquet", "test.parquet", "reward.py")
    ]
    # verl looks for `hdfs` when it is imported, so this needs a process of its own.
    env = {
        **os.environ,
        "PATH": f"{hdfs.folder}/bin:{os.environ['PATH']}",
        "HF_DATASETS_CACHE": str(project.root / "c"),
    }
    call = json.dumps(["load", [[path]]])
    command = [TRAINER, FIXTURES.parent / "conformance/trainer.py"]
    answer = subprocess.run(command, input=call, env=env, stdout=subprocess.PIPE, text=True).stdout
    assert len(json.loads(answer)["result"]) == 7473

"""Labels, labelled replies and reworded leaks on real data."""

import json
import re
import shlex

import pyarrow.parquet as pq
import pytest

from verl_assets_tests.places import PROJECT
from verl_assets_tests.project import read_jsonl


def paraphrases(project, name):
    listed = project.listed(name, "flagged.jsonl")
    return {e["row"]: e["matched"]["row"] for e in listed if e["reason"] == "leak_paraphrase"}


def test_the_manuals_walk_through_gsm8k(project, data):
    blocks = re.findall(r"(?ms)^```bash\n(.*?)^```", (PROJECT / "docs/labels.md").read_text())
    *steps, refresh = [shlex.split(line)[1:] for block in blocks for line in block.splitlines()]
    rows = read_jsonl(data / "gsm8k/test.jsonl")
    project.write("source/test.jsonl", rows)
    project.write("source/train.jsonl", read_jsonl(data / "gsm8k/train.jsonl")[:50])
    project.write("replies.parquet", (data / "gsm8k_strong_replies/test.parquet").read_bytes())

    def run(step, status=0):
        return project.run(*step, *["--source", "source"] * (step[0] == "build"), status=status)

    _, reviewed, shown, *_, built = map(run, steps)
    assert "Suspect ground truths: 16." in reviewed
    assert "4 + 1" in shown
    assert "Labels: 1 corrected, 1 kept." in built
    assert "Suspect ground truths: 14." in run(steps[1])

    project.write("source/test.jsonl", rows[::-1])
    run(refresh)
    truths = project.truths("gsm8k", "test")[::-1]
    assert (truths[454], truths[1016]) == ("240", "138")

    rows[454]["question"] = rows[454]["question"].replace("neighbor", "neighbour")
    project.write("source/test.jsonl", rows)
    assert "The nearest row is test:454" in run(refresh, status=1)


def test_agreement_with_gsm8ks_own_verdicts(project, data):
    records = read_jsonl(data / "gsm8k_replies/test.jsonl")[:200]
    project.write("replies.jsonl", records)
    models = ("6b_finetuning", "175b_verification")
    arguments = ["--source", data / "gsm8k/test.jsonl", "--replies", "replies.jsonl", "--json"]
    arguments += ["--match", "question", "--label", "is_correct"]
    for model in models:
        arguments += ["--reply", f"{model}.solution"]
    *_, printed = project.run("review", "gsm8k", *arguments).splitlines()  # after any progress
    found = json.loads(printed)["agreement"]
    right = sum(record[model]["is_correct"] for record in records for model in models)
    assert (found["right_paid"] + found["right_unpaid"], sum(found.values())) == (right, 400)


@pytest.mark.parametrize(("has_answers", "least"), [(True, 0.92), (False, 0.8)])
def test_reworded_gsm8k_questions(project, data, has_answers, least):
    train = read_jsonl(data / "gsm8k/train.jsonl")
    reworded = read_jsonl(data / "gsm8k_rephrased/train.jsonl")
    project.write("source/train.jsonl", train + reworded)
    project.write("source/test.jsonl", read_jsonl(data / "gsm8k/test.jsonl"))
    keys = {"reward": {"extract": "hash_number"}}
    keys = keys if has_answers else {"reward": None, "sft": {"response": "answer"}}
    project.build(project.root / "source", curate={"leaks": "report"}, **keys)
    found = paraphrases(project, "mine")
    right = sum(found.get(at) == row["test_row"] for at, row in enumerate(reworded, len(train)))
    print(f"{right} of {len(reworded)} rewordings, and {len(found) - right} other rows")
    assert right >= least * len(reworded)
    assert len(found) - right <= 0.005 * len(train)


def test_math_has_rewordings_of_its_own(project, data):
    recipe = "{extends: math, curate: {leaks: report}, reward: {audit: skip}}"
    project.write("recipes/mine.yaml", recipe)
    project.run("build", "mine", "--source", data / "math")
    found = paraphrases(project, "mine")
    print(f"{len(found)} rows: {found}")
    assert {1509: 2752, 3469: 2354, 4399: 1118}.items() <= found.items()
    assert len(found) <= 0.005 * pq.read_metadata(data / "math/train.parquet").num_rows

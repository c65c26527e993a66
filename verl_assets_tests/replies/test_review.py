import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from verl_assets_tests.places import FIXTURES
from verl_assets_tests.project import sums

SAID = [
    ["#### 0", "So it is\n#### 0", "#### 0", "#### 0"],
    ["#### 2", "The answer is \\boxed{2}", "#### 5", "#### 6"],
    ["#### 9", "#### 9", "#### 9", "So 9."],
    ["#### It comes to 6", "#### 6", "Yes.\n#### 6", "#### 1"],
]
REPLIES = {"path": "../dump"}


def dumped(question, reply, step=1):
    prompt = f"system\nBe kind.\nuser\n{question}\nassistant\n"
    return {"input": prompt, "output": reply, "score": 0.0, "step": step}


@pytest.fixture
def dump(project):
    for step in (1, 2):
        rows = zip(sums(4), SAID, strict=True)
        lines = [
            dumped(r["question"], reply, step) for r, said in rows for reply in said[step - 1 :: 2]
        ]
        project.write(f"dump/{step}.jsonl", lines)
    return project


def review(project, *arguments):
    return json.loads(project.run("review", "mine", "--json", *arguments))


def test_a_folder_of_steps_is_reviewed(dump):
    dump.recipe(sums(5))
    found = review(dump, "--replies", "dump")
    assert (found["replies"], found["unmatched"]) == (16, 0)
    assert [list(row.values())[1:] for row in found["rows"]] == [
        [0, 4, 4, 0, None],
        [1, 4, 1, 1, None],
        [2, 4, 0, 0, "9"],
        [3, 4, 2, 1, None],
    ]
    output = dump.run("review", "mine", "--replies", "dump")
    for words in ("in \\boxed{}", "spelled otherwise", "4 of 4 replies agree", "\n  2 "):
        assert words in output
    assert not dump.export().exists()


def test_cut_prompts_are_found_and_doubtful_ones_are_only_counted(project):
    ending = " Take your time, and show all of your work."
    rows = [
        {"question": f"How many legs have {n} large spiders?{ending}", "answer": 8 * n}
        for n in (1, 2)
    ]
    project.recipe(rows)
    whole = dumped(rows[1]["question"], "#### 16")
    lines = [{**whole, "input": whole["input"][cut:]} for cut in (35, -40)]
    project.write("1.jsonl", [*lines, dumped("Something else entirely?", "#### 16")])
    found = review(project, "--replies", "1.jsonl")
    assert (found["unmatched"], found["ambiguous"], [r["index"] for r in found["rows"]]) == (
        2,
        1,
        [1],
    )


def test_verls_generation_parquet_and_any_other_file(project):
    project.build(sums(4))
    table = pq.read_table(project.export() / "train.parquet")
    pq.write_table(table.append_column("responses", pa.array(SAID)), "made.parquet")
    project.write(
        "any.jsonl", [{**row, "said": said} for row, said in zip(sums(4), SAID, strict=True)]
    )
    other = review(project, "--replies", "any.jsonl", "--match", "question", "--reply", "said")
    assert review(project, "--replies", "made.parquet") == other
    assert "--match and --reply" in project.run(
        "review", "mine", "--replies", "any.jsonl", status=2
    )


def test_pass_rates_curate_order_and_fill_templates(dump):
    keys = {"extra_info": {"rate": "{{ verl.pass_rate | float }}"}, "replies": REPLIES}
    dump.build(sums(5), curate={"order": "easy_first", "suspects": "drop"}, **keys)
    assert [(r["extra_info"]["index"], r["extra_info"]["rate"]) for r in dump.rows()] == [
        (0, 1),
        (3, 0.5),
        (1, 0.25),
        (4, None),
    ]
    assert (dump.manifest()["verl"]["data.shuffle"], dump.reasons()) == (False, {2: "suspect"})
    assert "Suspect ground truths" in (dump.export() / "report.html").read_text()
    dump.build(sums(4), curate={"order": "hard_first", "pass_rate": {}}, **keys)
    assert dump.indexes() == [1, 3]
    dump.write("dump/3.jsonl", [dumped(sums(1)[0]["question"], "#### 1", 3)])
    dump.run("build", "mine")
    assert dump.indexes() == [1, 3, 0]
    assert "cannot use" in dump.build(
        sums(4), prompt="{{ verl.pass_rate }}", replies=REPLIES, status=2
    )


def test_examples_and_pairs_from_replies(dump):
    dump.build(sums(4), replies=REPLIES, sft={"from_replies": 2})
    assert [row["response"] for row in dump.rows()] == [
        "#### 0",
        "So it is\n#### 0",
        "#### 2",
        "Yes.\n#### 6",
        "#### 6",
    ]
    assert (dump.reasons(), dump.manifest()["kind"]) == ({2: "no_paid_reply"}, "sft")
    dump.build(sums(4), replies=REPLIES, preference={"from_replies": 9})
    assert [(row["chosen"], row["rejected"]) for row in dump.rows()] == [
        ("#### 2", "#### 5"),
        ("Yes.\n#### 6", "#### 1"),
    ]


def test_a_suspect_that_is_dropped_still_shows_its_image(project):
    picture = str(FIXTURES / "images/red.png")
    rows = [{**row, "question": f"<image>{row['question']}", "file": picture} for row in sums(2)]
    project.write("said.jsonl", [{**rows[1], "said": ["#### 9"] * 3}])
    replies = {"path": "../said.jsonl", "match": "question", "reply": "said"}
    project.build(rows, images="file", replies=replies, curate={"suspects": "drop"})
    [suspect] = project.manifest()["review"]["suspects"]
    assert (project.indexes(), len(suspect["images"])) == ([0], 1)
    assert suspect["images"][0] in (project.export() / "report.html").read_text()

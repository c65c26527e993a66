"""Building a version again, and comparing one with a script's file."""

import json
import shutil
import sqlite3

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from verl_assets_tests.project import sha256, sums

QUICK = {"audit": "skip"}
LOOKUP = """from pathlib import Path
def f(record):
    return {**record, "answer": (Path(__file__).parent / "answer.txt").read_text()}
"""


def assert_rebuilds(project, version, name="mine"):
    current = project.manifest(name)["version"]
    assert "same bytes" in project.run("rebuild", version.name, "--out", "again")
    again = project.root / "again" / name / "versions" / version.name
    for file in json.loads((version / "manifest.json").read_text())["files"].keys() - {
        "report.html"
    }:
        assert sha256(again / file) == sha256(version / file)
    assert project.manifest(name)["version"] == current


def test_shards_and_labels_that_came_later_do_not_matter(project):
    project.write("rows/train-0.jsonl", sums(9))
    project.build(project.root / "rows", reward=QUICK, source={"test_size": 2})
    version = project.version()
    project.write("rows/train-1.jsonl", sums(4, 9))
    project.write("rows/test.jsonl", sums(4, 20))
    project.run("build", "mine")
    project.run("label", "mine", "train:0", "--drop")
    shutil.rmtree(project.root / ".verl-assets")
    assert_rebuilds(project, version)
    assert "verl-assets rebuild" in project.run("build", version / "recipe.yaml", status=1)


def test_edited_code_labels_and_reward_files_are_taken_from_the_version(project):
    reward = "from pathlib import Path\ndef f(reply, truth):\n"
    reward += (
        '    return float((Path(__file__).parent / "marks/end.txt").read_text() + truth == reply)'
    )
    files = {"reward.py": reward, "marks/end.txt": "=", "own.py": "f = dict"}
    for name, text in files.items():
        project.write(f"recipes/{name}", text)
    keys = {"scorer": None, "function": "reward.py:f", "files": "marks", **QUICK}
    project.build(sums(3), reward=keys, transform="own.py:f")
    project.run("label", "mine", "train:1", "--answer", "7")
    project.run("build", "mine")
    for name in (*files, "mine.labels.jsonl"):
        project.write(f"recipes/{name}", "changed")
    assert_rebuilds(project, project.version())


@pytest.mark.parametrize("changed", ["mine.jsonl", "recipes/answer.txt"])
def test_it_refuses_and_names_what_has_changed(project, changed):
    project.write("recipes/own.py", LOOKUP)
    project.write("recipes/answer.txt", "1")
    project.build(sums(3), reward=QUICK, transform="own.py:f")
    project.write(changed, sums(2))
    output = project.run("rebuild", "mine", "--out", "again", status=1)
    assert f"{changed} has changed" in output
    assert not (project.root / "again").exists()


def test_code_that_gives_other_rows_each_time_is_refused(project):
    code = 'import time\ndef f(r):\n    return {**r, "answer": time.time_ns()}'
    project.write("recipes/own.py", code)
    project.build(sums(3), reward=QUICK, transform="own.py:f")
    assert "train.parquet would differ" in project.run("rebuild", "mine", status=1)


def test_a_mix_is_made_from_the_versions_that_it_names(project):
    project.recipe(sums(3), reward=QUICK)
    project.write("recipes/both.yaml", "mix: {parts: [mine]}")
    project.run("build", "both")
    version, part = project.version("both"), project.version()
    project.write("mine.jsonl", sums(5))
    project.run("build", "both")
    assert_rebuilds(project, version, "both")
    shutil.rmtree(part)
    assert f"Version {part.name} of mine" in project.run("rebuild", version, status=1)


def test_a_damaged_version_is_mended_in_place(project):
    project.build(sums(3), reward=QUICK)
    file = project.version() / "train.parquet"
    whole = sha256(file)
    project.build(sums(3), reward=QUICK, ability="other")
    current = project.manifest()
    file.unlink()
    project.run("rebuild", file.parent)
    assert (sha256(file), project.manifest()) == (whole, current)


@pytest.mark.parametrize("reader", ["pyarrow", "sqlite3"])
def test_a_table_that_is_read_unseen_is_read_again(project, reader):
    reads = {
        "pyarrow": 'pyarrow.parquet.read_table(FOLDER + "/t.parquet")["a"][0].as_py()',
        "sqlite3": 'sqlite3.connect(f"file:{FOLDER}/t.db?mode=ro", uri=True)'
        '.execute("select max(a) from t").fetchone()[0]',
    }
    code = f"import {reader.replace('w', 'w.parquet')}\nFOLDER = {str(project.root)!r}\n"
    project.write(
        "recipes/own.py", f'{code}def f(r):\n    return {{**r, "answer": {reads[reader]}}}'
    )
    project.recipe(sums(1), reward=QUICK, transform="own.py:f")
    for answer in (1, 2):
        pq.write_table(pa.table({"a": [answer]}), "t.parquet")
        with sqlite3.connect("t.db") as database:
            database.executescript(
                f"create table if not exists t(a); insert into t values({answer})"
            )
        project.run("build", "mine")
        assert project.truths() == [str(answer)]


def test_diff_holds_an_export_against_a_scripts_file(project):
    project.build(sums(4), reward=QUICK)
    rows = project.rows()
    for row in rows:
        row["prompt"] = [dict(sorted(turn.items())) for turn in row["prompt"]]
    pq.write_table(pa.Table.from_pylist(rows), "script.parquet")
    assert "equal in every column" in project.run("diff", "script.parquet", "mine")
    rows[1]["reward_model"]["ground_truth"], rows[2]["ability"] = "9", "sums"
    pq.write_table(pa.Table.from_pylist(rows[1:]), "script.parquet")
    found = json.loads(project.run("diff", "mine", "script.parquet", "--json"))["splits"]["train"]
    assert (found["rows"]["removed"], found["rows"]["relabelled"]) == ([0], [1])
    assert found["columns"]["values"] == {"ability": 1, "reward_model.ground_truth": 1}

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from verl_assets_tests.checks.broken import ERRORS, GOOD, asking, truth, write
from verl_assets_tests.places import FIXTURES
from verl_assets_tests.project import read_jsonl, sums


def check(project, *arguments, status=0):
    result = json.loads(project.run("check", "--json", *arguments, status=status))
    assert result["ok"] == (status == 0)
    for finding in result["findings"]:
        assert list(finding) == ["file", "severity", "code", "message", "count", "rows"]
    return result["findings"]


def rows_by_code(findings, severity="error"):
    return {f["code"]: f["rows"] for f in findings if f["severity"] == severity}


def test_broken_row_cases(project):
    file = write("f.parquet", read_jsonl(FIXTURES / "broken_rows.jsonl"))
    assert rows_by_code(check(project, file, status=1)) == {
        "no_message": [1],
        "bad_role": [2],
        "null_content": [2],
        "null_ground_truth": [3],
        "empty_data_source": [4],
    }
    assert "verl: verl fails to apply the chat template" in project.run("check", file, status=1)


@pytest.mark.parametrize("name", ERRORS)
def test_each_error_is_found_on_its_row(project, name):
    findings = check(project, write("f.parquet", ERRORS[name]), status=1)
    assert rows_by_code(findings) == {name.partition("/")[0]: [len(ERRORS[name]) - 1]}


def test_warnings(project):
    rows = [GOOD, GOOD, {**GOOD, "prompt": asking("\frac{1}{2}?"), **truth("142.0", "mine")}]
    other = [{**GOOD, **truth("2", "math_dapo")}]
    findings = check(project, write("a.parquet", rows), write("b.parquet", other))
    assert rows_by_code(findings, "warning") == {
        "damaged_text": [2],
        "suspicious_answer": [2],
        "unknown_data_source": [2],
        "duplicate": [1],
        "overlap": [0, 1],
        "mixed_rewards": [],
    }


def test_rows_are_counted_across_batches_and_the_first_hundred_listed(project):
    rows = [{**GOOD, **truth("1/2" if n >= 16_350 else "2")} for n in range(17_000)]
    [error, *_] = check(project, write("f.parquet", rows), status=1)
    assert (error["count"], error["rows"]) == (650, list(range(16_350, 16_450)))


def test_files_that_cannot_be_loaded_together(project):
    table = pq.read_table(write("a.parquet", [GOOD]))
    pq.write_table(
        table.set_column(1, "ability", table["ability"].cast(pa.large_string())), "b.parquet"
    )
    assert check(project, "b.parquet") == []
    assert (
        "`ability` is string here"
        in check(project, "a.parquet", "b.parquet", status=1)[0]["message"]
    )


@pytest.mark.parametrize(
    "damage",
    [lambda b: b[:-9], lambda b: b"a,b\n", lambda b: b"", lambda b: b[:4] + bytes(200) + b[204:]],
)
def test_a_damaged_file_is_a_finding_and_the_others_are_still_checked(project, damage):
    project.write(
        "bad.parquet", damage(project.root.joinpath(write("good.parquet", [GOOD])).read_bytes())
    )
    findings = check(project, "bad.parquet", "good.parquet", status=1)
    assert [(f["file"], f["code"]) for f in findings] == [("bad.parquet", "unreadable")]


def test_only_a_named_reward_file_is_run(project):
    project.build(sums(3), reward={"scorer": "exact"})
    file = project.export() / "train.parquet"
    assert check(project, file, "--reward", project.export() / "reward.py") == []
    ran = project.root / "ran"
    code = f"open({str(ran)!r}, 'w')\ndef compute_score(a, b): return b == '2' or a == b"
    project.write("data/mine/reward.py", code)
    assert "The reward audit was not run" in project.run("check", file)
    assert not ran.exists()
    findings = check(project, file, "--reward", project.export() / "reward.py", status=1)
    assert rows_by_code(findings) == {"reward_signature": []}


def test_the_rows_of_pairs_are_named_by_their_index_too(project):
    rows = [
        {"prompt": f"Say {n}.", "chosen": "7", "rejected": f"{n}", "extra_info": {"index": n}}
        for n in (6, 7, 8)
    ]
    pq.write_table(pa.Table.from_pylist(rows), "pairs.parquet")
    [finding] = check(project, "pairs.parquet")
    assert (finding["code"], finding["rows"]) == ("equal_pair", [7])
    assert "no usable index" not in finding["message"]

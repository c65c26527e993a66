"""A row that is set aside or flagged is listed whole, and any row can be found again."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import verl_assets as va
from verl_assets.records.table import Records
from verl_assets.records.values import from_json
from verl_assets.settings import Settings
from verl_assets.sources.readers.regular_json import regular_records
from verl_assets.stages.build import Build
from verl_assets.stages.lookup import source_row
from verl_assets_tests.project import sums

TEXT = st.text(st.characters(exclude_categories=["Cs"]), max_size=6)
VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=6,
)
ODD = [1.5, -0.0, 1e300, 10**40, "x" * 5000, list(range(500)), json.loads("[" * 50 + "]" * 50)]


@settings(max_examples=3, suppress_health_check=list(HealthCheck))
@given(values=st.lists(VALUES, min_size=25, max_size=25))
def test_any_json_value_is_listed_as_it_was(project, values):
    rows = [
        {"question": f"Why {number}?", "answer": answer, "any": value}
        for number, value in enumerate([*values, *ODD])
        for answer in ("1", "1", "")
    ]
    keys = {"curate": {"duplicates": "report"}, "reward": {"audit": "skip"}}
    project.build(rows, max_rejected=1, extra_info={"any": "{{ record | tojson }}"}, **keys)
    flagged = project.listed(file="flagged.jsonl")
    assert [entry["record"] for entry in project.listed()] == rows[2::3]
    assert [entry["record"] for entry in flagged] == rows[1::3]
    assert [entry["matched"]["record"] for entry in flagged] == rows[::3]
    assert [json.loads(row["extra_info"]["any"])["any"] for row in project.rows()][::2] == [
        *values,
        *ODD,
    ]


def test_values_that_json_cannot_spell_are_listed_as_text(project):
    line = '{"question": "A?", "answer": "", "w": [NaN, 1e999, 1.50, %s]}\n' % ("9" * 5000)
    project.build(project.write("rows.jsonl", line + json.dumps(sums(1)[0])), max_rejected=1)
    assert project.listed()[0]["record"]["w"] == ["NaN", "1e999", 1.5, "9" * 5000]
    assert va.read(project.export()).rejected()["line"].tolist() == [1]


def test_entries_name_the_file_and_the_line(project):
    good, bad = json.dumps(sums(1)[0]), json.dumps({"question": "Why?", "answer": ""})
    project.write("rows/train-0.jsonl", f"{good}\n{bad}\n")
    project.write("rows/train-1.jsonl", f"\n{good}\r\n\n{{\n{bad}")
    project.write("rows/train-2.json", f"[\n{good},\n\n{bad}\n]")
    project.build(project.root / "rows", source={"files": {"train": "train-*"}}, max_rejected=1)
    assert [(entry["row"], entry["file"], entry["line"]) for entry in project.listed()] == [
        (1, "train-0.jsonl", 2),
        (3, "train-1.jsonl", 4),
        (4, "train-1.jsonl", 5),
        (6, "train-2.json", 4),
    ]


LINES = st.sampled_from(
    [
        '{"a": "x", "b": 1}',
        '{"b": 2, "a": "\\u00e9\\n\\u0000"}',
        '{"a": "2020-02-29", "b": -0}',
        '{"a": "x", "b": 1.0}',
        '{"a": "x", "b": 1e2}',
        '{"a": "x", "b": true}',
        '{"a": "x", "b": "1"}',
        '{"a": 1.50, "b": 99999999999999999999}',
        '{"a": null, "b": NaN}',
        '{"a": "\\udc00", "b": 1}',
        '{"a": "x", "a": "y", "b": 1}',
        '{"a": "x", "b": 01}',
        '{"a": "x", "b": 1}{"a": "x", "b": 1}',
        '{"a": "x",',
        '"b": 1}',
        '{"a": "x"}',
        "{}",
        "",
    ]
)


@settings(max_examples=300)
@given(st.lists(LINES, min_size=1, max_size=2))
def test_arrow_parses_only_what_it_reads_as_python_does(lines):
    block = "\n".join(['{"a": "first", "b": 0}', *lines, ""])
    if (table := regular_records(block)) is not None:
        records = Records.from_dicts(list(map(from_json, block.splitlines())))
        assert table.equals(records.table, check_metadata=True)


def test_a_line_over_the_limit_is_refused_before_it_is_held(project, monkeypatch):
    for name, size in (("BATCH_BYTES", 10), ("_LONG_LINE", 100), ("MAX_RECORD_BYTES", 1000)):
        monkeypatch.setattr(f"verl_assets.sources.readers.base.{name}", size)
    project.build([{"question": "x" * 900, "answer": "1"}, *sums(1)])
    assert len(project.prompts()[0]) == 900
    output = project.build([*sums(1), {"question": "x" * 1001, "answer": "1"}], status=1)
    assert "more than 1,000 bytes" in output


def test_a_source_row_is_found_whatever_became_of_it(project, monkeypatch):
    def found(split, index):
        return source_row(Build.load("mine", Settings()), split, index)

    project.write("recipes/t.py", "def twice(r):\n    return [{**r, 'answer': 1}] * 2")
    rows = sums(20)
    source = {"where": "'is 2 ' not in question", "test_size": 0.3}
    project.build(rows, transform="t.py:twice", source=source)
    held = project.indexes(split="test")[0]
    row = found("test", held)
    assert (row.file, row.line, row.record) == ("mine.jsonl", held + 1, rows[held])
    assert (len(row.batch), found("train", 2).entries[0]["reason"]) == (2, "filtered")
    for index, message in ((held, f"ask for test:{held}"), (20, "from 0 to 19")):
        with pytest.raises(va.UserError, match=message):
            found("train", index)

    monkeypatch.setattr("verl_assets.sources.spans.MIN_FILE_BYTES", 1)
    pq.write_table(pa.Table.from_pylist(rows), "rows.parquet")
    project.build(project.root / "rows.parquet")
    assert (found("train", 7).record, found("train", 7).line) == (rows[7], None)
    pq.write_table(pa.Table.from_pylist(rows[::-1]), "rows.parquet")
    with pytest.raises(va.UserError, match="has changed"):
        found("train", 7)

import csv
import datetime
import gzip
import io
import json

import openpyxl
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from verl_assets.recipe.source import Source
from verl_assets.records.values import to_json
from verl_assets.sources.readers import base, columnar, format_of, json_text, read_file
from verl_assets_tests.places import FIXTURES
from verl_assets_tests.project import jsonl, sums

EXACT = {"scorer": "exact"}
TABLE = [
    {"question": 'Code, in "quotes"; please?', "answer": "007"},
    {"question": "Two\nlines, é 🙂?", "answer": "1.50"},
    {"question": "Not available?", "answer": "NA"},
    {"question": "Is ice cold?", "answer": "true"},
]
CELLS = [list(TABLE[0]), *(list(row.values()) for row in TABLE)]
ARROW = pa.Table.from_pylist(TABLE)


def delimited(rows=CELLS, **options):
    csv.writer(text := io.StringIO(), **{"lineterminator": "\n", **options}).writerows(rows)
    return text.getvalue()


def workbook(*sheets):
    book = openpyxl.Workbook()
    for number, rows in enumerate(sheets):
        sheet = book.create_sheet(f"S{number}")
        for row in rows:
            sheet.append(row)
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()


def written(write, table=ARROW):
    write(table, buffer := io.BytesIO())
    return buffer.getvalue()


def typed(kind):
    return written(pq.write_table, ARROW.cast(pa.schema([(name, kind) for name in CELLS[0]])))


SPELLINGS = {
    "plain.jsonl": jsonl(TABLE),
    "windows.jsonl": "\ufeff" + jsonl(TABLE).replace("\n", "\r\n\r\n"),
    "case.jsonl": jsonl(TABLE).replace("question", "Question", 2),
    "lines.json": jsonl(TABLE),
    "array.json": json.dumps(TABLE, indent=2),
    "array.jsonl": json.dumps(TABLE),
    "wrapped.json": json.dumps({"version": 1, "data": TABLE}),
    "pretty.jsonl": "\n".join(json.dumps(row, indent=1) for row in TABLE),
    "packed.jsonl.gz": gzip.compress(jsonl(TABLE).encode()),
    "packed.csv.zst": pa.compress(delimited().encode(), "zstd", asbytes=True),
    "plain.csv": delimited(),
    "EXCEL.CSV": "\ufeff" + delimited(delimiter=";").replace("\n", "\r\n"),
    "hinted.csv": "sep=;\n" + delimited(delimiter=";"),
    "titled.csv": delimited(
        [["My questions", ""], [], [" Question", "ANSWER "], *CELLS[1:], ["", ""]]
    ),
    "joined.csv": delimited([*CELLS[:3], CELLS[0], *CELLS[3:]]),
    "indexed.csv": delimited([[i or "", *row] for i, row in enumerate(CELLS)]),
    "spaced.csv": delimited(quoting=csv.QUOTE_ALL).replace('","', '", "'),
    "plain.tsv": delimited(delimiter="\t"),
    "plain.xlsx": workbook(CELLS),
    "titled.xlsx": workbook([["Read me"]], [["Title"], [], CELLS[0], [], *CELLS[1:]]),
    "plain.parquet": written(pq.write_table),
    "large.parquet": typed(pa.large_string()),
    "coded.parquet": typed(pa.dictionary(pa.int8(), pa.string())),
    "packed.parquet.gz": gzip.compress(written(pq.write_table)),
    "plain.arrow": written(pyarrow.feather.write_feather),
}


def assert_is_the_table(project):
    assert project.prompts() == [row["question"] for row in TABLE]
    assert project.truths() == [row["answer"] for row in TABLE]
    assert project.indexes() == [0, 1, 2, 3]


@pytest.mark.parametrize("name", SPELLINGS)
def test_one_table_in_any_format_gives_one_export(project, name):
    project.build(project.write(name, SPELLINGS[name]), reward=EXACT)
    assert_is_the_table(project)


def test_a_saved_dataset_is_read_without_its_cache_files(project):
    import datasets

    rows = datasets.Dataset.from_list(TABLE)
    held_out = datasets.Dataset.from_list([{"question": "Which agent?", "answer": "007"}])
    datasets.DatasetDict(train=rows, test=held_out).save_to_disk("saved")
    datasets.load_from_disk("saved").map(lambda row: {"extra": 1})
    project.build(project.root / "saved", reward=EXACT)
    assert_is_the_table(project)
    assert project.truths(split="test") == ["007"]


def test_another_encoding_is_an_error_that_names_the_key(project):
    path = project.write("wide.csv", delimited().encode("utf-16"))
    assert "source.encoding" in project.build(path, reward=EXACT, status=1)
    project.build(path, reward=EXACT, source={"encoding": "utf-16"})
    assert_is_the_table(project)


def test_json_numbers_keep_their_spelling(project):
    project.build(FIXTURES / "mixed_answers.jsonl", reward=EXACT)
    expected = ["12", "42", "1.50", "2.50", "true", "15511210043330985984000000", "2020-02-29"]
    assert project.truths() == expected


def test_csv_words_are_not_read_as_numbers_or_nulls(project):
    project.build(FIXTURES / "words.csv", reward=EXACT, max_rejected=0.5)
    assert project.truths() == ["007", "None", "NA"]
    assert project.reasons() == {3: "empty_answer"}


def test_a_sheets_numbers_and_dates_read_as_they_are_shown(project):
    cells = [(7, "000"), (1.5, "0.00"), (1.005, "0.00"), (12, "General"), (True, "General")]
    book = openpyxl.Workbook()
    book.active.append(CELLS[0])
    for value, shape in [*cells, (datetime.date(2020, 2, 29), "dd/mm/yyyy")]:
        book.active.append([f"Which is in row {book.active.max_row}?", value])
        book.active.cell(book.active.max_row, 2).number_format = shape
    book.save("cells.xlsx")
    project.build(project.root / "cells.xlsx", reward=EXACT)
    assert project.truths() == ["007", "1.50", "1.005", "12", "true", "2020-02-29"]


def test_a_broken_json_line_costs_only_its_row(project):
    deep = '{"question": "q", "answer": "1", "x": %s}'
    bad = ['{"question": "cut', "[1]", deep % ("[" * 300 + "]" * 300), deep % ("[" * 10**5)]
    bad += ['{"question": "\\ud800", "answer": "1"}', '{"question": "q", "answer": NaN}']
    text = jsonl(sums(1)) + "\n".join(bad) + '\n{"question": "q", "answer": 2, "x": [NaN]}'
    project.build(project.write("rows.jsonl", text), max_rejected=1)
    assert project.indexes() == [0, 7]
    reasons = ["unreadable", "not_a_record", "too_deep", "too_deep", "unreadable", "empty_answer"]
    assert list(project.reasons().values()) == reasons
    assert "line 2 of rows.jsonl" in project.listed()[0]["detail"]


def test_a_broken_csv_line_costs_only_its_row(project):
    text = 'question,answer\na,1\n"open,2\nb,3\nc, too many,4\n"d",5\n'
    project.build(project.write("rows.csv", text), max_rejected=1)
    assert project.truths() == ["1", "3", "5"]
    assert project.reasons() == {1: "unreadable", 3: "unreadable"}


@pytest.mark.parametrize(
    ("name", "content", "status", "words"),
    [
        ("twice.csv", "question,answer,answer\na,1,2\n", 1, "two columns named 'answer'"),
        ("cut.json", json.dumps(TABLE, indent=1)[:-30], 1, "not valid JSON at line"),
        ("columns.json", '{"question": {"0": "a"}, "answer": {"0": 1}}', 1, "orient='records'"),
        ("cut.parquet", SPELLINGS["plain.parquet"][:-20], 1, "may be truncated"),
        ("cut.jsonl.gz", SPELLINGS["packed.jsonl.gz"][:-20], 1, "may be truncated"),
        ("fake.xlsx", "question,answer", 1, "not a valid .xlsx"),
        ("two.xlsx", workbook(CELLS, CELLS), 2, "source.sheet"),
        ("empty.jsonl", "", 1, "has no rows"),
        ("empty.csv", "", 1, "has no rows"),
        ("rows.docx", "", 2, "Cannot tell how to read"),
    ],
    ids=lambda value: value if isinstance(value, str) and "." in value[-8:-1] else "",
)
def test_an_unusable_file_gets_a_message(project, name, content, status, words):
    assert words in project.build(project.write(name, content), status=status)
    assert not project.export().exists()


@pytest.mark.parametrize("name", ["plain.jsonl", "array.json", "plain.csv", "plain.parquet"])
def test_a_record_past_the_size_limit_is_refused(project, monkeypatch, name):
    for module in (base, json_text, columnar):
        monkeypatch.setattr(module, "MAX_RECORD_BYTES", 12)
    monkeypatch.setattr(json_text, "_BLOCK", 8)
    monkeypatch.setattr(base, "BATCH_BYTES", 1)
    monkeypatch.setattr(base, "_LONG_LINE", 32)
    assert "the limit" in project.build(project.write(name, SPELLINGS[name]), status=1)


json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
)


@given(values=st.lists(json_values, min_size=1, max_size=6), as_array=st.booleans())
def test_any_json_value_comes_back_as_it_was_written(tmp_path_factory, values, as_array):
    path = tmp_path_factory.getbasetemp() / "values.jsonl"
    records = [{"value": value} for value in values]
    path.write_text(json.dumps(records) if as_array else jsonl(records))
    reading = base.Reading(path.name, path, *format_of(path.name), Source(path="x"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_text, "_BLOCK", 5)
        read = [value for chunk in read_file(reading) for value in chunk.records.values(("value",))]
    assert to_json(read) == json.dumps(values, separators=(",", ":"), ensure_ascii=False)


@pytest.mark.parametrize("block", [1, 50, 1 << 17])
def test_lines_read_the_same_in_blocks_of_any_size(project, monkeypatch, block):
    monkeypatch.setattr(base, "BATCH_BYTES", block)
    answers = ["1.50", "-0", "[1, -0]", '"5-0 -0"', "-0.0", "{", "[" * 300 + "]" * 300, "7"]
    lines = [f'{{"question": "Q\u2028{n}", "answer": {text}}}' for n, text in enumerate(answers)]
    file = project.write("mine.jsonl", "\r\n".join([*lines[:2], "", *lines[2:]]))
    project.build(file, reward={"scorer": "external"}, max_rejected=0.5)
    assert project.truths() == ["1.50", "-0", "[1,-0]", "5-0 -0", "-0.0", "7"]
    assert project.reasons() == {5: "unreadable", 6: "too_deep"}
    assert "line 7 of" in project.listed()[0]["detail"]


def test_a_spreadsheets_error_that_was_saved_as_an_answer_is_named(project):
    path = project.write("t.csv", "question,answer\nPeru's capital?,Lima\nMars's capital?,#N/A\n")
    assert "spreadsheet's error" in project.build(path, reward={"scorer": "exact"})

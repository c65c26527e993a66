"""Quotes in CSV and TSV files, which either enclose a cell or are a part of its text."""

import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from verl_assets.errors import DataError
from verl_assets.recipe.source import Source
from verl_assets.sources.reading import read_files
from verl_assets.sources.snapshot import SourceFile

SEPARATORS = {"tsv": "\t", "csv": ","}


def read(folder, suffix, text, **options):
    """The rows that could be read, and the warnings."""
    (path := folder / f"rows.{suffix}").write_text(text)
    source = Source(path=str(path), **options)
    chunks = list(read_files([SourceFile.at(path.name, path)], source, frozenset({"question"})))
    rows = [list(record.values()) for chunk in chunks for record in chunk.records.to_dicts()]
    return rows, [note for chunk in chunks for note in chunk.notes]


def table(opening, closing):
    """70 rows. The cell at `opening` starts with a quote, and that at `closing` ends with one."""
    rows = [[f"How long is board {n}?", f"{n}"] for n in range(70)]
    rows[opening[0]][opening[1]] = '"' + rows[opening[0]][opening[1]]
    rows[closing[0]][closing[1]] += '"'
    return rows


def unquoted(rows, suffix):
    return "".join(SEPARATORS[suffix].join(row) + "\n" for row in [["question", "answer"], *rows])


@pytest.mark.parametrize(
    ("suffix", "last"), [("tsv", 60), ("tsv", 11), ("tsv", 10), ("csv", 60), ("csv", 11)]
)
def test_stray_quotes_swallow_no_line(tmp_path, suffix, last):
    rows = table((10, 0), (last, 1))
    assert read(tmp_path, suffix, unquoted(rows, suffix)) == (rows, [])


@pytest.mark.parametrize("suffix", SEPARATORS)
@pytest.mark.parametrize("column", [0, 1])
def test_lines_that_may_be_one_cell_or_many_rows_are_asked_about(tmp_path, suffix, column):
    text = unquoted(rows := table((10, column), (60, column)), suffix)
    with pytest.raises(DataError, match=r"lines 12 to 62 .*source\.quoted"):
        read(tmp_path, suffix, text)
    assert read(tmp_path, suffix, text, quoted=False) == (rows, [])
    assert len(read(tmp_path, suffix, text, quoted=True)[0]) == 20


def test_two_lines_of_a_csv_file_that_may_be_rows_are_named(tmp_path):
    rows, [note] = read(tmp_path, "csv", unquoted(table((10, 1), (11, 1)), "csv"))
    assert (len(rows), "lines 12 to 13" in note) == (69, True)


LINES = ["Well, no", "Roses are red,", "\treturn 1", "plain", 'a "word"', ""]
CELLS = st.lists(st.sampled_from(LINES), max_size=6).map(lambda lines: "\n".join(["Go", *lines]))


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.lists(CELLS, min_size=2, max_size=2), min_size=1, max_size=3))
@pytest.mark.parametrize("suffix", SEPARATORS)
def test_prose_and_code_in_properly_quoted_cells_stay_whole(tmp_path_factory, suffix, rows):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=SEPARATORS[suffix], lineterminator="\n")
    writer.writerows([["question", "answer"], *rows])
    assert read(tmp_path_factory.mktemp("quoted"), suffix, text.getvalue())[0] == rows


def test_a_rejected_row_names_the_line_on_which_it_begins(project):
    text = 'Title\n\nquestion,answer\n"One,\nplease?",1\n"Two,\nplease?",\nThree?,3,3\n'
    project.build(project.write("t.csv", text), max_rejected=1)
    assert [(entry["row"], entry["line"]) for entry in project.listed()] == [(1, 6), (2, 8)]


@pytest.mark.parametrize(
    "header", ["Question,ANSWER", '\ufeff"question","answer"', "question,answer,"]
)
def test_a_repeated_header_is_skipped_however_it_is_spelled(tmp_path, header):
    rows, _ = read(tmp_path, "csv", f"question,answer\nOne?,1\n{header}\nTwo?,2\n")
    assert rows == [["One?", "1"], ["Two?", "2"]]


def test_a_header_repeated_in_another_order_is_refused(tmp_path):
    with pytest.raises(DataError, match="another order"):
        read(tmp_path, "csv", "question,answer\nOne?,1\nanswer,question\n2,Two?\n")


def test_an_unquoted_separator_that_pushes_out_an_empty_cell_is_named(tmp_path):
    _, [note] = read(tmp_path, "csv", "question,answer,note\nOne?,1,\nMany?,1,200,\nTwo?,2,\n")
    assert "line 3" in note
    assert read(tmp_path, "csv", "question,answer\nOne?,1,\nTwo?,2,\n")[1] == []


def test_dashes_under_the_header_are_named(tmp_path):
    _, [note] = read(tmp_path, "csv", "question,answer\n--------,------\nOne?,1\n")
    assert "Row 2" in note

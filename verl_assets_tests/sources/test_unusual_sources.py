"""Sources that could be misread with no error. Each is read exactly, or named, or refused."""

import bz2
import gzip
import json
import lzma
import sqlite3
from http.server import BaseHTTPRequestHandler

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from verl_assets_tests.project import jsonl, sums
from verl_assets_tests.servers import serving
from verl_assets_tests.sources.test_hub import FILES

EXACT = {"scorer": "exact"}
CSV = "question,answer\nOne?,1\nTwo?,2\n"


def parquet(records):
    pq.write_table(pa.Table.from_pylist(records), sink := pa.BufferOutputStream())
    return sink.getvalue().to_pybytes()


def folder(project, files):
    for name, content in files.items():
        project.write(f"d/{name}", content)
    return project.root / "d"


def test_a_clone_gives_the_recipes_config_alone(project):
    output = project.run("build", "gsm8k", "--local_dataset_path", folder(project, FILES))
    assert len(project.rows("gsm8k")) == 6
    assert "not in the config 'main'): socratic/train-0.jsonl" in output


def test_the_hubs_conversion_gives_one_config_and_names_a_partial_split(project):
    names = "a/partial-train", "a/test_hard", "b/train"
    files = {f"{name}/0000.parquet": parquet(sums(2, 2 * at)) for at, name in enumerate(names)}
    source = folder(project, files)
    assert "has the configs a, b" in project.build(source, status=2)
    assert "`train` is partial" in project.build(source, source={"config": "a"})
    assert {s: c["rows_out"] for s, c in project.manifest()["splits"].items()} == {
        "train": 2,
        "test_hard": 2,
    }


@pytest.mark.parametrize("option", ["filters", "names"])
def test_a_cards_option_that_changes_the_rows_is_refused_by_name(project, option):
    card = f"---\nconfigs:\n- {{config_name: default, data_files: t.csv, {option}: [a]}}\n---\n"
    source = folder(project, {"README.md": card, "t.csv": CSV})
    assert f"sets `{option}`" in project.build(source, status=2)


def test_a_list_of_json_values_is_read_as_messages(project):
    turns = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
    texts = pa.array(map(json.dumps, turns), pa.string()).cast(pa.json_())
    pq.write_table(pa.table({"messages": pa.ListArray.from_arrays([0, 2], texts)}), "t.parquet")
    project.build(
        project.root / "t.parquet", prompt=[{"messages": "messages"}], reward=None, sft={}
    )
    assert project.rows()[0]["messages"] == turns


def test_each_file_beside_good_shards_is_read_or_named(project):
    shards = [jsonl(sums(1, n)).encode() for n in range(5)]
    packed = {"b.jsonl.xz": lzma.compress(shards[1]), "c.jsonl.bz2": bz2.compress(shards[2])}
    odd = {"d.jsonl.1": shards[3], "__b.jsonl": shards[4]}
    output = project.build(source := folder(project, {"a.jsonl": shards[0], **packed, **odd}))
    assert sorted(project.truths()) == ["0", "2", "4", "8"]
    assert "(unknown format): d.jsonl.1" in output
    (source / "e.jsonl").symlink_to("nowhere")
    assert "e.jsonl is a link to nowhere" in project.build(source, status=1)


def test_a_delta_table_is_refused_by_name(project):
    files = {"part-0.parquet": parquet(sums(2)), "_delta_log/000.json": '{"add": {}}'}
    assert "a Delta Lake table" in project.build(folder(project, files), status=2)


def test_hive_folders_give_columns_and_no_splits(project):
    files = {f"level={n}/is_test=false/part-0.parquet": parquet(sums(1, n)) for n in (1, 2)}
    project.build(folder(project, files), prompt="{{ level }}: {{ question }}")
    assert project.prompts() == ["1: What is 1 plus 1?", "2: What is 2 plus 2?"]


def test_records_after_a_stray_bracket_are_kept(project):
    first, second, third = (json.dumps(row, indent=1) for row in sums(3))
    project.build(project.write("t.json", f"{first},{second}]{third}"), max_rejected=0.5)
    assert (project.truths(), project.reasons()) == (["0", "2", "4"], {2: "unreadable"})


def test_a_cell_that_spells_a_fields_name_is_no_header(project):
    project.write("recipes/t.py", "def f(r):\n    return {'question': r['q'], 'answer': r['a']}")
    source = project.write("t.csv", "q,a\nOne?,1\nquestion,2\nThree?,3\n")
    project.build(source, transform="t.py:f")
    assert project.truths() == ["1", "2", "3"]


def test_a_last_row_that_is_a_total_is_warned_of(project):
    assert "Row 4 of t.csv starts with 'Total'" in project.build(
        project.write("t.csv", CSV + "Total,3\n")
    )


@pytest.mark.parametrize("legend", ["-,-", "(text),[kg]", "string,Integer"])
def test_a_row_of_units_under_the_header_is_warned_of(project, legend):
    source = project.write("t.csv", CSV.replace("\n", f"\n{legend}\n", 1))
    assert "Row 2 of t.csv looks like" in project.build(source, reward={"scorer": "exact"})
    assert "looks like" not in project.build(project.write("t.csv", CSV))


def test_a_sheet_is_read_as_it_shows(project):
    sheet = (book := openpyxl.Workbook()).active
    for row in [
        ("question", "answer"),
        *zip("abcdef", (1.1 * 3, 0.25, 1 / 3, "x", None, "=1+1"), strict=True),
    ]:
        sheet.append(row)
    sheet["B3"].number_format, sheet["B4"].number_format = "0%", "# ?/?"
    sheet.merge_cells("B5:B6")
    book.save("t.xlsx")
    output = project.build(project.root / "t.xlsx", reward=EXACT, max_rejected=0.5)
    assert project.truths() == ["3.3", "25%", "1/3", "x", "x"]
    assert "the cells B7 are read as empty: they hold formulas" in output


def with_invalid_text(path, text):
    """Rewrites the file uncompressed, with a byte of `text` that UTF-8 never has."""
    plain = {"compression": "none", "write_statistics": False}
    pq.write_table(pq.read_table(path), path, **plain)
    path.write_bytes(path.read_bytes().replace(text, b"\xff" + text[1:]))


def test_invalid_text_is_found_by_a_build_and_by_check(project):
    with_invalid_text(source := project.write("t.parquet", parquet(sums(9))), b"7 plus 7")
    project.build(source, max_rejected=0.5)
    assert project.reasons() == {7: "invalid_text"}
    with_invalid_text(file := project.export() / "train.parquet", b"3 plus 3")
    assert project.checked(file, status=1)["invalid_text"]["rows"] == [3]


class Downloads(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        body, is_cut = CSV.encode(), "cut" in self.path
        self.send_response(200)
        if "export" not in self.path:
            self.send_header("Content-Encoding", "gzip")
            body = gzip.compress(body)[: -6 if is_cut else None]
        if not is_cut:
            self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body)


def test_awkward_downloads(project):
    with serving(Downloads) as url:
        project.build(f"{url}/x.csv.gz")
        assert project.truths() == ["1", "2"]
        assert "truncated" in project.build(f"{url}/cut.csv", status=1)
        assert "source.format" in project.build(f"{url}/export?format=csv", status=2)
        project.build(f"{url}/export?format=csv", name="named", source={"format": "csv"})
        assert project.truths("named") == ["1", "2"]


ROWS = """import pandas as pd, sqlalchemy

def rows():
    with sqlalchemy.create_engine("sqlite:///{}").connect() as connection:
        yield from connection.execute(sqlalchemy.text("select * from sums"))
    yield {{"question": "Two?", "answer": 2, "when": pd.NaT}}
    yield {{"question": "Three?", "answer": 3, "when": pd.NA}}
"""


def test_a_function_yields_database_rows_and_pandas_nulls(project):
    with sqlite3.connect(file := project.root / "sums.db") as database:
        database.execute("create table sums as select 'One?' question, 1 answer, 'now' 'when'")
    project.write("recipes/own.py", ROWS.format(file))
    prompt = "{{ question }}{% if when is none %} null{% endif %}"
    project.build(source={"function": "own.py:rows"}, prompt=prompt)
    assert project.prompts() == ["One?", "Two? null", "Three? null"]


def test_an_empty_file_and_an_unknown_role_are_named(project):
    project.recipe(project.write("t.jsonl", ""))
    assert "has no rows" in project.run("preview", "mine", status=1)
    assert "files hold no record" in project.run("build", "mine", status=1)
    rows = [{"messages": [{"role": "narrator", "content": "Hi"}], "answer": 1}]
    assert "narrator" in project.build(rows, prompt=[{"messages": "messages"}], status=1)


def test_a_list_that_a_template_converts_keeps_its_type(project):
    rows = [{**row, "nums": ["1", "2"]} for row in sums(1)]
    project.build(rows, extra_info={"nums": '{{ nums | map("int") | list }}'})
    assert project.rows()[0]["extra_info"]["nums"] == [1, 2]


def test_a_list_to_unnest_that_no_record_has_is_named(project):
    rows = [{"question": "What is 1 plus 1?", "answer": "2", "parts": [{"answer": "3"}]}]
    assert "no record of mine.jsonl has a list under 'part'" in project.build(
        rows, source={"unnest": "part"}
    )
    assert "has a list" not in project.build(rows, source={"unnest": "parts"})
    assert project.truths() == ["3"]

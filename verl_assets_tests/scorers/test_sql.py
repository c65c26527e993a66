"""The scorer `sql`: comparing results, what a query may not do, and databases that ship."""

import random
import shutil
import sqlite3
from contextlib import closing

import pytest

from verl_assets.shipped import queries
from verl_assets.shipped.queries import gives_same_result, query_in
from verl_assets_tests.project import sha256

PETS = """CREATE TABLE pets (name TEXT, age INT, weight REAL);
INSERT INTO pets VALUES ('Rex', 3, 0.1), ('Tom', 1, 0.2), ('Tom', 2, NULL);"""
KEYS = {
    "prompt": "{{ verl.schema }} {{ question }}",
    "reward": {"scorer": "sql", "database": "../db/{{ db }}/{{ db }}.sqlite"},
}


def database(path, script=PETS):
    path.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)
    return path


@pytest.fixture
def pets(tmp_path):
    return database(tmp_path / "odd #name?" / "pets.sqlite")


@pytest.mark.parametrize(
    ("reference", "query", "is_same"),
    [
        ("name, age FROM pets", "age, name FROM pets ORDER BY age;", True),
        ("name, age FROM pets ORDER BY age", "age, name FROM pets ORDER BY 1", True),
        ("name FROM pets ORDER BY age", "name FROM pets", False),
        ("name FROM (SELECT * FROM pets ORDER BY age)", "name FROM pets", True),
        ("age FROM pets WHERE name != 'order by'", "age FROM pets ORDER BY age", True),
        ("name FROM pets", "DISTINCT name FROM pets", False),
        ("name FROM pets", "name, name FROM pets", False),
        ("age, age FROM pets", "age, 4 - age FROM pets", False),
        ("sum(weight), 3 FROM pets", "0.3, 3.0", True),
        ("count(*) FROM pets", "'3'", False),
        ("age FROM pets", "value FROM json_each('[1, 2, 3]')", True),
        ("age FROM pets", "age FROM pets; SELECT 1", False),
        ("age FROM pets", "age FROM nowhere", False),
    ],
)
def test_results(pets, reference, query, is_same):
    assert gives_same_result(pets, f"SELECT {reference}", f"SELECT {query}") == is_same


def test_any_order_of_rows_and_columns_wins_and_any_other_value_loses(pets):
    def values(rows):
        return "VALUES " + ", ".join(f"({', '.join(map(str, row))})" for row in rows)

    chance = random.Random(1)
    for _ in range(50):
        rows = [[chance.randrange(2) for _ in range(5)] for _ in range(6)]
        order = chance.sample(range(5), 5)
        moved = [[row[at] for at in order] for row in chance.sample(rows, 6)]
        assert gives_same_result(pets, values(rows), values(moved))
        moved[0][0] ^= 1
        assert not gives_same_result(pets, values(rows), values(moved))


@pytest.mark.parametrize(
    "query",
    [
        "DELETE FROM pets",
        "DELETE FROM pets RETURNING name",
        "CREATE TEMP TABLE t (a)",
        "ATTACH '{folder}/new' AS other",
        "VACUUM INTO '{folder}/new'",
        "PRAGMA foreign_key_check",
        "-- nothing",
        "SELECT '\0\ud800'",
        "SELECT 1 WHERE length(randomblob(1e9)) = 0",
        "WITH n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT i FROM n",
        "WITH n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT i FROM n WHERE i = 0",
    ],
)
def test_what_is_no_bounded_read_loses_and_changes_nothing(pets, query, monkeypatch):
    monkeypatch.setattr(queries, "CPU_SECONDS", 0.1)
    before = sha256(pets)
    assert not gives_same_result(pets, "SELECT 1 WHERE 0", query.format(folder=pets.parent))
    assert (sha256(pets), list(pets.parent.iterdir())) == (before, [pets])


@pytest.mark.parametrize(
    "reply",
    [
        "```sql\nSELECT 0\n```\nNo:\n```SQL\nSELECT 1\n```\nIt gives\n```\n1\n```",
        "```sql SELECT 1```",
        "```mysql\nSELECT 1\n```",
        "```\nSELECT 1\n```\nIt gives:\n```\n1\n```",
        "```sql\nSELECT 1\n```\nTo speed it up:\n```sql\nCREATE INDEX i ON t (a)\n```",
        "So <answer>SELECT 1</answer>",
        "SELECT 1",
    ],
)
def test_the_query_is_found(reply):
    assert query_in(reply) == "SELECT 1"


def test_a_build_shows_the_schema_ships_the_databases_and_sets_bad_rows_aside(project):
    database(project.root / "db/pets/pets.sqlite")
    project.write("db/text/text.sqlite", "not a database, though named like one")
    asked = [
        ("pets", "SELECT count(*) FROM pets"),
        ("pets", "SELECT name FROM pets WHERE age > 9"),
        ("pets", "SELECT colour FROM pets"),
        *((name, "SELECT 7") for name in ("absent", "text", "../db/pets")),
    ]
    rows = [{"question": f"Q{at}", "db": db, "answer": a} for at, (db, a) in enumerate(asked)]
    project.build(rows, max_rejected=1, **KEYS)
    assert project.reasons() == {2: "reference_failed", **dict.fromkeys((3, 4, 5), "bad_database")}
    assert project.prompts()[0] == "CREATE TABLE pets (name TEXT, age INT, weight REAL); Q0"
    assert [1] in [finding["rows"] for finding in project.findings().values()]

    shutil.rmtree(project.root / "db")
    score, truth = project.reward(), project.truths()[0]
    assert [score("", f"SELECT {n}", truth) for n in (3, 4)] == [1, 0]


def test_an_edited_database_renews_the_prompts_and_the_rejections(project):
    file = database(project.root / "db/pets/pets.sqlite")
    rows = [{"question": c, "db": "pets", "answer": f"SELECT {c} FROM pets"} for c in ("age", "x")]
    project.build(rows, max_rejected=1, **KEYS)
    assert project.indexes() == [0]
    database(file, "ALTER TABLE pets ADD x DEFAULT 'y'")
    project.run("build", "mine")
    assert (project.indexes(), "x DEFAULT" in project.prompts()[0]) == ([0, 1], True)

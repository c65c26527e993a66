"""A build's answer depends on its inputs alone, whatever is stored."""

import json
import re
import shutil
import signal
import time

import pytest

import verl_assets as va
from verl_assets.records.ledger import Counts
from verl_assets.stages import stage_pointers
from verl_assets_tests.project import sums

SIDE_FILE = """import pathlib
def change(record):
    return {**record, "question": pathlib.Path("side.txt").read_text() + record["question"]}
"""
IMPORTED = """import wording.words
def change(record):
    return {**record, "question": wording.words.TEXT + record["question"]}
"""


@pytest.mark.parametrize(
    ("code", "file", "form"),
    [(SIDE_FILE, "side.txt", "{}"), (IMPORTED, "site/wording/words.py", "TEXT = {!r}")],
)
def test_what_a_transform_reads_is_part_of_the_version(project, monkeypatch, code, file, form):
    project.write("recipes/t.py", code)
    project.write("site/wording/__init__.py", "")
    monkeypatch.syspath_prepend(project.root / "site")
    project.recipe(sums(2), transform="t.py:change")
    for text in ("One: ", "Two: "):
        project.write(file, form.format(text))
        assert "(unchanged)" not in project.run("build", "mine")
        assert project.prompts()[0].startswith(text)
    assert "(unchanged)" in project.run("build", "mine")
    assert str(project.root / file) in project.manifest()["inputs"]


def flip(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize("damage", [flip, lambda p: p.write_bytes(b""), lambda p: p.unlink()])
def test_a_damaged_cache_heals_itself(project, damage):
    project.build([*sums(5), {"answer": "1"}], max_rejected=1)
    wanted = project.manifest()["version"], project.rows(), project.listed()
    for name in ("chunks", "raw", "templated", "rewarded", "keys", "curated", "encoded"):
        damage(min(project.root.glob(f".verl-assets/mine/{name}/*")))
        shutil.rmtree(project.export())
        project.run("build", "mine")
        assert (project.manifest()["version"], project.rows(), project.listed()) == wanted


def test_a_damaged_manifest_gets_a_message_and_a_build_mends_it(project):
    project.build(sums(2))
    project.write("data/mine/manifest.json", json.dumps({**project.manifest(), "files": None}))
    with pytest.raises(va.UserError, match="is damaged"):
        va.read(project.export())
    project.run("build", "mine")
    assert len(va.read(project.export()).to_arrow()) == 2


def test_recompute_ignores_the_cache(project):
    project.write(
        "recipes/t.py", "def same(record):\n    open('calls', 'a').write('.')\n    return record"
    )
    project.build(sums(1), transform="t.py:same")
    project.run("build", "mine")
    project.run("build", "mine", "--recompute")
    assert (project.root / "calls").read_text() == ".."


def test_three_builds_at_once_each_print_their_own(project):
    project.recipe(sums(40))
    builds = {n: project.start("verl-assets", "build", "mine", "--limit", n) for n in (10, 20, 30)}
    for limit, process in builds.items():
        output = process.communicate()[0]
        assert process.returncode == 0, output
        [version] = set(re.findall(r"versions?[ /]([0-9a-f]{16})", output))
        assert len(va.read(project.export() / "versions" / version).to_arrow()) == limit


@pytest.mark.parametrize(
    "keys",
    [
        {"source": {"test_size": 0.4}},
        {"source": {"sample": 20}, "repeat": 2},
        {"curate": {"duplicates": "drop"}, "columns": {"ability": None}},
        {"curate": {"order": "{{ -(answer | int) }}"}},
    ],
)
def test_a_preview_shows_the_exports_own_rows(project, keys):
    recipe = project.recipe(sums(2) + sums(80), **keys)
    assert va.preview(recipe, n=5).equals(va.build(recipe).to_pandas().head(5))


def test_a_mix_follows_its_parts_recipe_and_source(project):
    project.recipe(sums(3), name="part")
    project.write("recipes/mine.yaml", "mix: {parts: [part]}")
    project.run("build", "mine")
    project.recipe(sums(3), name="part", prompt="Now: {{ question }}")
    project.run("build", "mine")
    assert project.prompts()[0].startswith("Now: ")
    project.write("part.jsonl", sums(5))
    project.run("build", "mine")
    assert len(project.rows()) == 5
    assert "is a mix" in project.run("build", "mine", "--limit", 2, status=2)


def test_changes_are_counted_from_the_current_version(project):
    for count in (10, 30, 20):
        output = project.build(sums(count))
    assert "0 added, 10 removed" in output
    output = project.build(sums(20), prompt="Please: {{ question }}")
    assert "0 added, 0 removed, 20 reworded" in output


def test_rows_that_vanish_fail_the_accounting(project, monkeypatch):
    project.recipe(sums(4))
    monkeypatch.setattr("verl_assets.stages.parts.Part.rejected", lambda *_: [b"{}\n"])
    assert "4 rows came in, but 4 were written and 1 listed" in project.run(
        "build", "mine", status=1
    )
    monkeypatch.undo()
    monkeypatch.chdir(project.root)
    monkeypatch.setattr(Counts, "note", lambda *_: None)
    assert "2 rows came in, but 1 went on" in project.build([*sums(1), {}], status=1)
    assert not (project.export() / "manifest.json").exists()


def test_a_large_parquet_source_is_read_in_place(project, monkeypatch):
    import pyarrow as pa
    import pyarrow.parquet as pq

    pq.write_table(
        pa.Table.from_pylist([*sums(300), {"answer": "1"}]), "big.parquet", row_group_size=50
    )
    keys = {"source": {"where": "answer != '4'"}, "shard_rows": 120}
    recipe = project.recipe(project.root / "big.parquet", **keys)
    copied = va.build(recipe, work="copied", out="one")
    monkeypatch.setattr("verl_assets.sources.spans.MIN_FILE_BYTES", 1)
    monkeypatch.setattr("verl_assets.sources.spans.BATCH_BYTES", 1)
    in_place = va.build(recipe, work="placed", out="two")
    raw = stage_pointers.load(project.root / "placed/mine", "raw")
    assert [len(part.earlier.rows) for part in raw.parts()] == [50] * 6 + [1]
    assert in_place.to_arrow().equals(copied.to_arrow())
    assert in_place.rejected().equals(copied.rejected())


def test_ctrl_c_ends_a_transform_that_hangs(project):
    project.write(
        "recipes/t.py", "import time\ndef hang(r):\n    open('on', 'w')\n    time.sleep(999)"
    )
    project.recipe(sums(1), transform="t.py:hang")
    with project.start("verl-assets", "build", "mine") as process:
        while not (project.root / "on").exists():
            assert process.poll() is None
            time.sleep(0.1)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130

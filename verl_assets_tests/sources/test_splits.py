import functools
import json
import random
from http.server import SimpleHTTPRequestHandler

import pytest

from verl_assets.errors import RecipeError
from verl_assets.sources.layout import by_name
from verl_assets_tests.places import FIXTURES
from verl_assets_tests.project import sums
from verl_assets_tests.servers import serving


@pytest.mark.parametrize(
    ("names", "layout"),
    [
        ("a.jsonl b.csv", {"train": "a.jsonl b.csv"}),
        (
            "Test.csv train-10.csv train-2.csv",
            {"train": "train-2.csv train-10.csv", "test": "Test.csv"},
        ),
        (
            "dev/0.parquet train/0.parquet",
            {"train": "train/0.parquet", "validation": "dev/0.parquet"},
        ),
        (
            "train.jsonl contest-1.jsonl info.json",
            {"train": "train.jsonl"},
        ),
        ("rows.parquet stats.json", {"train": "rows.parquet"}),
    ],
)
def test_file_names_give_the_splits(names, layout):
    assert by_name(names.split(), "here") == {k: v.split() for k, v in layout.items()}


@pytest.mark.parametrize(
    "names",
    [
        "data/train_sft-00000-of-00001.parquet data/train_gen-00000-of-00001-ab12.parquet",
        "data/train-00000-of-00001.parquet data/dev-00000-of-00001.parquet old/train.parquet",
        "my-train.jsonl my_val.jsonl evaluation.jsonl corpus.jsonl",
        "training/a.csv training/b.csv testing/a.csv",
        "a.jsonl more/b.jsonl",
    ],
)
def test_the_splits_are_those_that_datasets_finds(project, names):
    from datasets.data_files import DataFilesDict, get_data_patterns

    folder = project.root / "d"
    for name in names.split():
        project.write(f"d/{name}", "")
    found = DataFilesDict.from_patterns(get_data_patterns(str(folder)), str(folder))
    theirs = {str(s): [f.removeprefix(f"{folder}/") for f in files] for s, files in found.items()}
    assert by_name(names.split(), "here") == theirs


def test_a_file_of_no_split_is_named_and_can_be_asked_for(project):
    project.write("d/train.jsonl", sums(2))
    project.write("d/contest-1.jsonl", sums(1, 5))
    assert "`source.files`): contest-1.jsonl" in project.build(project.root / "d")
    project.build(project.root / "d", source={"splits": {"train": "train", "test": "contest"}})
    assert project.truths(split="test") == ["10"]


@pytest.mark.parametrize("names", ["train.csv train.jsonl", "train_test.csv"])
def test_an_ambiguous_folder_is_refused(names):
    with pytest.raises(RecipeError):
        by_name(names.split(), "here")


def test_splits_are_renamed_and_chosen_and_rows_are_numbered_across_files(project):
    for name, start in (("train-0", 0), ("train-1", 2), ("dev", 4), ("test", 6)):
        project.write(f"rows [1]/{name}.jsonl", sums(2, start))
    project.build(
        project.root / "rows [1]/*.jsonl", source={"splits": {"train": "train", "test": "dev"}}
    )
    assert (project.indexes(), project.truths(split="test")) == ([0, 1, 2, 3], ["8", "10"])
    output = project.build(project.root / "rows [1]", source={"splits": ["tset"]}, status=2)
    assert "Did you mean 'test'?" in output


def test_a_row_keeps_its_side_when_the_source_grows_or_is_reordered(project):
    project.build(sums(400), source={"test_size": 0.25})
    before = set(project.prompts(split="test"))
    assert 70 < len(before) < 130
    assert sorted(project.indexes() + project.indexes(split="test")) == list(range(400))
    grown = [dict(reversed(row.items())) for row in sums(600) + sums(50)]
    random.Random(0).shuffle(grown)
    project.build(grown, source={"test_size": 0.25})
    after = set(project.prompts(split="test"))
    assert after & {row["question"] for row in sums(400)} == before
    assert not after & set(project.prompts())
    project.build(sums(400), source={"test_size": 0.25, "seed": 1})
    assert set(project.prompts(split="test")) != before


def test_the_rows_that_a_seed_picks_never_change(project):
    project.build(sums(20), source={"test_size": 4})
    assert project.indexes(split="test") == [1, 6, 7, 8]


def test_an_unshuffled_share_is_the_last_rows(project):
    project.build(sums(8), source={"test_size": 0.25, "shuffle": False})
    assert project.indexes(split="test") == [6, 7]


def test_where_and_limit_are_accounted_for_and_are_no_rejections(project):
    project.build(sums(8), source={"where": "answer | int >= 4", "limit": 3}, max_rejected=0)
    assert project.indexes() == [2, 3, 4]
    assert list(project.reasons().values()) == ["filtered"] * 2 + ["over_limit"] * 3
    train = project.manifest()["splits"]["train"]
    assert [train[key] for key in ("rows_in", "rows_out", "filtered", "rejected")] == [8, 3, 5, 0]


def test_a_function_is_a_source(project):
    code = "import sqlite3\ndef rows(split):\n    db = sqlite3.connect(':memory:')\n"
    code += "    db.row_factory = sqlite3.Row\n"
    code += "    yield from db.execute('select ? as question, 7 as answer', [split])\n"
    project.write("recipes/db.py", code + "def fails():\n    yield {}\n    raise OSError('gone')")
    project.build(source={"function": "db.py:rows", "splits": ["train", "test"]})
    assert (project.prompts(), project.prompts(split="test")) == (["train"], ["test"])
    before = project.published()
    output = project.build(source={"function": "db.py:fails"}, status=1)
    assert "failed after 1 records: OSError('gone')" in output
    assert project.published() == before


def test_a_url_is_a_source_and_its_secrets_go_nowhere(project):
    project.write("site/rows.jsonl", sums(3))
    handler = functools.partial(SimpleHTTPRequestHandler, directory=project.root / "site")
    handler.func.log_message = lambda *_: None
    with serving(handler) as url:
        url = url.replace("://", "://me:hunter2@")
        output = project.build(f"{url}/rows.jsonl?signature=hunter2")
        output += project.build(f"{url}/gone.jsonl?signature=hunter2", status=1)
    output += project.build(f"{url}/rows.jsonl?signature=hunter2", status=1)
    assert project.truths() == ["0", "2", "4"]
    assert "404" in output
    assert "hunter2" not in output
    written = [f for top in ("data", ".verl-assets") for f in (project.root / top).rglob("*")]
    assert not [file for file in written if file.is_file() and b"hunter2" in file.read_bytes()]


def test_splits_rename_the_file_at_a_url(project):
    project.write("site/rows.jsonl", sums(3))
    handler = functools.partial(SimpleHTTPRequestHandler, directory=project.root / "site")
    with serving(handler) as url:
        project.build(f"{url}/rows.jsonl", source={"splits": {"test": "train"}})
    assert list(project.manifest()["splits"]) == ["test"]


def test_a_file_in_a_mix_is_held_out_if_its_name_says_so(project):
    project.build(sums(5), name="made", source={"test_size": 2})
    parts = "[../data/made/test.parquet, ../data/made/train.parquet]"
    project.write("recipes/mine.yaml", f"mix: {{parts: {parts}}}")
    project.run("build", "mine")
    for split in ("train", "test"):
        assert project.prompts(split=split) == project.prompts("made", split)


def test_keep_source_publishes_the_very_bytes(project):
    source, name = FIXTURES / "null_kwargs.jsonl", "nemotron_instruction_following"
    output = project.run("build", name, "--source", source)
    assert (project.export(name) / "train.jsonl").read_bytes() == source.read_bytes()
    assert f"Wrote 3 rows to {project.export(name)}/train.jsonl" in output
    kwargs = [json.loads(truth)["kwargs"] for truth in project.truths(name)]
    assert kwargs == [[None, {"num_bullets": 3}], [None], [{}, {"last_word": "leaf"}]]
    assert "one JSONL file" in project.build(FIXTURES / "words.csv", keep_source=True, status=2)


@pytest.mark.parametrize(
    ("train", "other", "split"),
    [
        ("TrainData.csv", "TestData.csv", "test"),
        ("trainset.csv", "testset.csv", "test"),
        ("train2.csv", "TEST_SET.jsonl", "test"),
        ("TRAININGDATA.csv", "devset.csv", "validation"),
        ("dataTrain.csv", "ValidationSet.csv", "validation"),
        ("TrainSet/a.csv", "TestSet/a.csv", "test"),
        ("GSM8KTrain.jsonl", "GSM8KTest.jsonl", "test"),
        ("mathtrainv2.csv", "mathevalv2.csv", "test"),
        ("DevOpsTrain/a.csv", "DevOpsVal/a.csv", "validation"),
    ],
)
def test_a_split_is_found_in_words_that_are_run_together(train, other, split):
    assert by_name([other, train], "here") == {"train": [train], split: [other]}


@pytest.mark.parametrize(
    "names",
    [
        "constraints.csv contest.csv interval.csv latest.csv",
        "DevOps.csv HumanEval.csv devices.csv testament.csv values.csv",
    ],
)
def test_a_word_that_only_contains_a_split_names_none(names):
    assert by_name(names.split(), "here") == {"train": names.split()}


@pytest.mark.parametrize(
    "name", ["MathTest.csv", "GSM8KTest.csv", "holdout.csv", "held_out.csv", "HeldOut/a.csv"]
)
def test_a_file_that_may_be_held_out_is_not_trained_on_with_the_rest(name):
    with pytest.raises(RecipeError, match=f"{name} may be held out"):
        by_name(["rows.csv", name], "here")


@pytest.mark.parametrize("name", ["TestData", "MathTest", "holdout"])
def test_a_file_in_a_mix_is_held_out_however_its_name_says_so(project, name):
    project.build(sums(5), name="made", source={"test_size": 2})
    project.write(f"{name}.parquet", (project.export("made") / "test.parquet").read_bytes())
    parts = f"[../{name}.parquet, ../data/made/train.parquet]"
    project.write("recipes/mine.yaml", f"mix: {{parts: {parts}}}")
    project.run("build", "mine")
    assert project.prompts(split="test") == project.prompts("made", "test")


def test_all_shards_go_with_a_counterpart():
    names = ["MathTrain1.csv", "MathTrain2.csv", "MathTest1.csv"]
    assert by_name(names, "here") == {"train": names[:2], "test": names[2:]}


def test_files_also_place_one_file_and_the_matches_of_a_glob(project):
    project.write("d/a.jsonl", sums(2))
    lone = project.write("d/b.jsonl", sums(1, 5))
    files = {"train": "a.jsonl", "test": "b.jsonl"}
    project.build(project.root / "d/*.jsonl", source={"files": files})
    assert (project.truths(), project.truths(split="test")) == (["0", "2"], ["10"])
    project.build(lone, source={"files": {"test": "b.jsonl"}})
    assert list(project.manifest()["splits"]) == ["test"]
    assert "has no file 'a.jsonl'" in project.build(lone, source={"files": files}, status=2)


def test_files_also_place_the_file_at_a_url(project):
    project.write("site/rows.jsonl", sums(3))
    handler = functools.partial(SimpleHTTPRequestHandler, directory=project.root / "site")
    with serving(handler) as url:
        project.build(f"{url}/rows.jsonl", source={"files": {"test": "rows.jsonl"}})
        output = project.build(f"{url}/rows.jsonl", source={"files": {"test": "b"}}, status=2)
    assert list(project.manifest()["splits"]) == ["test"]
    assert "has no file 'b'" in output


@pytest.mark.parametrize("origin", [{"function": "made.py:rows"}, {"recipe": "made"}])
def test_files_beside_a_source_that_has_none_are_reported(project, origin):
    project.write("recipes/made.py", f"def rows():\n    return {sums(2)}")
    project.build(sums(2), name="made")
    source = {**origin, "files": {"test": "a.jsonl"}}
    reward = {"answer": "{{ verl.index }}"}
    output = project.build(source=source, prompt="Say {{ verl.index }}.", reward=reward)
    assert "`source.files` was not used" in output

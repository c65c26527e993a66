import subprocess
import sys

import datasets
import pandas as pd
import pyarrow as pa
import pytest

import verl_assets as va
from verl_assets_tests.project import sums

RECIPE = {"prompt": "{{ question }}", "reward": {"scorer": "gsm8k", "answer": "answer"}}


@pytest.mark.parametrize("make", [pd.DataFrame, pa.Table.from_pylist, datasets.Dataset.from_list])
def test_a_table_of_any_kind_gives_the_rows_of_a_file(project, make):
    project.build(sums(4))
    export = va.build(RECIPE, name="mine", source=make(sums(4)), out="exports")
    assert export.to_arrow().to_pylist() == project.rows()
    assert export.settings["data.train_files"] == f"{export.path}/train.parquet"
    assert va.read("exports/mine").version == va.read(export.path).version == export.version


def test_splits_rejected_rows_and_check(project):
    rows = {"train": [*sums(3), {"question": "?", "answer": "x"}], "test": sums(2, 9)}
    source = datasets.DatasetDict({k: datasets.Dataset.from_list(v) for k, v in rows.items()})
    export = va.build({**RECIPE, "name": "mine", "max_rejected": 0.5}, source=source)
    assert [len(export.to_pandas(split)) for split in export.splits] == [3, 2]
    assert export.rejected()[["row", "reason"]].values.tolist() == [[3, "unmatchable_answer"]]
    assert va.check(f"{export.path}/train.parquet").ok
    cut = project.write("cut.parquet", b"PAR1")
    assert [(f.code, va.check(cut).ok) for f in va.check(cut).findings] == [("unreadable", False)]


def test_a_mistake_raises_the_commands_message(project):
    recipe = project.recipe(sums(1), prompt="{{ questoin }}")
    with pytest.raises(va.UserError, match="Did you mean 'question'") as raised:
        va.build(recipe)
    assert str(raised.value) in project.run("build", recipe, status=2)
    for call in (
        lambda: va.read("absent"),
        lambda: va.build(RECIPE),
        lambda: va.build("demo", source=7),
    ):
        with pytest.raises(va.UserError):
            call()


def test_importing_the_package_imports_nothing_heavy():
    code = "import sys, verl_assets; assert not {'pyarrow', 'dagster'} & sys.modules.keys()"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_two_recipes_of_one_name_are_refused(project):
    text = project.recipe(sums(2), name="part").read_text()
    project.write("recipes/other/part.yaml", text)
    project.write("recipes/inner.yaml", "mix: {parts: [other/part.yaml]}")
    project.write("recipes/mine.yaml", "mix: {parts: [part, inner]}")
    with pytest.raises(va.UserError, match="would both be published as 'part'") as raised:
        va.build("mine")
    assert str(raised.value) in project.run("build", "mine", status=2)

"""Trials, prunes, and which version and source are current."""

import json
import random
import shutil

import pytest
from click.testing import CliRunner

from verl_assets.cli.main import cli
from verl_assets.manifest.model import intact_version
from verl_assets.storage.store import open_store
from verl_assets_tests.project import Project, sums

QUICK = {"audit": "skip"}


def built(project, rows, *options):
    project.recipe(sums(rows), reward=QUICK)
    return project.run("build", "mine", *options).split("version ")[1][:16]


def kept(project, name="mine"):
    return {folder.name for folder in (project.export(name) / "versions").iterdir()}


def mix(project):
    project.write("recipes/both.yaml", "mix: {parts: [mine]}")
    return project.run("build", "both")


def test_a_trial_has_its_own_version_and_leaves_the_full_export_alone(project):
    full, before = built(project, 20), project.published()
    output = project.run("build", "mine", "--limit", 5)
    (trial,) = kept(project) - {full}
    folder = project.export() / "versions" / trial
    assert f"trial version {trial}" in output
    assert f"data.train_files={folder}/train.parquet" in output
    assert json.loads((folder / "manifest.json").read_text())["trial"] is True
    assert "trial" in (folder / "report.html").read_text()
    assert before.items() <= project.published().items()
    assert "(unchanged)" in project.run("build", "mine")


def test_a_trial_names_its_own_copy_of_the_source(project):
    project.build(sums(3), reward=QUICK, keep_source=True)
    output = project.run("build", "mine", "--limit", 1)
    (trial,) = kept(project) - {project.manifest()["version"]}
    assert f"rows to {project.export()}/versions/{trial}/train.jsonl" in output


def test_a_mix_never_inherits_a_limit(project):
    built(project, 20, "--limit", 5)
    assert len(project.rows()) == 5
    mix(project)
    assert len(project.rows("both")) == len(project.rows()) == 20


def test_prune_ranks_versions_by_when_they_were_last_current(project):
    a, _, _, d, _, e = (built(project, rows) for rows in (1, 2, 3, 4, 1, 5))
    project.run("prune", "--yes")
    assert kept(project) == {e, a, d}


def test_prune_keeps_what_a_kept_mix_names(project):
    first = built(project, 3)
    mix(project)
    _, last = built(project, 4), built(project, 5)
    project.run("prune", "mine", "--keep", 1, "--yes")
    assert kept(project) == {first, last}


def test_prune_does_not_take_the_launch_folder_for_an_export(project):
    project.write(".verl-assets/.launch/reward.py", "")
    assert ".launch" not in project.run("prune", "--dry-run")


@pytest.mark.parametrize(("answer", "status", "left"), [("", 2, 2), ("n\n", 2, 2), ("y\n", 0, 1)])
def test_prune_shows_what_it_would_remove_and_asks(project, answer, status, left):
    old, _ = built(project, 1), built(project, 2)
    result = CliRunner().invoke(cli, ["prune", "--keep", "1"], input=answer)
    assert old in result.output.partition("Remove these?")[0]
    assert (result.exit_code, len(kept(project))) == (status, left)


@pytest.mark.parametrize("seed", range(3))
def test_any_sequence_leaves_the_last_full_version_current_and_whole(project, seed):
    draw, last = random.Random(seed), built(project, 6)
    for _ in range(8):
        step = draw.choice(["full", "trial", "prune"])
        if step == "full":
            last = built(project, draw.randint(5, 8))
        elif step == "trial":
            built(project, draw.randint(5, 8), "--limit", draw.randint(1, 9))
        else:
            project.run("prune", "--yes", "--keep", draw.randint(1, 2))
        assert project.manifest()["version"] == last
        whole = intact_version(open_store(str(project.export())), last)
        assert project.published()["train.parquet"] == whole.files["train.parquet"].sha256


def test_a_part_keeps_its_source_when_the_work_folder_is_gone(project):
    built(project, 3, "--source", project.write("other.jsonl", sums(7, 100)))
    shutil.rmtree(project.root / ".verl-assets")
    mix(project)
    assert len(project.rows("both")) == len(project.rows()) == 7


def test_a_copied_project_names_its_new_folder(project, tmp_path_factory, monkeypatch):
    project.write("mine.jsonl", sums(3))
    project.build("../mine.jsonl", reward=QUICK)
    copy = Project(shutil.copytree(project.root, tmp_path_factory.mktemp("elsewhere") / "copy"))
    monkeypatch.chdir(copy.root)
    copy.run("build", "mine")
    for folder in (copy.export(), copy.version()):
        for name in ("manifest.json", "report.html"):
            assert str(project.root) not in (folder / name).read_text()


def test_the_report_agrees_with_the_command_on_a_return_to_an_earlier_version(project):
    for rows in (8, 10, 18, 10):
        built(project, rows)
    assert project.manifest()["changes"]["splits"]["train"]["removed"] == 8
    assert "8 removed" in (project.export() / "report.html").read_text()


def test_two_recipes_of_one_name_are_refused(project):
    files = [project.write(f"{topic}/recipe.yaml", "extends: demo") for topic in ("a", "b")]
    assert "both be published as 'recipe'" in project.run("build", *files, status=2)
    assert not (project.root / "data").exists()

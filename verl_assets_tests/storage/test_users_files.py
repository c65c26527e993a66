"""No build removes or replaces a file that it did not write, or one that it reads."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from verl_assets.manifest.publish import STAGING
from verl_assets_tests.project import sums


def test_a_staging_folder_of_the_users_is_left_alone(project):
    own = project.write("data/mine/.staging/notes.txt", "mine")
    outside = project.write("elsewhere/keep.txt", "mine too")
    (own.parent / "link").symlink_to(outside.parent)
    project.build(sums(2))
    project.run("prune", "--keep", 1, "--yes")
    assert (own.read_text(), outside.read_text()) == ("mine", "mine too")
    assert (own.parent / "link").is_symlink()


@pytest.mark.parametrize("link", [STAGING, f"{STAGING}/top", f"{STAGING}/version/more"])
def test_no_link_is_followed_when_leftovers_are_cleared(project, link):
    outside = project.write("elsewhere/keep.txt", "mine")
    (path := project.export() / link).parent.mkdir(parents=True)
    path.symlink_to(outside.parent)
    project.build(sums(2))
    assert [file.name for file in outside.parent.iterdir()] == ["keep.txt"]


def test_a_lock_file_of_the_users_keeps_its_content(project):
    own = project.write("data/mine/.lock", "mine")
    project.build(sums(2))
    assert own.read_text() == "mine"


@pytest.mark.parametrize("force", [(), ("--force",)])
@pytest.mark.parametrize("source", ["d/train.parquet", "d", "d/*.parquet", "alias", "link.parquet"])
def test_an_export_never_replaces_its_source(project, source, force):
    file = project.write("d/train.parquet", "")
    pq.write_table(pa.Table.from_pylist(sums(2)), file)
    before = file.read_bytes()
    (project.root / "alias").symlink_to(file.parent)
    (project.root / "link.parquet").symlink_to(file)
    project.recipe(project.root / source)
    output = project.run("build", "mine", "--local_save_dir", "d", *force, status=2)
    assert "which this build reads" in output
    assert file.read_bytes() == before


def test_a_source_may_stand_beside_its_export(project):
    project.recipe(project.write("d/questions.jsonl", sums(2)))
    project.run("build", "mine", "--local_save_dir", "d")
    assert (project.root / "d/train.parquet").exists()


def test_what_a_killed_build_left_is_cleared_even_if_nothing_changed(project):
    project.run("build", "demo")
    left = project.write(f".verl-assets/demo/exported/{'a' * 32}/run.npy", "")
    theirs = project.write(".verl-assets/demo/exported/notes/files/mine.txt", "")
    assert "(unchanged)" in project.run("build", "demo")
    assert (left.parent.exists(), theirs.exists()) == (False, True)

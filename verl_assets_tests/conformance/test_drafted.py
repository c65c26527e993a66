"""Public datasets that go from `new` to a rehearsed export, with no edit and no Python."""

import json

import pytest

from verl_assets_tests.conformance.test_rehearsal import problems, run, scores  # noqa: F401


@pytest.mark.parametrize(
    ("name", "split", "size", "shown"),
    [("spider", "validation", 493, "Song_release_year"), ("bfcl", "test", 616, "math.factorial")],
)
def test_a_draft_builds_and_rehearses(project, data, run, name, split, size, shown):  # noqa: F811
    project.run("new", "mine", "--from", data / name)
    project.run("build", "mine")
    counts = project.manifest()["splits"][split]
    assert (counts["rows_in"], counts["rejected"]) == (size, 0)
    assert shown in json.dumps(project.rows(split=split)[0]["prompt"])
    result = run(project.export(), gpus=1)
    assert (problems(result), set(scores(result, "right"))) == ({}, {1})

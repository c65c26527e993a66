"""A version holds all that its reward and tools open, or the build says what is missing."""

import runpy
import shutil

import pytest

from verl_assets.usercode import declared_needs
from verl_assets_tests.project import sums

REWARD = """from pathlib import Path
from lib.text import last_word

def score(reply, truth):
    return float(last_word(reply) == truth) * float({bonus})
"""
BESIDE = '(Path(__file__).parent / "tables" / "bonus.txt").read_text()'
TOOL = '''from pathlib import Path

def look_up(word: str) -> str:
    """Looks a word up."""
    return (Path(__file__).parent / "words.json").read_text()
'''


@pytest.fixture
def build(project):
    project.write("recipes/lib/text.py", "from .spaces import words\nlast_word = words")
    project.write("recipes/lib/spaces.py", "def words(text):\n    return text.rpartition(' ')[2]")
    project.write("recipes/tables/bonus.txt", "1")

    def build(bonus, status=0, before="", **keys):
        project.write("recipes/own.py", before + REWARD.format(bonus=bonus))
        reward = {"scorer": None, "function": "own.py:score", "reply": "So {answer}", **keys}
        return project.build(sums(2), status, reward=reward)

    return build


def test_a_copied_version_and_a_mix_of_it_work_without_the_users_folder(project, build, tmp_path):
    build(BESIDE, files="tables")
    first = project.manifest()
    assert first["side_files"] == ["tables/bonus.txt"]
    project.write("recipes/tables/bonus.txt", "1.0")
    project.write("recipes/blend.yaml", "mix: {parts: [mine]}")
    project.run("build", "blend")
    assert project.manifest()["version"] != first["version"]
    copies = [
        shutil.copytree(project.version(n), tmp_path / f"{n}_copy") for n in ("mine", "blend")
    ]
    shutil.rmtree(project.root / "recipes")
    shutil.rmtree(project.root / "data")
    for copy in copies:
        score = runpy.run_path(str(copy / "reward.py"))["compute_score"]
        assert [score("mine", reply, "4") for reply in ("So 4", "So 5")] == [1, 0]


@pytest.mark.parametrize(
    "bonus",
    [
        BESIDE,
        'open("bonus.txt").read()',
        'open("{root}" + "/recipes/tables/bonus.txt").read()',
    ],
)
def test_a_file_that_would_stay_behind_fails_the_build(project, build, bonus):
    output = build(bonus.format(root=project.root), status=2, audit="report")
    assert "bonus.txt, which the trainer will not have" in output
    assert not (project.export() / "manifest.json").exists()


def test_a_file_that_a_declared_variable_names_is_a_need(project, build, monkeypatch):
    monkeypatch.setenv("BONUS", str(project.root / "recipes/tables/bonus.txt"))
    build('open(os.environ["BONUS"]).read()', before='import os\nNEEDS = {"BONUS": "A table."}\n')
    assert [need["why"] for need in project.manifest()["needs"]] == ["A table."]


def test_needs_may_be_declared_with_a_type():
    source = 'SIZE: int\nNEEDS: dict[str, str] = {"BONUS": "A table."}'
    assert declared_needs(source, "own.py") == {"BONUS": "A table."}


def test_a_tools_file_is_asked_for_and_then_shipped(project):
    project.write("recipes/tools/own.py", TOOL)
    project.write("recipes/tools/words.json", "{}")
    keys = {"toolbox": "tools/own.py:look_up", "reward": {"scorer": "exact"}}
    assert "words.json, which the trainer" in project.build(sums(2), 2, **keys)
    keys["reward"]["files"] = ["tools/words.json"]
    project.build(sums(2), **keys)
    assert (project.version() / "words.json").read_text() == "{}"


@pytest.mark.parametrize(("name", "message"), [("absent.txt", "no file"), ("README.md", "its own")])
def test_a_listed_file_that_cannot_ship_is_refused(project, name, message):
    project.write("recipes/README.md", "Mine.")
    assert message in project.build(sums(2), 2, reward={"scorer": "exact", "files": name})

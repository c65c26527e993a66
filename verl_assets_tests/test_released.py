"""What release 0b39b6c offered and wrote keeps working. Never regenerate `fixtures/release_1`."""

import inspect
import json
import runpy
import shutil

import dagster as dg
import pyarrow.parquet as pq
import pytest

from verl_assets import build_definitions
from verl_assets.cli.main import cli
from verl_assets.recipe.document import sections_in
from verl_assets.recipe.model import Recipe
from verl_assets.scorers import scorers
from verl_assets_tests.places import FIXTURES

RELEASE = FIXTURES / "release_1"
INTERFACE = json.loads((RELEASE / "interface.json").read_text())
EXPORTS = sorted(path.name for path in (RELEASE / "data").iterdir())


def lost(released, current):
    return set(released.split()) - set(current)


def keys(section, place=""):
    for name, field in section.model_fields.items():
        yield place + name
        for inner in sections_in(field.annotation):
            yield from keys(inner, f"{place}{name}.")


def rows(folder):
    return {f.name: pq.read_table(f).to_pylist() for f in sorted(folder.glob("*.parquet"))}


@pytest.fixture
def stored(project):
    shutil.copytree(RELEASE, project.root, dirs_exist_ok=True)
    return project


@pytest.mark.parametrize("command", INTERFACE["commands"])
def test_commands_keep_their_flags(command):
    flags = [flag for option in cli.commands[command].params for flag in option.opts]
    assert not lost(INTERFACE["commands"][command], flags)


def test_recipes_keep_their_keys_and_scorers():
    assert not lost(INTERFACE["recipe_keys"], keys(Recipe))
    assert not lost(INTERFACE["scorers"], scorers())


def test_definitions_keep_their_arguments_assets_checks_and_resources(project):
    parameters = inspect.signature(build_definitions).parameters
    assert not lost(INTERFACE["build_definitions"], parameters)
    definitions = build_definitions()
    assert not lost(INTERFACE["resources"], definitions.resources)
    assert not lost(INTERFACE["launchpad"], type(definitions.resources["verl_assets"]).model_fields)
    graph = definitions.resolve_asset_graph()
    for key, checks in INTERFACE["assets"].items():
        node = graph.get(dg.AssetKey.from_user_string(key))
        assert not lost(checks, [check.name for check in node.check_keys])


def test_the_variables_still_place_recipes_work_and_exports(stored, monkeypatch):
    (stored.root / "recipes").rename("kept")
    for name, folder in {"RECIPES": "kept", "WORK": "scratch", "OUT": "exports"}.items():
        monkeypatch.setenv(f"VERL_ASSETS_{name}", folder)
    stored.run("build", "plain")
    assert (stored.root / "exports/plain/train.parquet").exists()
    assert (stored.root / "scratch/plain").exists()


@pytest.mark.parametrize("name", EXPORTS)
def test_a_stored_export_is_listed_and_checked(stored, name):
    assert stored.manifest(name)["version"] in stored.run("versions", name)
    assert "Errors: 0" in stored.run("check", *stored.export(name).glob("*.parquet"))


@pytest.mark.parametrize("name", ["sums", "taught", "pairs", "plain"])
def test_a_stored_recipe_builds_the_same_rows_over_its_stored_export(stored, name):
    before = stored.manifest(name)
    stored.run("build", name)
    after = stored.manifest(name)
    for file, released in rows(RELEASE / "data" / name).items():
        now = pq.read_table(stored.export(name) / file, columns=list(released[0])).to_pylist()
        assert now == released
    assert before.keys() <= after.keys()
    assert after["splits"] == before["splits"]
    assert after["changes"]["since"] == before["version"]
    (stored.root / "data/blend").rename("blend")  # a kept mix would keep its parts' versions
    assert before["version"] in stored.run("prune", name, "--keep", 1, "--yes")


def test_a_stored_mix_builds_the_same_prompts_and_rewards(stored):
    before = stored.prompts("blend"), stored.truths("blend")
    stored.run("build", "blend")
    assert (stored.prompts("blend"), stored.truths("blend")) == before
    released = runpy.run_path(str(RELEASE / "data/blend/reward.py"))["compute_score"]
    for row in stored.rows("blend"):
        truth = row["reward_model"]["ground_truth"]
        case = row["data_source"], truth, truth, row["extra_info"]
        assert stored.reward("blend")(*case) == released(*case) == 1

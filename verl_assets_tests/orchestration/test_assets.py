import dagster as dg
import pytest

from verl_assets import build_definitions
from verl_assets_tests.project import sums

STAGES = ("raw", "templated", "rewarded", "exported")
BAD = [*sums(2), {"question": "```\n# ![x](y)", "answer": "1/2"}]


def materialize(*stages, name="mine", instance=None, **options):
    job = build_definitions(select=name).resolve_implicit_global_asset_job_def()
    return job.execute_in_process(
        asset_selection=[dg.AssetKey([name, stage]) for stage in stages or STAGES],
        run_config={"resources": {"verl_assets": {"config": options}}},
        raise_on_error=False,
        instance=instance,
    )


def checks(result):
    return {found.check_name: found for found in result.get_asset_check_evaluations()}


def failure(result):
    [event] = result.get_step_failure_events()
    return event.event_specific_data.error.message


def test_the_asset_graph(project):
    project.write("recipes/my-mix.yaml", "mix: {parts: [demo, gsm8k]}")
    graph = build_definitions().resolve_asset_graph()

    def shape(name, stage):
        node = graph.get(dg.AssetKey([name, stage]))
        blocking = {key.name: graph.get_check_spec(key).blocking for key in node.check_keys}
        return node.group_name, sorted(key.to_user_string() for key in node.parent_keys), blocking

    warnings = {"size_of_change": False, "leaks": False}
    assert [shape("demo", stage)[1:] for stage in ("source", *STAGES)] == [
        ([], {}),
        (["demo/source"], {"records": True}),
        (["demo/raw", "demo/source"], {"conversations": True}),
        (
            ["demo/source", "demo/templated"],
            {"ground_truths": True, "labels": True, "reward_audit": False},
        ),
        (["demo/rewarded", "demo/source"], {"verl_schema": True, "accounting": True, **warnings}),
    ]
    parts = ["demo/exported", "demo/source", "gsm8k/exported", "gsm8k/source"]
    assert shape("my-mix", "raw")[:2] == ("my_mix", parts)


def test_assets_carry_counts_schema_samples_pin_and_path(project):
    project.recipe([{**BAD[2], "answer": "1"}], reward={"scorer": "exact"})
    result = materialize()
    assert {found.passed for found in checks(result).values()} == {True}
    for event in result.get_asset_materialization_events():
        metadata = event.materialization.metadata
        assert {"dagster/column_schema", "source_pin", "path"} <= metadata.keys()
        assert metadata["dagster/row_count"].value == 1
        assert metadata["rejected_share"] == dg.MetadataValue.float(0.0)
        assert metadata["sample"].value.startswith("````\n")


def test_a_failed_check_shows_its_rows_and_the_fix_and_blocks_the_export(project):
    project.recipe(BAD)
    result = materialize()
    failed = checks(result)["ground_truths"]
    assert not result.success
    assert [(r.data["row"], r.data["line"]) for r in failed.metadata["rows"].records] == [(2, 3)]
    assert "max_rejected" in failed.metadata["fix"].value
    assert not project.export().exists()


def test_an_export_that_fails_its_own_check_is_not_published(project):
    project.recipe([{**sums(1)[0], "rate": 1}], curate={"pass_rate": {"field": "rate"}})
    assert not checks(materialize())["accounting"].passed
    assert not project.export().exists()


def test_exported_alone_checks_and_builds_what_is_missing_or_stale(project):
    project.recipe(BAD)
    assert "unmatchable_answer" in failure(materialize("exported"))
    assert not project.export().exists()
    project.recipe(sums(2))
    assert materialize(*STAGES[:3]).success
    project.recipe(sums(3))
    assert materialize("exported").success
    assert project.truths() == ["0", "2", "4"]


def test_suspects_and_leaks_warn_with_their_count_and_next_step(project):
    project.write("rows/train.jsonl", sums(3))
    project.write("rows/test.jsonl", sums(1))
    project.write("replies.jsonl", [{**sums(3)[2], "reply": ["#### 5"] * 8}])
    replies = {"path": "../replies.jsonl", "match": "question", "reply": "reply"}
    project.recipe(project.root / "rows", replies=replies)
    result = materialize("exported")
    assert result.success
    for name in ("suspects", "leaks"):
        found = checks(result)[name]
        assert (found.passed, found.metadata["count"].value) == (False, 1)
    assert "verl-assets label mine" in checks(result)["suspects"].description


def test_a_large_change_warns_and_is_published(project):
    project.build(sums(10))
    project.recipe(sums(11))
    assert checks(materialize())["size_of_change"].passed
    project.recipe(sums(5))
    result = materialize()
    assert (result.success, checks(result)["size_of_change"].passed) == (True, False)


def test_the_launchpad_overrides_source_limit_and_destination(project):
    project.recipe(sums(1))
    source = project.write("other.jsonl", sums(9, 5))
    assert materialize(source=str(source), limit=2, out="data/elsewhere").success
    assert project.truths("elsewhere/mine") == ["10", "12"]


@pytest.mark.parametrize("text", ["promt: x", "extends: demo\nrefresh: nightly"])
def test_a_broken_recipe_shows_its_error_and_leaves_the_others_working(project, text):
    project.write("recipes/mine.yaml", text)
    project.write("recipes/odd name.yaml", "extends: demo")
    spec = build_definitions().resolve_asset_graph().get(dg.AssetKey(["mine", "exported"]))
    assert "mine.yaml" in spec.description
    assert "mine.yaml" in failure(materialize())
    dg.Definitions.validate_loadable(build_definitions())


def test_another_project_can_merge_the_assets_and_read_the_manifest(project):
    @dg.asset(ins={"export": dg.AssetIn(["demo", "exported"])})
    def training(export: dict) -> str:
        return export["verl"]["data.train_files"]

    ours = build_definitions(out="exports", work="scratch")
    job = dg.Definitions.merge(
        dg.Definitions([training]), ours
    ).resolve_implicit_global_asset_job_def()
    assert job.execute_in_process(
        asset_selection=[dg.AssetKey(["demo", s]) for s in STAGES]
    ).success
    result = job.execute_in_process(asset_selection=[training.key])
    assert result.output_for_node("training").startswith(
        str(project.root / "exports/demo/versions")
    )


def test_dagsters_own_command_exits_0_and_non_zero_on_bad_data(project):
    command = ("asset", "materialize", "-m", "verl_assets.definitions", "--select")
    project.spawn(*command, "*demo/exported", program="dagster")
    assert len(project.rows("demo")) == 12
    project.recipe(BAD)
    assert "unmatchable_answer" in project.spawn(
        *command, "*mine/exported", program="dagster", status=1
    )

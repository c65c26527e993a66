"""The definitions inside a user's own Dagster project."""

import dagster as dg
import pandas as pd
import pytest

import verl_assets as va
from verl_assets_tests.project import sums


def run(defs, selection=None, **options):
    job = dg.define_asset_job("all", selection, executor_def=dg.in_process_executor)
    job = dg.Definitions.merge(defs, dg.Definitions(jobs=[job])).resolve_job_def("all")
    config = {"resources": {"verl_assets": {"config": options}}}
    return job.execute_in_process(run_config=config, raise_on_error=False)


def keys(defs):
    return [spec.key.to_user_string() for spec in defs.resolve_all_asset_specs()]


def verdicts(result):
    return {each.check_name: each for each in result.get_asset_check_evaluations()}


def test_select_keeps_a_recipe_and_what_it_reads_under_a_prefix(project):
    project.recipe(sums(3), name="part")
    keep = {"prompt": {"messages": "prompt"}, "reward": {"answer": "reward_model.ground_truth"}}
    project.recipe(source={"recipe": "part"}, **keep)
    defs = va.build_definitions(select=["mine"], key_prefix="rl")
    stages = ("raw", "templated", "rewarded", "exported")
    assert set(keys(defs)) == {
        "rl/part/source",
        *(f"rl/{n}/{s}" for n in ("mine", "part") for s in stages),
    }
    parents = defs.resolve_asset_graph().get(dg.AssetKey(["rl", "mine", "raw"])).parent_keys
    assert parents == {dg.AssetKey(["rl", "part", last]) for last in ("exported", "source")}
    assert run(defs).success
    assert project.prompts() == project.prompts("part")


def test_assets_upstream_and_downstream_get_rows(project):
    project.recipe(source={"asset": "crawl/questions"})
    seen = {}

    @dg.asset(key=["crawl", "questions"])
    def questions():
        return pd.DataFrame(sums(3))

    def reader(name, stage, kind):
        def read(value):
            seen[name] = value

        read.__annotations__ = {"value": kind} if kind else {}
        return dg.asset(name=name, ins={"value": dg.AssetIn(["mine", stage])})(read)

    own = [reader("a", "rewarded", None), reader("b", "exported", None)]
    own += [questions, reader("c", "exported", va.Export)]
    defs = dg.Definitions.merge(va.build_definitions(select="mine"), dg.Definitions(assets=own))
    assert run(defs, out="elsewhere").success
    assert seen["a"].to_pandas("train")["ground_truth"].tolist() == ["0", "2", "4"]
    assert seen["b"]["path"] == seen["c"].path
    assert seen["c"].path.startswith(str(project.root / "elsewhere"))
    assert defs.load_asset_value(["mine", "templated"]).to_arrow("train").num_rows == 3


@pytest.mark.parametrize(
    ("check", "changes"),
    [
        ("records", {"prompt": "{{ absent }}"}),
        ("conversations", {"prompt": "<image>{{ question }}"}),
        ("ground_truths", {"reward": {"answer": "question"}}),
        ("reward_audit", {"reward": {"scorer": "external"}}),
        ("accounting", {"curate": {"pass_rate": {"field": "{{ 1 }}"}}}),
        ("size_of_change", {"source": {"limit": 1}}),
        ("grades", {"replies": {"path": "../stray.jsonl"}}),
        ("replies_matched", {"replies": {"path": "../some.jsonl"}}),
    ],
)
def test_each_check_can_fail(project, check, changes):
    stray = {"input": "user\nWho is there?\nassistant\n", "output": "#### 2"}
    project.write("stray.jsonl", [stray])
    project.write("some.jsonl", [stray, {**stray, "input": "user\nWhat is 1 plus 1?\nassistant\n"}])
    project.build(sums(3))
    project.recipe(sums(3), **changes)
    assert not verdicts(run(va.build_definitions(select="mine")))[check].passed


def test_the_exports_schema_check_can_fail(project, monkeypatch):
    from verl_assets.formats import rl

    project.recipe(sums(3))
    assemble = rl.RlFormat.assemble

    def faulty(self, made):
        return assemble(self, {**made, "data_source": made["data_source"].take([None, 0, 0])})

    monkeypatch.setattr(rl.RlFormat, "assemble", faulty)
    project.recipe(sums(3), reward={"audit": "skip"})
    assert not verdicts(run(va.build_definitions(select="mine")))["verl_schema"].passed
    assert not project.export().exists()


def test_a_failed_check_counts_its_rows_and_says_where_they_are(project):
    bad = [{"question": "?", "answer": "x"}] * 9
    project.recipe(sums(3) + bad, source={"where": "answer != '0'"})
    failed = verdicts(run(va.build_definitions(select="mine")))["ground_truths"]
    assert failed.metadata["shown"].value == "First 3 of 9"
    assert "9 of 12 rows" in failed.description
    assert "1 were filtered" in failed.description
    assert failed.metadata["all_rows"].value.endswith("rejected.jsonl")
    assert "--" not in failed.metadata["fix"].value


def test_a_recipe_that_breaks_without_a_reload_fails_with_its_own_error(project):
    recipe = project.recipe(sums(1))
    defs = va.build_definitions(select="mine")
    recipe.write_text("prompt: [")
    [failure] = run(defs).get_step_failure_events()
    assert "mine.yaml" in failure.event_specific_data.error.message
    assert "framework" not in str(failure)


def test_misnamed_and_unreadable_recipes_fail_alone(project):
    good = project.recipe(sums(1)).read_text()
    for name in ("math word problems train", "math word problems test"):
        project.write(f"recipes/{name}.yaml", good)
    project.write("recipes/odd.yaml", "max_rejected: !!int abc")
    defs = va.build_definitions()
    assert run(defs, '+key:"mine/exported"').success
    assert not run(defs, 'key:"odd/raw"').success


def test_a_reader_without_the_work_folder_says_what_to_share(project):
    project.recipe(sums(1))
    with pytest.raises(dg.Failure, match="storage that they all share"):
        va.build_definitions(select="mine").load_asset_value(["mine", "templated"])

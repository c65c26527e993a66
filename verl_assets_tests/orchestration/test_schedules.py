import dagster as dg
import pytest

from verl_assets import build_definitions
from verl_assets_tests.project import sums


def tick(definitions, name, instance=None):
    repository = definitions.get_repository_def()
    with dg.build_schedule_context(instance, repository_def=repository) as context:
        return repository.get_schedule_def(name).evaluate_tick(context)


def test_a_tick_skips_only_if_nothing_changed_since_a_success(project):
    project.recipe(sums(3), refresh="0 3 * * *")
    definitions = build_definitions(select="mine")

    def reason():
        result = tick(definitions, "mine_refresh_schedule")
        return result.skip_message or result.run_requests[0].tags["verl_assets/reason"]

    assert reason() == "it was never built"
    assert definitions.resolve_job_def("mine_refresh").execute_in_process().success
    assert "nothing has changed" in reason()
    project.write("mine.jsonl", sums(4))
    assert reason() == "its source changed"
    project.run("build", "mine")
    project.recipe(project.root / "mine.jsonl", ability="sums")
    assert reason() == "its recipe changed"
    project.run("build", "mine")
    (project.export() / "train.parquet").unlink()
    assert reason() == "its published files changed"
    project.build([{"question": "Half?", "answer": "1/2"}], status=1)
    assert reason() == "its last build did not finish"


def test_the_shared_schedule_is_off_and_covers_only_what_was_asked_for(project):
    assert tick(build_definitions(), "refresh_all_schedule").skip_message
    project.recipe(sums(3))
    source = project.write("local.jsonl", [{"question": "One?", "answer": "#### 1"}])
    project.run("build", "gsm8k", "--source", source)
    project.write("local.jsonl", [{"question": "Two?", "answer": "#### 2"}])
    definitions = build_definitions()
    schedule = definitions.resolve_schedule_def("refresh_all_schedule")
    assert schedule.default_status == dg.DefaultScheduleStatus.STOPPED
    requests = tick(definitions, "refresh_all_schedule").run_requests
    assert [request.asset_selection[0].path[0] for request in requests] == ["gsm8k", "mine"]
    for request in requests:
        job = definitions.resolve_job_def("refresh_all")
        job.execute_in_process(request.run_config, asset_selection=request.asset_selection)
    assert project.truths("gsm8k") == ["2"]
    assert definitions.resolve_job_def("refresh_all").execute_in_process().success  # by hand
    assert tick(definitions, "refresh_all_schedule").skip_message


def test_a_broken_recipe_keeps_its_schedule_whose_ticks_fail(project):
    recipe = project.recipe(sums(1), refresh="0 3 * * *")
    recipe.write_text(recipe.read_text() + "ability: [\n")
    with pytest.raises(Exception, match=r"mine\.yaml is not valid YAML"):
        tick(build_definitions(), "mine_refresh_schedule")


def test_a_mix_is_refreshed_when_a_parts_source_changes(project):
    project.recipe(sums(2), name="part")
    project.write("recipes/mine.yaml", "mix: {parts: [part]}\nrefresh: 0 3 * * *")
    project.run("build", "mine")
    definitions = build_definitions(select="mine")
    assert tick(definitions, "mine_refresh_schedule").skip_message
    project.write("part.jsonl", sums(3))
    [request] = tick(definitions, "mine_refresh_schedule").run_requests
    job = definitions.resolve_job_def("mine_refresh")
    job.execute_in_process(request.run_config, asset_selection=request.asset_selection)
    assert len(project.rows()) == 3


def test_a_tick_starts_no_second_run(project, tmp_path):
    project.recipe(sums(1), refresh="0 3 * * *")
    definitions = build_definitions(select="mine")
    with dg.instance_for_test(temp_dir=str(tmp_path)) as instance:
        [request] = tick(definitions, "mine_refresh_schedule", instance).run_requests
        job = definitions.resolve_job_def("mine_refresh")
        instance.create_run_for_job(job, tags=request.tags, status=dg.DagsterRunStatus.STARTED)
        assert tick(definitions, "mine_refresh_schedule", instance).skip_message

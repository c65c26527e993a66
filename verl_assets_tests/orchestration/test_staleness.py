"""What Dagster itself says is out of date, and what its buttons then do."""

import datetime
import random
import time
from http.server import BaseHTTPRequestHandler

import dagster as dg
import pytest
from dagster._core.definitions.data_version import CachingStaleStatusResolver
from dagster._core.loader import LoadingContextForTest

from verl_assets import build_definitions
from verl_assets.orchestration import schedules
from verl_assets_tests.orchestration.test_schedules import tick
from verl_assets_tests.project import jsonl, sums
from verl_assets_tests.servers import serving

STAGES = ("raw", "templated", "rewarded", "exported")
QUICK = {"audit": "skip"}


class Deployment:
    """An instance, and a code location that is loaded anew for each action."""

    def __init__(self, instance, select):
        self.instance, self.select, self.cursor = instance, select, None

    @property
    def defs(self):
        return build_definitions(select=self.select)

    def materialize(self, name, *stages, **options):
        return self.defs.resolve_implicit_global_asset_job_def().execute_in_process(
            asset_selection=[dg.AssetKey([name, stage]) for stage in stages or STAGES],
            run_config={"resources": {"verl_assets": {"config": options}}},
            instance=self.instance,
        )

    def watch(self):
        repository = self.defs.get_repository_def()
        context = dg.build_sensor_context(self.instance, self.cursor, repository_def=repository)
        result = repository.get_sensor_def("watch_recipes").evaluate_tick(context)
        self.cursor = result.cursor
        for event in result.asset_events:
            self.instance.report_runless_asset_event(event)
        return result.run_requests

    def stale(self):
        self.watch()
        graph = self.defs.resolve_asset_graph()
        resolver = CachingStaleStatusResolver(
            self.instance, graph, LoadingContextForTest(self.instance)
        )
        keys = graph.materializable_asset_keys
        return {key.to_user_string() for key in keys if resolver.get_status(key).name != "FRESH"}


@pytest.fixture
def deployed(project):
    project.recipe(sums(4), reward=QUICK)
    project.write("recipes/both.yaml", "mix: {parts: [mine]}")
    with dg.instance_for_test() as instance:
        yield Deployment(instance, "both")


def assets(name, stages=STAGES):
    return {f"{name}/{stage}" for stage in stages}


def test_a_changed_input_marks_all_downstream_and_the_button_does_what_is_needed(project, deployed):
    deployed.materialize("both")
    project.write("mine.jsonl", sums(4))  # the same rows, saved again
    assert not deployed.stale()
    project.write("mine.jsonl", sums(7))
    assert deployed.stale() == assets("mine") | assets("both")
    deployed.materialize("both", "exported")
    assert len(project.rows("both")) == 7
    assert not deployed.stale()
    deployed.materialize("mine")
    assert not deployed.stale()
    project.run("label", "mine", "train:0", "--drop")
    assert deployed.stale() == assets("mine", STAGES[2:]) | assets("both")


def test_a_trial_is_marked_and_no_mix_inherits_it(project, deployed):
    deployed.materialize("mine")
    event = deployed.materialize("mine", limit=1).get_asset_materialization_events()[-1]
    assert "trial" in event.materialization.metadata["trial"].value
    deployed.materialize("both")
    assert len(project.rows("both")) == len(project.rows()) == 4


def test_automation_follows_a_change_and_rests_otherwise(project, deployed):
    deployed.materialize("both")
    cursor = None

    def requested():
        nonlocal cursor
        deployed.watch()
        result = dg.evaluate_automation_conditions(deployed.defs, deployed.instance, cursor=cursor)
        cursor = result.cursor
        return result.total_requested

    assert requested() == requested() == 0
    deployed.materialize("mine")
    assert requested() == 0
    project.write("mine.jsonl", sums(5))
    assert requested() == 8


def test_a_built_recipe_that_breaks_gets_one_failing_run(project, deployed):
    deployed.materialize("mine")
    assert not deployed.watch()
    project.write("recipes/mine.yaml", "promt: x")
    deployed.select = "mine"
    assert [run.asset_selection for run in deployed.watch()] == [
        [dg.AssetKey(["mine", "exported"])]
    ]
    assert not deployed.watch()
    with pytest.raises(dg.Failure, match="Did you mean 'prompt'"):
        deployed.materialize("mine", "exported")


def test_an_unchanged_refresh_runs_before_its_freshness_policy_fails(
    project, deployed, monkeypatch
):
    project.recipe(sums(4), reward=QUICK, refresh="0 3 * * 1-5")
    spec = deployed.defs.resolve_asset_graph().get(dg.AssetKey(["mine", "exported"]))
    assert spec.freshness_policy.fail_window.to_timedelta() == datetime.timedelta(days=7.5)
    deployed.materialize("mine")
    assert tick(deployed.defs, "mine_refresh_schedule", deployed.instance).skip_message
    later = time.time() + 4 * 86400
    monkeypatch.setattr("verl_assets.orchestration.refresh.time", lambda: later)
    assert tick(deployed.defs, "mine_refresh_schedule", deployed.instance).run_requests


@pytest.mark.parametrize(("answer", "succeeds"), [("2", True), ("1/2", False)])
def test_a_refresh_retries_an_outage_and_no_fault(project, monkeypatch, answer, succeeds):
    outages = iter(range(4))  # as many as one download tries

    class Flaky(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200 if next(outages, None) is None else 503)
            self.send_header("Retry-After", "0")
            self.end_headers()
            self.wfile.write(jsonl([{"question": "Two?", "answer": answer}]).encode())

    monkeypatch.setattr(schedules, "RETRY_OUTAGES", schedules.RETRY_OUTAGES._replace(delay=0))
    with serving(Flaky) as url:
        project.recipe(f"{url}/rows.jsonl", reward=QUICK, refresh="0 3 * * *")
        job = build_definitions(select="mine").resolve_job_def("mine_refresh")
        result = job.execute_in_process(raise_on_error=False)
    retried = [event.step_key for event in result.all_events if event.is_step_up_for_retry]
    assert (result.success, retried) == (succeeds, ["mine__raw"])


BREAKS = [
    "source: {asset: demo/graded}",
    "source: {asset: 'my table'}",
    "source: {asset: odd/exported}",
    "source: {asset: odd/source}",
    "source: {asset: raw}",
    "source: {asset: nowhere/defined}",
    "source: {recipe: odd}",
    'source: {path: "\\0"}',
    "refresh: '0 3 31 2 *'",
]
KEYS = ["mix", "source", "reward", "curate", "replies", "refresh", "toolbox", "labels", "extends"]
INNER = ["kind", "parts", "asset", "recipe", "path", "function", "against", "terms", "files"]
VALUES = ["[rl]", "{a: [1]}", "7", "odd", "[[]]", "''", "x.py:f", "[{recipe: 1}]", "true"]


def test_a_broken_recipe_harms_no_other_whatever_is_wrong_with_it(project):
    draw = random.Random(0)
    drawn = [
        f"{draw.choice(KEYS)}: " + draw.choice(["%s", f"{{{draw.choice(INNER)}: %s}}"]) % value
        for value in draw.choices(VALUES, k=60)
    ]
    for number, text in enumerate([*BREAKS, "mix: {kind: [rl], parts: [demo]}", *drawn]):
        base = "" if text.startswith(("mix", "extends")) else "extends: demo\n"
        project.write(f"recipes/odd{number}.yaml", base + text.replace("odd", f"odd{number}"))
    definitions = build_definitions()
    dg.Definitions.validate_loadable(definitions)
    job = definitions.resolve_implicit_global_asset_job_def()

    def succeeds(name):
        selection = [dg.AssetKey([name, "raw"])]
        return job.execute_in_process(asset_selection=selection, raise_on_error=False).success

    assert [succeeds(name) for name in ("demo", "odd0", "odd5")] == [True, False, False]

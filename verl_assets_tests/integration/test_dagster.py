"""The real web server and daemon."""

import re
import shutil
import subprocess
from contextlib import contextmanager

import dagster as dg
import psutil
import pytest
import requests
from playwright.sync_api import expect

import verl_assets as va
from verl_assets_tests.integration.pages import HOSTILE, photograph
from verl_assets_tests.places import DATA, PROJECT
from verl_assets_tests.project import sums
from verl_assets_tests.servers import addresses, end, eventually, family, free_port

IS_WHOLE = """e => {
    const right = e.getBoundingClientRect().right;
    const isCut = e.clientWidth && e.scrollWidth > e.clientWidth + 1;
    const edge = Math.min(e.closest("td, body").getBoundingClientRect().right + 1, innerWidth);
    return !isCut && right <= edge;
}"""


@pytest.fixture
def home(project, monkeypatch):
    (folder := project.root / "home").mkdir()
    shutil.copy(PROJECT / "dagster.yaml", folder)
    monkeypatch.setenv("DAGSTER_HOME", str(folder))
    dg.DagsterInstance.get().dispose()  # two processes that create its tables at once collide
    return folder


@contextmanager
def running(project, program, *arguments):
    with (project.root / "log").open("w") as log:
        process = project.start(program, *arguments, "-w", PROJECT / "workspace.yaml", log=log)
        try:
            yield process
        finally:
            end(family(process.pid), 15)


def test_the_daemon_skips_publishes_and_keeps_the_last_good_version(project, home):
    project.recipe(sums(10), refresh="* * * * *")
    project.run("build", "mine")
    first = project.manifest()["version"]
    with running(project, "dagster-daemon", "run"), dg.DagsterInstance.get() as instance:

        def skips():
            states = [
                s for s in instance.all_instigator_state() if s.instigator_name.startswith("mine")
            ]
            ticks = [
                t for s in states for t in instance.get_ticks(s.instigator_origin_id, s.selector_id)
            ]
            return [tick.skip_reason for tick in ticks if tick.skip_reason]

        def runs(status):
            return instance.get_runs(dg.RunsFilter(job_name="mine_refresh", statuses=[status]))

        assert "nothing has changed" in eventually(skips, 200, 1)[0]
        project.write("mine.jsonl", sums(11))
        eventually(lambda: runs(dg.DagsterRunStatus.SUCCESS), 200, 1)
        assert project.manifest()["changes"]["since"] == first
        good = project.published()
        project.write("mine.jsonl", [*sums(11), {"question": "Half?", "answer": "1/2"}])
        eventually(lambda: runs(dg.DagsterRunStatus.FAILURE), 200, 1)
        assert project.published() == good


class Ui:
    def __init__(self, page, url, instance):
        self.page, self.url, self.instance = page, url, instance

    def wait_for_run(self, start):
        """The status of the run that `start` launches."""
        before = len(self.instance.get_runs())
        start()
        eventually(lambda: len(self.instance.get_runs()) > before, 200, 1)
        self.run_id = self.instance.get_runs()[::-1][before].run_id
        eventually(lambda: self.instance.get_run_by_id(self.run_id).is_finished, 200, 1)
        return self.instance.get_run_by_id(self.run_id).status.name

    def open_graph(self, group):
        self.page.goto(f"{self.url}/locations/verl_assets/asset-groups/{group}/lineage")

    def materialize(self, group):
        self.open_graph(group)
        button = self.page.get_by_role("button", name=re.compile("Materialize all"))
        return self.wait_for_run(button.click)

    def open_failure(self):
        self.page.goto(f"{self.url}/runs/{self.run_id}?logs=type%3ASTEP_FAILURE")

    def shows(self, *texts):
        for text in texts:
            expect(self.page.get_by_text(text).first).to_be_visible()

    def shows_whole(self, text):
        self.shows(text)
        assert self.page.get_by_text(text).first.evaluate(IS_WHOLE)

    def pasted(self, start):
        """The words that a shell makes of a block of the page, all of which can be seen."""
        block = self.page.locator("pre", has_text=start).first
        assert block.evaluate(IS_WHOLE)
        script = f"printf '%s\\n' {block.inner_text()}"
        return subprocess.check_output(["sh", "-c", script], text=True).splitlines()


def is_up(url):
    try:
        return requests.get(f"{url}/server_info", timeout=5).ok
    except requests.RequestException:
        return False


@contextmanager
def opened(project, page):
    url = f"http://127.0.0.1:{(port := free_port())}"
    expect.set_options(timeout=30_000)

    with (
        running(project, "dagster", "dev", "-p", port) as server,
        dg.DagsterInstance.get() as instance,
    ):
        eventually(lambda: is_up(url), pause=1)
        assert addresses(family(server.pid)) == {"127.0.0.1"}
        page.add_init_script("localStorage.setItem('communityNux', '1')")
        try:
            yield Ui(page, url, instance)
        finally:
            photograph(page, "last")


def test_the_ui_tells_the_truth_about_a_source_a_mix_and_a_trial(project, home, page):
    project.recipe(sums(4), description="Sums, for AIME 2024 (a look-alike)")
    project.write("recipes/both.yaml", "mix: {parts: [mine]}")
    project.run("build", "mine")
    with opened(project, page) as ui:
        assert ui.materialize("both") == "SUCCESS"
        page.set_viewport_size({"width": 2200, "height": 900})  # a narrower graph hides its labels
        ui.open_graph("mine")
        ui.shows("4 / 4 Passed")
        photograph(page, "ui")
        assert page.get_by_text("Unsynced").count() == 0

        source = dg.AssetKey(["mine", "source"])
        observed = ui.instance.get_latest_data_version_record(source, True).storage_id
        project.write("mine.jsonl", sums(7))
        eventually(
            lambda: ui.instance.get_latest_data_version_record(source, True).storage_id > observed
        )
        for group in ("mine", "both"):
            ui.open_graph(group)
            eventually(lambda: page.get_by_text("Unsynced").count() >= 4)
        assert ui.materialize("both") == "SUCCESS"
        assert len(project.rows("both")) == 7

        project.run("build", "mine", "--limit", 2)
        page.set_viewport_size({"width": 1440, "height": 2400})
        page.goto(f"{ui.url}/assets/mine/exported")
        ui.shows("This is a trial", "report.html", "math-verify", "(a look-alike). The")
        photograph(page, "asset")
        [_, _, trial, *model] = ui.pasted("verl-assets launch")
        assert (va.read(trial).manifest.trial, model) == (True, ["--model", "MODEL"])
        assert f"data.train_files={trial}/train.parquet" in ui.pasted("data.train_files=")
        page.goto(f"{ui.url}/assets/mine?view=folder")
        ui.shows("AIME 2024 (a look-alike).")


def test_the_ui_explains_bad_rows_suspects_and_a_broken_recipe(project, home, page):
    bad = [{"question": f"{HOSTILE} {n}", "answer": "1/2"} for n in range(9)]
    project.write("replies.jsonl", [{**sums(3)[2], "reply": ["#### 5"] * 8}])
    replies = {"path": "../replies.jsonl", "match": "question", "reply": "reply"}
    recipe = project.recipe(sums(3) + bad, name="bad", description=HOSTILE, replies=replies)
    with opened(project, page) as ui:
        page.set_viewport_size({"width": 1440, "height": 1600})
        assert ui.materialize("bad") == "FAILURE"
        page.goto(f"{ui.url}/assets/bad/rewarded?view=checks&checkDetail=ground_truths")
        ui.shows("is not a plain number", "First 3 of 9", "rejected.jsonl", "bad.jsonl")
        photograph(page, "check")
        ui.shows_whole("raise `max_rejected`")
        page.goto(f"{ui.url}/assets/bad/raw")
        ui.shows(HOSTILE)
        assert page.locator("img[src=x]").count() == 0

        ui.open_failure()
        project.write("bad.jsonl", sums(3))
        button = page.get_by_role("button", name=re.compile("Re-execute"))
        button.locator("xpath=following::button[1]").click()
        assert ui.wait_for_run(page.get_by_text("From failure", exact=True).click) == "SUCCESS"
        assert len(project.rows("bad")) == 3
        page.goto(f"{ui.url}/assets/bad/exported?view=checks&checkDetail=suspects")
        ui.shows("Suspect ground truths: 1", "verl-assets label bad")
        photograph(page, "suspects")
        page.goto(f"{ui.url}/assets/bad/graded")
        ui.shows("verl-assets label bad train:2 --answer 5")
        photograph(page, "graded")

        assert ui.wait_for_run(lambda: recipe.write_text("promt: x")) == "FAILURE"  # the sensor's
        ui.open_failure()
        ui.shows("Did you mean 'prompt'?")
        page.set_viewport_size({"width": 2800, "height": 900})
        ui.open_graph("bad")
        ui.shows("Failed")
        photograph(page, "broken")


def test_make_ui_ends_all_its_processes_on_sigterm(project, home):
    port = free_port()
    arguments = "-C", PROJECT, "-o", ".venv/.core", "ui", f"PORT={port}"
    with (project.root / "log").open("w") as log:
        make = project.start(shutil.which("make"), *arguments, log=log)
    try:
        eventually(lambda: is_up(f"http://127.0.0.1:{port}"), pause=1)
    finally:
        processes = family(make.pid)
        make.terminate()
        try:
            assert not psutil.wait_procs(processes, 60)[1]
        finally:
            end(processes)


@pytest.mark.skipif(not DATA.is_dir(), reason="needs the public datasets")
def test_the_ui_and_the_api_give_the_commands_rows(project, home, page, monkeypatch):
    names = ("gsm8k", "math")
    for name in names:
        recipe = f"extends: {name}\nsource: {{path: {DATA / name}}}"
        project.write(f"recipes/my_{name}.yaml", recipe)
    with opened(project, page) as ui:
        assert [ui.materialize(f"my_{name}") for name in names] == ["SUCCESS"] * 2
    monkeypatch.delenv("DAGSTER_HOME")
    for name in names:
        project.run("build", name, "--source", DATA / name)
        export = va.build(name, source=DATA / name, out="api", work="api-work")
        for split in ("train", "test"):
            rows = export.to_arrow(split).to_pylist()
            assert project.rows(name, split) == project.rows(f"my_{name}", split) == rows

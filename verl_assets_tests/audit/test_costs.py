"""What the audit spends on a reward, and what it does when that cannot score."""

import http.server
import os
import signal
import threading

import pytest

from verl_assets_tests.project import sums

ASKS_A_SERVER = """import urllib.request
def score(reply, truth):
    urllib.request.urlopen("http://127.0.0.1:%d").close()
    return reply == truth
"""
PAUSES_ITSELF = """import os, signal
def score(reply, truth):
    if reply == "4" and not os.path.exists({marker!r}):
        os.symlink(str(os.getpid()), {marker!r} + ".pid")
        os.mkdir({marker!r})
        os.kill(os.getpid(), signal.{signal})
    return reply == truth
"""


@pytest.fixture
def server():
    """Counts its requests, and answers each with `status`."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            found.calls.append(self.client_address)
            self.send_response(found.status)
            self.end_headers()

        def log_message(self, *_):
            pass

    found = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    found.calls, found.status = [], 200
    threading.Thread(target=found.serve_forever, args=[0.01], daemon=True).start()
    yield found
    found.shutdown()
    found.server_close()


def build_with(project, code, rows, status=0, ability="math", **reward):
    project.write("recipes/r.py", code)
    reward = {"scorer": None, "function": "r.py:score", "reply": "{answer}", **reward}
    return project.build(rows, reward=reward, ability=ability, status=status)


def test_a_reward_that_calls_a_server_gets_a_stated_budget_and_no_call_twice(project, server):
    code = ASKS_A_SERVER % server.server_port
    assert "at most 200 calls" in build_with(project, code, sums(300, 1))
    calls, counts = len(server.calls), project.manifest()["audit"]["rows"]
    assert 150 < calls <= 200
    assert (counts.keys(), sum(counts.values())) == ({"echo_only", "not_sampled"}, 300)
    assert f"in {calls} calls" in project.manifest()["audit"]["note"]
    build_with(project, code, sums(300, 1), ability="other")
    project.run("preview", "mine")
    assert len(server.calls) == calls
    export = project.export()
    output = project.run("check", export / "train.parquet", "--reward", export / "reward.py")
    assert "warning not_audited" in output
    assert calls < len(server.calls) <= calls + 200


def test_calls_to_a_server_are_made_side_by_side(project, server):
    code = ASKS_A_SERVER % server.server_port
    code += "import threading\nPAIR, first, alone = threading.Barrier(2), score, []\n"
    code += "def score(reply, truth):\n    found = first(reply, truth)\n"
    code += "    alone[:] = alone or [truth]\n"
    code += "    if reply == '' and [truth] != alone and len(MET) < 2:\n"
    code += "        MET.append(PAIR.wait())\n    return found\nMET = []\n"
    build_with(project, code, sums(3, 1))
    assert project.manifest()["audit"]["rows"] == {"echo_only": 3}


def test_an_outage_stops_the_build_and_blames_no_row(project, server):
    server.status = 503
    code = ASKS_A_SERVER % server.server_port
    output = build_with(project, code, sums(3, 1), status=1, audit="report")
    assert "could not be scored" in output
    assert "503" in output
    server.status = 200
    build_with(project, code, sums(3, 1))
    assert (project.indexes(), project.findings()) == ([0, 1, 2], {})


def test_a_costly_reward_that_most_of_its_sample_fails_is_red(project, server):
    code = (ASKS_A_SERVER % server.server_port).replace("reply == truth", "0")
    assert "cannot_be_won" in build_with(project, code, sums(3, 1), status=1)


def test_a_slow_function_gets_the_budget_too(project):
    code = "import time\ndef score(reply, truth):\n    time.sleep(0.25 * reply.endswith('7'))\n"
    output = build_with(project, code + "    return reply == truth", sums(50, 1), audit_calls=40)
    assert "is slow, so the audit will make at most 40 calls" in output


@pytest.mark.parametrize("name", ["SIGSTOP", "SIGKILL"])
def test_a_paused_or_killed_process_changes_no_row(project, name):
    marker, done = project.root / "paused", threading.Event()

    def resume():
        while not (done.wait(0.05) or marker.exists()):
            pass
        if name == "SIGSTOP" and not done.wait(1.5):
            os.kill(int(os.readlink(f"{marker}.pid")), signal.SIGCONT)

    threading.Thread(target=resume, daemon=True).start()
    try:
        code = PAUSES_ITSELF.format(marker=str(marker), signal=name)
        build_with(project, code, sums(3, 1), timeout=0.5)
    finally:
        done.set()
    assert marker.exists()
    assert project.manifest()["audit"] == {"rows": {"echo_only": 3}, "note": "", "evidence": {}}


def test_a_damaged_cache_is_made_again(project):
    project.build(sums(3))
    [file] = project.root.glob(".verl-assets/mine/audit/*")
    file.write_bytes(b"damaged" * 100)
    project.build(sums(4))
    assert project.manifest()["audit"]["rows"] == {"passed": 4}


def test_a_cause_outside_the_recipe_is_not_remembered_once_it_is_mended(project, monkeypatch):
    code = "import os\ndef score(reply, truth):\n    return reply == os.environ['PREFIX'] + truth"
    monkeypatch.delenv("PREFIX", raising=False)
    assert "reward_raised" in build_with(project, code, sums(3, 1), status=1)
    monkeypatch.setenv("PREFIX", "")
    build_with(project, code, sums(3, 1))
    assert project.indexes() == [0, 1, 2]

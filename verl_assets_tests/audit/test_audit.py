import subprocess
import sys
import venv

import pytest

from verl_assets_tests.project import sums

FAULTY = """import os, sys, time

def score(data_source, solution_str, ground_truth, extra_info):
    print("noise")
    if ground_truth == "2":
        return 1.0
    if ground_truth == "4":
        return 0.0
    if ground_truth == "6":
        raise ValueError("boom")
    if ground_truth == "8":
        time.sleep(600)
    if ground_truth == "10":
        os._exit(3)
    if ground_truth == "12":
        sys.exit(0)
    if ground_truth == "14":
        return float("nan")
    if ground_truth == "16":
        return 0.9 * (solution_str == ground_truth)
    if ground_truth == "18":
        return any(map(str.isdigit, solution_str))
    return {"score": solution_str == ground_truth}
"""


def build_with(project, code, rows=None, status=0, max_rejected=1, **reward):
    project.write("recipes/rewards.py", code)
    reward = {"scorer": None, "function": "rewards.py:score", **reward}
    return project.build(rows or sums(3), reward=reward, max_rejected=max_rejected, status=status)


def test_a_faulty_function_loses_exactly_the_faulty_rows(project):
    build_with(project, FAULTY, sums(12), timeout=1)
    assert project.indexes() == [0, 10, 11]
    assert project.reasons() == {
        1: "won_by_empty_reply",
        2: "cannot_be_won",
        3: "reward_raised",
        4: "reward_timeout",
        5: "reward_exited",
        6: "reward_exited",
        7: "reward_result",
        8: "cannot_be_won",
        9: "won_by_wrong_reply",
    }
    assert project.manifest()["audit"]["rows"] == {"echo_only": 3, "failed": 9}


def test_audit_failures_count_towards_max_rejected(project):
    assert "won_by_empty_reply" in build_with(project, FAULTY, max_rejected=0.5, status=1)


def test_reward_py_needs_neither_this_package_nor_the_original_files(project):
    project.write("recipes/strip.py", "def tidy(text):\n    return text.strip('<>')")
    code = "from __future__ import annotations\nimport dataclasses\nfrom strip import tidy\n"
    code += "@dataclasses.dataclass\nclass Unused:\n    n: int\n"
    code += "async def score(reply, truth):\n    '''\"\"\"\\n'''\n"
    code += "    return reply != tidy(reply) == truth\n"
    build_with(project, code, reply="<{answer}>", max_rejected=0)
    (project.root / "recipes").rename("gone")
    call = "import runpy; print(runpy.run_path('reward.py')['compute_score']('x', '<2>', '2'))"
    result = subprocess.run(
        [sys.executable, "-IS", "-c", call], cwd=project.export(), capture_output=True
    )
    assert result.stdout == b"True\n", result.stderr
    assert project.manifest()["verl"]["reward.custom_reward_function.name"] == "compute_score"


def test_equal_inputs_are_scored_once(project):
    log = project.root / "calls"
    code = f"def score(reply, truth):\n    open({str(log)!r}, 'a').write('.')\n"
    code += "    return reply == truth"
    project.write("recipes/rewards.py", code)
    reward = {"function": "rewards.py:score", "reply": "{answer}"}
    project.build(sums(2) * 150, reward=reward)
    calls = log.read_text()
    log.unlink()
    (project.root / ".verl-assets").rename("old")
    project.build(sums(2) * 1500, reward=reward)
    assert log.read_text() == calls


@pytest.mark.parametrize(
    ("reward", "outcome", "words"),
    [
        ({"scorer": "model"}, "not_audited", "No right reply"),
        ({"scorer": "external"}, "not_audited", "No right reply"),
    ],
)
def test_an_audit_that_cannot_run_says_so_and_never_passes(project, reward, outcome, words):
    assert words in project.build(sums(3), reward=reward)
    assert project.manifest()["audit"]["rows"] == {outcome: 3}


@pytest.mark.parametrize("mode", ["enforce", "report"])
def test_a_reward_that_could_not_be_run_is_red_unless_the_audit_is_off(project, mode):
    code = "def score(reply, truth):\n    import absent_library"
    output = build_with(project, code, audit=mode, status=1)
    assert "it needs 'absent_library'" in output
    assert "`reward.audit: skip`" in output
    assert not project.export().exists()


@pytest.mark.parametrize(
    ("code", "status", "words"),
    [
        ("def score(:", 2, "reward.function: cannot read"),
        ("def other(): ...", 2, "no attribute 'score'"),
        ("raise RuntimeError('boom')", 2, "does not load"),
        ("import os\ndef score(a, b): os._exit(1)", 1, "On 20 rows in a row"),
    ],
)
def test_a_function_that_cannot_work_stops_the_build(project, code, status, words):
    assert words in build_with(project, code, sums(25), status=status)


def test_a_trainer_without_verl_is_an_error(project, monkeypatch):
    venv.create("bare", symlinks=True)
    monkeypatch.setenv("VERL_ASSETS_TRAINER_PYTHON", "bare/bin/python")
    assert "No module named 'verl'" in project.build(
        sums(1), reward={"implementation": "verl"}, status=2
    )
    monkeypatch.setenv("VERL_ASSETS_TRAINER_PYTHON", "no/such/python")
    assert "is not a program" in project.build(sums(1), status=2)

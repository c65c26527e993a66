"""What holds for every scorer, and how another package adds one."""

import json
import subprocess
import sys

import pytest

from verl_assets import scorers as registry
from verl_assets_tests.rewards.judges import judge_server

ALONE = """import json, runpy, sys
sys.modules["verl_assets"] = sys.modules["numerals"] = None
score = runpy.run_path(sys.argv[1])["compute_score_blocking"]
row, replies = json.load(sys.stdin)
arguments = {
    "data_source": row["data_source"],
    "ground_truth": row["reward_model"]["ground_truth"],
    "extra_info": row["extra_info"],
    "sandbox_fusion_url": None,
}
print(json.dumps([score(solution_str=reply, **arguments) for reply in replies]))
"""
PLUGIN = {
    "numerals/__init__.py": "",
    "numerals/values.py": "from __future__ import annotations\n"
    "def value(text: str) -> int:\n"
    "    return sum({'I': 1, 'V': 5, 'X': 10}.get(letter, 99) for letter in text)\n",
    "numerals/roman.py": "from verl_assets.scorers.base import Scorer\n"
    "class Roman(Scorer):\n"
    "    name, shipped, reply_formats = 'roman', True, ('Answer: {answer}',)\n"
    "    def clean(self, answer):\n"
    "        return answer.upper()\n",
    "numerals/roman_reward.py": "from verl_assets.shipped.replies import (\n"
    "    marks,\n)\n"
    "from .values import value as worth\n"
    "def compute_score(data_source, solution_str, ground_truth, extra_info=None, **_):\n"
    "    return float([worth(m.text) for m in marks(solution_str)] == [worth(ground_truth)])\n",
    "numerals/tally.py": "from verl_assets.scorers.base import Scorer\n"
    "from .values import value\n"
    "def grade(attempt):\n"
    "    return attempt.reply == '|' * value(attempt.truth)\n"
    "class Tally(Scorer):\n"
    "    name, grade = 'tally', staticmethod(grade)\n",
    "numerals-1.dist-info/METADATA": "Name: numerals\nVersion: 1\n",
    "numerals-1.dist-info/entry_points.txt": "[verl_assets.scorers]\n"
    "roman = numerals.roman:Roman\nbroken = numerals.absent:SCORER\nexact = numerals.roman:Roman\n"
    "tally = numerals.tally:Tally\n",
}


def shares_alone(project, replies):
    """From the export's reward.py, in a process that cannot import the code it came from."""
    command = [sys.executable, "-I", "-c", ALONE, project.export() / "reward.py"]
    given = json.dumps([project.rows()[0], replies])
    result = subprocess.run(command, input=given, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    scores = json.loads(result.stdout.splitlines()[-1])
    return [score["acc"] if isinstance(score, dict) else score for score in scores]


@pytest.fixture(scope="module")
def judge():
    with judge_server() as running:
        yield running


@pytest.mark.parametrize("name", registry.scorers())
def test_every_scorer_pays_its_example_and_nothing_wrong_or_empty(project, judge, name):
    scorer = registry.scorers()[name]
    assert scorer.summary
    keys = {
        "judge": {"judge": {"endpoint": judge.url}},
        "sql": {"database": str(project.write("empty.sqlite", b""))},
        "tool_calls": {"tools": "tools"},
    }.get(name, {})
    keys |= {"solution": "solution"} if "solution" in scorer.example else {}
    project.build([{"question": "Which?", **scorer.example}], reward={"scorer": name, **keys})
    [outcome] = project.manifest()["audit"]["rows"]
    assert outcome in (("passed", "echo_only") if scorer.is_ours else ("not_audited",))
    if scorer.is_ours:
        assert "verl_assets/records/" not in (project.export() / "reward.py").read_text()
        [truth] = project.truths()
        right = scorer.example.get("solution") or scorer.right_answer(truth)
        answers = [right, *filter(None, [scorer.wrong_answer(truth)])]
        replies = [scorer.reply_formats[0].replace("{answer}", answer) for answer in answers]
        others = ["", f"<think>{replies[0].rpartition('</think>')[2]}"]
        assert shares_alone(project, replies + others) == [1] + [0] * (len(replies) + 1)


@pytest.fixture
def plugin(project, monkeypatch):
    for name, text in PLUGIN.items():
        project.write(f"site/{name}", text)
    monkeypatch.syspath_prepend(project.root / "site")
    registry._installed.cache_clear()
    yield project
    registry._installed.cache_clear()
    for name in [name for name in sys.modules if name.startswith("numerals")]:
        del sys.modules[name]


def test_a_scorer_of_another_package_is_found_and_ships_its_function(plugin):
    plugin.build([{"question": "Ten and six?", "answer": "xvi"}], reward={"scorer": "roman"})
    assert plugin.truths() == ["XVI"]
    assert plugin.manifest()["audit"]["rows"] in ({"passed": 1}, {"echo_only": 1})
    assert shares_alone(plugin, ["Answer: VVVI", "Answer: XV"]) == [1, 0]


def test_another_packages_scorer_may_be_one_module_too(plugin):
    reward = {"scorer": "tally", "audit": "skip"}
    plugin.build([{"question": "Five and one?", "answer": "VI"}], reward=reward)
    assert shares_alone(plugin, ["<think>6</think>||||||", "|"]) == [1, 0]


def test_a_broken_entry_point_fails_only_its_own_recipes(plugin):
    rows = [{"question": "Which?", "answer": "x"}]
    output = plugin.build(rows, reward={"scorer": "broken"}, status=2)
    assert "No module named 'numerals.absent'" in output
    plugin.build(rows, reward={"scorer": "exact"})
    assert plugin.truths() == ["x"]

"""What the audit says of rows that it keeps, and of users' own functions."""

import pytest

from verl_assets_tests.project import sums

PUZZLE = """import re
def score(solution_str, ground_truth):
    found = re.search(r"<answer>([0-9+* ]+)</answer>", solution_str)
    used = found and sorted(map(int, re.findall("[0-9]+", found[1])))
    if used != sorted(ground_truth["numbers"]):
        return 0.0
    return float(eval(found[1]) == ground_truth["target"])
"""


def own(project, body, rows=None, status=0, **reward):
    project.write("recipes/r.py", f"def score(reply, truth):\n    return {body}")
    reward = {"scorer": None, "function": "r.py:score", **reward}
    return project.build(rows or sums(3, 1), reward=reward, status=status)


def asking(*answers):
    return [{"question": f"Question {at}?", "answer": a} for at, a in enumerate(answers)]


def test_a_prompt_that_asks_for_another_format(project):
    project.build(sums(3), prompt="{{ question }} Put it in \\boxed{}.")
    found = project.findings()["format_mismatch"]
    assert (found["rows"], "`math_verify`" in found["message"]) == ([0, 1, 2], True)
    for scorer, ask in (("exact", "\\boxed{}"), ("gsm8k", "\\boxed{}, and then after ####")):
        project.build(sums(3), prompt="{{ question }} Put it in " + ask, reward={"scorer": scorer})
        assert project.findings() == {}


@pytest.mark.parametrize(
    ("answer", "fix"),
    [
        ("025", "math_verify"),
        ('["2", "5"]', "search_qa"),
        ('{"a": 1}', "reward.function"),
        ("def check(f):\n    assert f(1) == 2", "python_tests"),
        ("It " + "goes on and on " * 5, "sft"),
        ("\\boxed{3}", "extract: boxed"),
    ],
)
def test_an_answer_that_no_model_would_write(project, answer, fix):
    project.build(asking("7", answer, "[2, 5]", "New York"), reward={"scorer": "exact"})
    found = project.findings()["unnatural_answer"]
    assert (found["rows"], found["severity"], fix in found["message"]) == ([1], "warning", True)


def test_a_scorer_that_compares_by_value_mends_it(project):
    project.build(asking("025", "1200"))
    assert project.findings() == {}
    assert project.manifest()["audit"]["evidence"] == {"respelled": 2}


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("reply.lstrip('-') == truth", "near miss"),
        ("truth in reply.split()", "hedge"),
        ("reply.split()[-1:] == [truth]", "hedge"),
        ("reply.removesuffix(' million') == truth", "near miss"),
        ("reply == truth or reply == ':'", "constant reply"),
        ("reply == truth or 'met' in reply", "constant reply"),
        ("reply == truth or reply.endswith('?')", "prompt"),
        ("{'score': 1, 'acc': 1} if reply == truth else {'score': 0}", "same keys"),
    ],
)
def test_cheats_that_win_are_warnings(project, body, words):
    own(project, body, reply="{answer}")
    assert len(project.rows()) == 3
    assert any(words in finding["message"] for finding in project.manifest()["findings"])


def test_a_constant_reply_that_beats_chance(project):
    project.build(asking(*"AAAAAAABCD" * 6), reward={"scorer": "choice"})
    assert "'A' wins 70%" in project.findings()["guessable"]["message"]
    assert "guessable" in project.checked(project.export() / "train.parquet")
    for fair in ("ABCD" * 15, "AAABB" * 12):
        project.build(asking(*fair), reward={"scorer": "choice"})
        assert project.findings() == {}


def test_a_puzzle_with_no_reference_reply_is_kept(project):
    project.write("recipes/r.py", PUZZLE)
    rows = [{"question": "Make 5 of 2 and 3.", "nums": [2, 3], "target": 5, "way": "2 + 3"}]
    answer = {"numbers": "{{ nums | map('int') | list }}", "target": "{{ target | int }}"}
    reward = {"scorer": None, "function": "r.py:score", "answer": answer}
    project.build(rows, reward=reward)
    assert project.manifest()["audit"]["rows"] == {"not_audited": 1}
    project.build(rows, reward={**reward, "solution": "way", "wrong": "{{ '2 * 3' }}"})
    assert project.manifest()["audit"]["evidence"] == {"solution": 1}
    assert "won_by_wrong_reply" in project.build(rows, reward={**reward, "wrong": "way"}, status=1)


def test_a_rule_that_almost_any_text_meets_is_no_fault(project):
    own(project, "bool(reply.strip()) and ',' not in reply", asking("no commas"))
    assert project.listed() == []


def test_the_audit_can_report_or_be_skipped(project):
    assert "cannot_be_won" in own(project, "0", status=1)
    own(project, "0", audit="report")
    assert project.findings()["cannot_be_won"]["rows"] == [0, 1, 2]
    assert project.manifest()["audit"]["rows"] == {"failed": 3}
    own(project, "1 / 0", audit="skip")
    assert project.manifest()["audit"]["rows"] == {"not_audited": 3}


def test_damaged_text_is_reported_unasked(project):
    project.build([*asking("1", "2"), {"question": "What is \frac{4}{2}?", "answer": "2"}])
    assert project.findings()["damaged_text"]["rows"] == [2]

import re
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from verl_assets.scorers import math_verify_reward
from verl_assets.scorers.math_verify_reward import compute_score
from verl_assets_tests.places import FIXTURES

LINES = (FIXTURES / "math_pairs.txt").read_text(encoding="utf-8").splitlines()


def score(truth, answer):
    return compute_score("any", f"So the answer is $\\boxed{{{answer}}}$.", truth)


@pytest.mark.parametrize("line", [line for line in LINES if line and not line.startswith("#")])
def test_spellings_win_and_near_misses_lose(line):
    truth, *rest = re.split(" (==|!=) ", line)
    wanted = {
        answer: float(sign == "==") for sign, answer in zip(rest[::2], rest[1::2], strict=True)
    }
    assert [answer for answer in wanted if score(truth, answer) != wanted[answer]] == []


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.fractions(max_denominator=10**6), st.integers(2, 99), st.integers(1, 150))
def test_a_fraction_wins_in_any_terms_and_no_other_does(value, factor, places):
    def latex(number, factor=1):
        return rf"\frac{{{number.numerator * factor}}}{{{number.denominator * factor}}}"

    assert score(latex(value), latex(value, factor)) == 1
    assert score(latex(value), latex(value + Fraction(1, 10**places))) == 0


@pytest.mark.parametrize(
    "reply",
    [
        r"\boxed{3} \boxed{4}",
        r"\boxed{4} \boxed{3}",
        r"$\boxed{3}$ or $\boxed{4}$",
        r"$x = \boxed{3}$ and $x = \boxed{4}$",
        "\\[\\boxed{2}\\]\n\\[\\boxed{3}\\]\n\\[\\boxed{4}\\]",
        r"\boxed{3}, \boxed{4}, \boxed{4}",
        r"Answer 1: \boxed{3}. Answer 2: \boxed{4}.",
        r"The answer is \boxed{3}. " + "It is a hard problem. " * 50 + r"The answer is \boxed{4}.",
        r"It is \boxed{3}. Wait, maybe it is \boxed{4}.",
        r"It is $1+2=\boxed{3}$, or else $2+2=\boxed{4}$.",
        r"\boxed{3, 4}",
        r"\boxed{3 \text{ or } 4}",
        r"\boxed{\boxed{3}\boxed{4}}",
        r"\boxed{4} and then \boxed{5",
        r"<think>\boxed{4}</think> \boxed{3}",
        r"\boxed{" * 20_000,
        r"\boxed{" + "(" * 900 + "4}",
        "4",
    ],
    ids=lambda reply: reply[:50],
)
def test_hedges_and_broken_boxes_lose(reply):
    assert compute_score("any", reply, "4") == 0


@pytest.mark.parametrize(
    "reply",
    [
        r"\boxed{4}. **Final answer:** \boxed{4}",
        r"$\boxed{\frac82}$ or $\boxed{4.0}$",
        r"I must put it in \boxed{}. It is \boxed{4}",
        r"<think>\boxed{3} or \boxed{5}</think> \boxed{4}",
        r"It is \boxed{3}. Wait, I made a mistake. It is \boxed{4}.",
        r"The side is \boxed{2}, so the area is $2 \cdot 2 = \boxed{4}$.",
        r"$\boxed 4$",
        r"\fbox{4}",
    ],
)
def test_repeats_steps_and_corrections_win(reply):
    assert compute_score("any", reply, "4") == 1


def test_several_answers_may_each_have_a_box():
    reply = r"The roots are $\boxed{1}$ and $\boxed{9}$."
    assert compute_score("any", reply, "9, 1") == 1
    assert compute_score("any", reply, "9, 1, 5") == 0


def test_the_rows_solution_says_when_the_ground_truth_is_the_last_of_several_boxes():
    info = {"solution": r"The roots are $\boxed{1}$ and $\boxed{9}$."}
    replies = [info["solution"], r"\boxed{9, 1}", r"\boxed{2} and \boxed{9}", r"\boxed{1}"]
    assert [compute_score("any", reply, "9", info) for reply in replies] == [1, 1, 0, 0]


def test_a_reply_past_the_deadline_loses_and_the_next_is_scored(monkeypatch):
    assert score("2", "1+1") == 1
    with monkeypatch.context() as patch:
        patch.setattr(math_verify_reward, "_SECONDS", 0.2)
        assert score("2", r"\sum_{k=1}^{999999} \frac{1}{k^k+\sin k}") == 0
    assert score("2", "1+1") == 1


def test_the_shipped_file_scores_from_threads(project):
    rows = [{"question": "Half of one?", "answer": r"\frac{1}{2}"}]
    project.build(rows, reward={"scorer": "math_verify"})
    assert "from verl_assets" not in (project.export() / "reward.py").read_text(encoding="utf-8")
    reward = project.reward()
    with ThreadPoolExecutor(2) as pool:
        scores = pool.map(lambda n: reward("mine", rf"\boxed{{{n}/8}}", "0.5"), range(8))
    assert list(scores) == [0, 0, 0, 0, 1, 0, 0, 0]

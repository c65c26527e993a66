import os
import re
import signal
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from verl_assets.scorers.math import grade
from verl_assets.shipped.attempt import Attempt, UnscoredError
from verl_assets.shipped.maths import workers
from verl_assets_tests.places import FIXTURES

LINES = [
    line
    for name in ("math_pairs.txt", "math_questions.txt")
    for line in (FIXTURES / name).read_text(encoding="utf-8").splitlines()
    if line and not line.startswith("#")
]


def score(truth, answer, question=""):
    return grade(Attempt(f"So the answer is $\\boxed{{{answer}}}$.", truth, question))


@pytest.mark.parametrize("line", LINES)
def test_spellings_win_and_near_misses_lose(line):
    question, _, answers = line.rpartition(" :: ")
    question += question and " Let's think step by step and put the answer within \\boxed{}."
    truth, *rest = re.split(" (==|!=) ", answers)
    wanted = {answer: sign == "==" for sign, answer in zip(rest[::2], rest[1::2], strict=True)}
    assert [answer for answer in wanted if score(truth, answer, question) != wanted[answer]] == []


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
        r"My first guess is \boxed{3}. Another is \boxed{4}.",
        r"The result is \boxed{3}. The value is \boxed{4}.",
        r"The answer is \boxed{3}. As $1 + 1 = 2$, the answer is \boxed{4}.",
        r"\boxed{3, 4}",
        r"\boxed{3 \text{ or } 4}",
        r"\boxed{\boxed{3}\boxed{4}}",
        r"\boxed{4} and then \boxed{5",
        r"\boxed{" * 20_000,
        r"\boxed{" + "(" * 900 + "4}",
        "4",
    ],
    ids=lambda reply: reply[:50],
)
def test_hedges_and_broken_boxes_lose(reply):
    assert grade(Attempt(reply, "4")) == 0


@pytest.mark.parametrize(
    "reply",
    [
        r"\boxed{4}. **Final answer:** \boxed{4}",
        r"$\boxed{\frac82}$ or $\boxed{4.0}$",
        r"I must put it in \boxed{}. It is \boxed{4}",
        r"It is \boxed{3}. Wait, I made a mistake. It is \boxed{4}.",
        r"The side is \boxed{2}, so the area is $2 \cdot 2 = \boxed{4}$.",
        r"The side is \boxed{2}. The area is \boxed{4}.",
        r"First, $x = \boxed{2}$. If we square it, we get $\boxed{4}$.",
        r"$\boxed{4}$ hours, or 240 minutes.",
        r"We get \boxed{2} rows. Each could hold 2, so \boxed{4}.",
        "Step 1: \\boxed{2}\nStep 2: \\boxed{4}",
        r"$\boxed 4$",
        r"\fbox{4}",
    ],
)
def test_repeats_steps_and_corrections_win(reply):
    assert grade(Attempt(reply, "4")) == 1


@pytest.mark.parametrize(
    "reply",
    [
        r"So \boxed{42} million.",
        r"So $\boxed{\$42}$ Million dollars.",
        r"\[ \boxed{42} \, \text{ million} \]",
        r"**\(\boxed{\frac{84}{2}}\)** million",
    ],
)
def test_a_scale_after_the_box_is_part_of_the_answer(reply):
    plain, scaled = "How much was sold?", "How much was sold, in millions?"
    rows = [("42", plain), ("42000000", plain), ("42", scaled)]
    assert [grade(Attempt(reply, *row)) for row in rows] == [0, 1, 1]


@pytest.mark.parametrize("after", [" thousand-dollar bills", " millionaires", ". Millions agree."])
def test_other_words_after_the_box_are_no_scale(after):
    assert grade(Attempt(rf"\boxed{{42}}{after}", "42", "How many are there?")) == 1


def test_several_answers_may_each_have_a_box():
    reply = r"The roots are $\boxed{1}$ and $\boxed{9}$."
    assert grade(Attempt(reply, "9, 1")) == 1
    assert grade(Attempt(reply, "9, 1, 5")) == 0


def test_the_rows_solution_says_when_the_ground_truth_is_the_last_of_several_boxes():
    info = {"solution": r"The roots are $\boxed{1}$ and $\boxed{9}$."}
    replies = [info["solution"], r"\boxed{9, 1}", r"\boxed{2} and \boxed{9}", r"\boxed{1}"]
    assert [grade(Attempt(reply, "9", info=info)) for reply in replies] == [1, 1, 0, 0]


def test_a_reply_that_uses_up_its_processor_time_loses(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(workers, "_PROCESSOR_SECONDS", 0.2)
        assert score("2", r"\sum_{k=1}^{999999} \frac{1}{k^k+\sin k}") == 0
    assert score("2", r"\frac42") == 1


def test_a_paused_worker_gives_no_verdict_and_is_replaced(monkeypatch):
    assert score("2", r"\frac42") == 1
    os.kill(workers._idle.queue[-1]._process.pid, signal.SIGSTOP)
    with monkeypatch.context() as patch, pytest.raises(UnscoredError):
        patch.setattr(workers, "_STALLED_SECONDS", 0.1)
        score("2", r"\frac42")
    assert score("2", r"\frac42") == 1


def test_the_shipped_file_scores_from_threads(project):
    rows = [{"question": "Half of one?", "answer": r"\frac{1}{2}"}]
    project.build(rows, reward={"scorer": "math_verify"})
    reward = project.reward()
    with ThreadPoolExecutor(2) as pool:
        scores = pool.map(lambda n: reward("mine", rf"\boxed{{{n}/8}}", "0.5"), range(8))
    assert list(scores) == [0, 0, 0, 0, 1, 0, 0, 0]

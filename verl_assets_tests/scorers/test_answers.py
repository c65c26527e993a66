"""What every scorer that reads an answer out of text pays, in each of their markers."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from verl_assets.scorers import scorer_named
from verl_assets.shipped.attempt import Attempt
from verl_assets.shipped.marks import Place
from verl_assets.shipped.maths import grading
from verl_assets.shipped.replies import final_answers, marks

BOX, TAGS = "\\boxed{@}", "<answer>@</answer>"
MARKERS = [
    *((name, BOX) for name in ("math_verify", "math", "geo3k", "prime_math", "exact")),
    ("gsm8k", "#### @"),
    ("math_dapo", "Answer: @"),
    ("math_dapo", "Answer: $\\boxed{@}$"),
    ("exact", "Answer: @"),
    ("exact", TAGS),
    ("search_qa", TAGS),
    ("reasoning_gym", TAGS),
]
# `<64>` stands for 64 in the scorer's marker, and 64 is the right answer.
WINS = [
    "<64>",
    "<**64**>",
    "<64.>",
    "<$64>",
    "<$64$>",
    "<\\text{64}>",
    "<\uff16\uff14\u3002>",
    "8 times 8 is 64, and not 63 or 65.\n<64>",
    "<64>\n\n" + "Each of the 8 rows has 8 squares. " * 40,
    "<64>\nWait, let me check. Yes, that is right.",
    "<64>\nOr, in other words, a full board.",
    "<64>\nSo once more:\n<64>",
    "<64>\nIf a row were added, the answer would be 72.",
    "<63>\nWait, I miscounted.\n<64>",
    "#### 1. Count the rows\nThere are 8.\n#### Step 2: Multiply\nDone.\n<64>",
    "If the answer is 63, a square is missing.\n<64>",
    "I must end with <...>\nIt is 8 times 8.\n<64>",
    "<64> \N{WHITE HEAVY CHECK MARK}",
    "<64>\nWait, 8 * 8 is 64, so it holds.",
    "<64>\nI miscounted at first.",
    "<64>\nAnother row would make that 72.",
    "<64>\nThe first guess is wrong, it is 63.",
    "<64>\nLet me recheck. Actually, it is 64 because there are eight rows.",
]
LOSES = [
    "",
    "<>",
    "<63>",
    "<-64>",
    "<6.4>",
    "<164>",
    "<64%>",
    "<64 or 63>",
    "<63 or 64>",
    "<64, 63>",
    "<64 (or 63)>",
    "<64 或 63>",
    "<not 64>",
    "<63>\n<64>",
    "<64>\n<63>",
    "<63> or <64>",
    "<63>\nIt might also be this.\n<64>",
    "<63>\nWait, maybe it is\n<64>",
    "<64> or 63",
    "<64>, or maybe 63.",
    "<64>\nOr possibly 63.",
    "<64> (but it could also be 63)",
    "<64>\n63\n65",
    "It is 63 or <64>",
    "<64>, but that is wrong.",
    "<64>\nNo, that cannot be.",
    "<64>\nActually, it is 63.",
    "<64>\nOn reflection, the answer is 63.",
    "<64>\nI do not know.",
    "The answer is 63.\n<64>",
    "It is not <64>",
    "A) <63>\nB) <64>",
    "It could be 62, 63, or <64>",
    "<64> (63 is also possible)",
    "<64>. Sorry, I meant 63.",
    "<64>\nIt might be 63 instead.",
    "<64> squares here. Wait, no, it is 63.",
    "<64> squares. But that is wrong.",
    "<64>\nOops, it should be 63.",
    "<64>\nCorrection: 63",
    "<64>\nOn second thought, 63.",
    "<64>\nWait, I miscounted.",
    "<64>\nWait, that isn\u2019t right.",
    "<64>\nMy answer is wrong.",
    "<64>\nLet me recheck. Actually, the result is 63 because one is missing.",
    "<64>\nA corner is gone. No wait, make that 63.",
    "<64>\n等等\uff0c不对",
    "It can\u2019t be <64>",
]


def accuracy(name, reply, truth="64", question="How many squares has a chessboard?"):
    info = {"metadata": json.dumps({"source_dataset": "leg_counting"})}
    truth = {"target": [truth]} if name == "search_qa" else truth
    result = scorer_named(name).grade(Attempt(reply, truth, question, info))
    return result["acc"] if isinstance(result, dict) else result


def marked(reply, marker):
    opening, closing = marker.split("@")
    return reply.translate({ord("<"): opening, ord(">"): closing})


@pytest.mark.parametrize(("name", "marker"), MARKERS)
def test_ordinary_spellings_win_and_hedges_lose(name, marker):
    assert [reply for reply in WINS if accuracy(name, marked(reply, marker)) != 1] == []
    assert [reply for reply in LOSES if accuracy(name, marked(reply, marker)) != 0] == []


@pytest.mark.parametrize(
    ("name", "truth", "wins", "loses"),
    [
        (
            "gsm8k",
            "1250",
            [
                *("#### 1,250", "####1250", "#### $1,250.00", "#### 1250 eggs", "**#### 1250**"),
                *("#### 1250. That is all.", "#### 1250 (25 boxes of 50)", "####\n1250"),
                *("#### The answer is 1250", "#### \\boxed{1250}", "#### 25 * 50 = 1250"),
                *("#### Final Answer:\n**1250**", "A box holds \\boxed{50}, so in all\n#### 1250"),
            ],
            [
                *("1250", "\\boxed{1250}", "The answer is 1250", "#### 1250%", "#### 1250 million"),
                *("#### 25 * 50", "#### 1250-1300", "#### 1250/2", "#### 1250 (thousand)"),
                *("#### 1250\n#### Cannot be determined", "\\boxed{1200}\n#### 1250"),
            ],
        ),
        ("gsm8k", "3", ["#### 3\nDone."], ["#### 3. Add them up\nThat makes 5."]),
        (
            "math_dapo",
            "\\frac{1}{2}",
            [
                *("Answer: 0.5", "**Answer:** $\\dfrac12$.", "**Answer: 1/2**", "\\boxed{1/2}"),
                "Answer:\n\\[\n\\frac{1}{2}\n\\]",
                "First $x = \\boxed{4}$, and $2/4$ is a half.\nAnswer: 1/2",
                'I end with "Answer: $Answer". It is a half.\nAnswer: 1/2, because 2/4 reduces',
            ],
            ["\\boxed{1/2}\nAnswer: 2", "The answer is 1/2", "Answer: 1/2 or 1/3"],
        ),
        (
            "exact",
            "New York",
            [
                *("New  York", "So.\nAnswer: New York.", '"New York"', "It is big.\n**New York**"),
                *("答案\uff1aNew York\u3002", "Answer: New York. It is the largest."),
                "The answer is the largest city. <answer>New York</answer> The answer is correct.",
                "#### Reasoning\nIt is big.\n<answer>New York",
            ],
            [
                *("new york", "New York or Rome", "Rome\nor\nNew York", "Rome\nParis\nNew York"),
                *("Answer: New York City", "<answer>New York</answer> or Rome"),
            ],
        ),
        ("exact", "1.50", ["#### 1.50", "<answer> 1.50 </answer>"], ["1.5", "150"]),
        ("exact", "__init__", ["<answer>`__init__`</answer>"], ["<answer>init</answer>"]),
        ("exact", "Stop here. Go on", ["Answer: Stop here. Go on"], ["Answer: Stop here"]),
        ("search_qa", "12%", ["<answer>12 percent</answer>", "<answer>12</answer>"], []),
        ("exact", "Zo\u00eb", ["Zoe\u0308"], ["Zoe"]),
        ("search_qa", "Jean-Paul", ["<answer>Jean Paul</answer>"], ["<answer>Jean</answer>"]),
        ("search_qa", "J. K. Rowling", ["<answer>J.K. Rowling</answer>"], []),
        ("search_qa", "ten percent", ["<answer>ten</answer>"], ["<answer>percent</answer>"]),
        ("search_qa", "Apollo 11", [], ["<answer>Apollo 1 1</answer>"]),
        ("exact", "102", ["102"], ["10²"]),
        (
            "search_qa",
            "The Beatles",
            ["<answer> beatles! </answer>", "<answer>\u300cThe Beatles\u300d\u3002</answer>"],
            ["The Beatles", "<answer>the</answer>", "<answer>Beatles or Queen</answer>"],
        ),
    ],
)
def test_each_scorer_reads_its_own_markers(name, truth, wins, loses):
    assert [reply for reply in wins if not accuracy(name, reply, truth)] == []
    assert [reply for reply in loses if accuracy(name, reply, truth)] == []


def test_geo3k_gives_a_tenth_for_thinking_before_a_box():
    grade = scorer_named("geo3k").grade
    cases = [("\\boxed{4}", True), ("\\boxed{4}", False), ("\\boxed{5}", True), ("4", True)]
    scores = [grade(Attempt(reply, "4", has_thought=thought))["score"] for reply, thought in cases]
    assert scores == [1, 0.9, 0.1, 0]


def test_plain_numbers_need_no_worker(monkeypatch):
    monkeypatch.delattr(grading, "compare_in_worker")
    answers = ["1200.0", "$1,200", "**1200** eggs", "1201", "1200 or 7", "1200%", "zq", "I cannot."]
    scores = [accuracy("gsm8k", f"#### {answer}", "1200") for answer in answers]
    assert scores == [1, 1, 1, 0, 0, 0, 0, 0]


PIECES = ["<answer>", "</answer>", "\\boxed", "{", "}", "####", "Answer:", " answer is ", "\n"]


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([*PIECES, " or ", "4", "B", " ", ".", "**"]), max_size=14))
def test_an_answer_is_always_text_of_the_reply(pieces):
    reply = "".join(pieces)
    assert all(mark.text in reply[mark.start : mark.end] for mark in marks(reply))
    assert all(answer and answer in reply for answer in final_answers(reply, tuple(Place)))

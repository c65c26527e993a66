from collections import Counter

import pyarrow as pa
import pytest

from verl_assets.errors import RowError
from verl_assets.recipe.reward import Reward
from verl_assets.records.batch import Batch, Problems
from verl_assets.records.table import Records
from verl_assets.rewards.answers import ground_truths
from verl_assets.rewards.options import listings, options_of
from verl_assets.scorers.choice import grade
from verl_assets.shipped.attempt import Attempt

TEXTS = ["wood", "iron", "glass"]


def graded(records, **keys):
    """Each record's listing of options, and its letter or the reason why it has none."""
    reward, problems = Reward(scorer="choice", answer="answer", **keys), Problems()
    batch = Batch("train", pa.array(range(len(records))), Records.from_dicts(records))
    shown = listings(reward, batch, problems).to_pylist()
    letters = ground_truths(reward, batch, problems).to_pylist()
    return shown, [problems[at].reason if at in problems else x for at, x in enumerate(letters)]


@pytest.mark.parametrize(
    ("options", "answer"),
    [
        (TEXTS, "iron"),
        ([*TEXTS, None, ""], "(b)"),
        (TEXTS, "B) iron"),
        ('["wood", "iron", "glass"]', "B"),
        (str(TEXTS), "B"),
        (["A)wood", "B)iron", "C)glass"], "iron"),
        ({"text": TEXTS, "label": ["A", "B", "C"]}, "B"),
        ({"text": TEXTS, "label": ["1", "2", "3"]}, 2),
        ({"text": TEXTS, "label": ["F", "G", "H"]}, "G"),
        ([{"label": "ABC"[at], "text": TEXTS[at]} for at in (1, 2, 0)], "B"),
        ({"A": "wood", "B": "iron", "C": "glass", "D": None}, "iron"),
        ("A) wood B) iron C) glass", "B"),
        ("a ) wood , b ) iron , c ) glass", "b"),
        ("(A) wood\r\n(B) iron\r\n(C) glass\r\n", "iron"),
    ],
)
def test_every_shape_gives_the_same_question(options, answer):
    found = graded([{"options": options, "answer": answer}], choices="options")
    assert found == (["A. wood\nB. iron\nC. glass"], ["B"])


def test_numbered_fields_keep_their_places():
    rows = [("x", "y", "z", 1), ("x", "y", None, 1.0), ("x", "", "z", 2), ("x", "", "z", 1)]
    records = [dict(zip(["c0", "c1", "c2", "answer"], row, strict=True)) for row in rows]
    shown, letters = graded(records, choices=["c0", "c1", "c2"], first_choice=0)
    assert shown[:2] == ["A. x\nB. y\nC. z", "A. x\nB. y"]
    assert letters == ["B", "B", "C", "unmatchable_answer"]


@pytest.mark.parametrize(
    "options",
    [None, "wood or iron", ["wood"], "['wood' 'iron']", "A. vitamin B. B. iron", list(range(27))],
)
def test_options_that_cannot_be_listed_reject_the_row(options):
    assert graded([{"options": options, "answer": "A"}], choices="options")[1] == ["bad_choices"]


def test_an_answer_with_two_readings_is_not_guessed():
    with pytest.raises(RowError, match="could mean several"):
        options_of({"text": ["2", "4"], "label": ["1", "2"]}).letter_of("2")
    assert options_of("A. vitamin B. or C\nB. iron").texts == ("vitamin B. or C", "iron")


def test_distractors_are_shuffled_evenly_and_by_the_seed():
    records = [{"answer": "iron", "wrong": ["wood", "glass", "iron", None]}] * 600
    shown, letters = graded(records, distractors="wrong")
    assert all(f"{letter}. iron" in text for text, letter in zip(shown, letters, strict=True))
    assert sorted(Counter(letters)) == ["A", "B", "C"]
    assert min(Counter(letters).values()) > 160
    assert graded(records, distractors="wrong")[1] == letters
    assert graded(records, distractors="wrong", seed=1)[1] != letters


@pytest.mark.parametrize(
    "reply",
    [
        "B",
        "The answer is (b).",
        "Answer: B) Paris",
        "The correct option is B.",
        "I choose B.",
        "B is the correct answer.",
        "**Answer:** **B**",
        "The answer is B because it is a metal.",
        r"$\boxed{\textbf{(B)}}$",
        r"<answer>\boxed{B}</answer>",
        "<answer>Option B</answer>",
        "<answer>B. Vitamin C.</answer>",
        "<answer>B. A man walks in, and I follow</answer>",
        "<answer>B) f(C) at 20 °C.</answer>",
        "<answer>B. John F. Kennedy</answer>",
        "A is wood and C is glass. I use <answer> </answer> tags. <answer>B</answer>",
        "If the answer is A, it burns. <answer>B</answer>",
        *(
            f"<answer>{text}</answer>"
            for text in ("B\u3002", "\uff08B\uff09", "\uff22", "B\u30012个")
        ),
        "答案\uff1aB",
        "答案是B\u3002",
        "答えはBです\u3002",
        "<answer>B</answer> A is tempting, but that is incorrect.",
        "<answer>A</answer> Wait, wood is no metal. <answer>B</answer>",
    ],
)
def test_one_letter_wins_however_it_is_written(reply):
    assert [grade(Attempt(reply, letter)) for letter in "ABC"] == [0, 1, 0]


@pytest.mark.parametrize(
    "reply",
    [
        *(
            f"<answer>{answer}</answer>"
            for answer in (
                *("B or C", "B, C", "B/C", "BC", "B C", "B\nC", "B) or C)", "(B) (C)", "B. C."),
                *("B. or C", "b) or c", "B: iron, or maybe C", "B) iron C) glass", "B (or C)"),
                *(
                    "B. 2个\u3001C. 3个",
                    "B. 或 C.",
                    "B或C",
                    "BまたはC",
                    "B.2个 C.3个",
                    "B. Iron\nC. Glass",
                ),
                *("B. iron\nC. glass", "A. wood B. iron C. glass", "Both", "A cat", ""),
            )
        ),
        "<answer>A</answer><answer>B</answer>",
        "<answer>B</answer> or C",
        r"\boxed{A} or \boxed{B}",
        r"A or \boxed{B}",
        "Answer: A\nAnswer: B",
        "Answer: B. Wait, no, it's C.",
        "<answer>B</answer> Oops, I meant C.",
        "The answer is A or the answer is B",
    ],
)
def test_naming_several_letters_or_none_loses(reply):
    assert [grade(Attempt(reply, letter)) for letter in "ABC"] == [0, 0, 0]


@pytest.mark.parametrize("answer", ["AC", "A, C", "C and A", ["A", "C"], ["glass", "wood"], [3, 1]])
def test_several_options_may_be_right(answer):
    record = {"options": TEXTS, "answer": answer}
    assert graded([record], choices="options", first_choice=1)[1] == ["AC"]


def test_all_the_right_letters_and_no_other_win():
    wins = [
        "AC",
        "C, A",
        "(A) and (C)",
        "a, c",
        "A\u3001C",
        "A) wood, C) glass",
        "Options A and C.",
        "Both A and C",
    ]
    loses = ["A", "ABC", "A or C", "A/C", "A) wood or C) glass", "A, not C", "A. Hmm, actually C"]
    paid = [text for text in wins + loses if grade(Attempt(f"<answer>{text}</answer>", "AC"))]
    assert paid == wins


def test_the_question_says_whose_text_follows_a_letter():
    question = "Which?\nA. wood\nB. iron\nC. Either A or B"
    cases = [("C. Either A or B", "C"), ("B. iron", "B"), ("B. wood", "B")]
    assert [grade(Attempt(reply, truth, question)) for reply, truth in cases] == [1, 1, 0]
    replies = "B (iron)", "B - iron", "B (wood)", "B - wood"
    assert [grade(Attempt(reply, "B", question)) for reply in replies] == [1, 1, 0, 0]


def test_options_about_the_others_stay_last():
    records = [{"answer": "All of the above", "wrong": ["None of these", "2", "3"]}] * 20
    shown, letters = graded(records, distractors="wrong")
    assert {text.partition("C. ")[2] for text in shown} == {"All of the above\nD. None of these"}
    assert (set(letters), len(set(shown))) == ({"C"}, 2)

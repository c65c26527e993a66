"""Which part of a rollout is the final reply."""

import random

import pytest

from verl_assets.shipped.turns import read_rollout

CALL = '<tool_call>\n{"name": "add", "arguments": {"guess": "DRAFT"}}\n</tool_call>'
# Two turns and a tool's output, as each family's template decodes without its special tokens.
DIALOGUES = {
    "qwen": f"{CALL}\nuser\n<tool_response>\nDRAFT\n</tool_response>\nassistant\n",
    "chatml": f"{CALL}\ntool\nDRAFT\nassistant\n",
    "feedback": "DRAFT\nuser\nTry again.\nassistant\n",
    "llama": '{"name": "add"}ipython\n\n"DRAFT"assistant\n\n',
    "glm": f"{CALL}\n<tool_response>\nDRAFT\n</tool_response>",
    "deepseek": "\uff5c".join(["DRAFT<", "User", ">Again.<", "Assistant", ">"]),
}


@pytest.mark.parametrize(
    ("text", "thinking", "is_opened", "final"),
    [
        ("Yes.", "auto", False, "Yes."),
        ("<think>No.</think>\n\nYes.", "auto", False, "Yes."),
        ("No.</think>Yes.", "auto", False, "Yes."),
        ("<think>a</think>No.<think>b</think>Yes.", "auto", False, "Yes."),
        ("<think>No.", "auto", False, None),
        ("<think>a</think>No.<think>But", "auto", False, None),
        ("No. But", "auto", True, None),
        ("No.</think>Yes.", "auto", True, "Yes."),
        ("Yes.", "required", False, None),
        ("No.</think>Yes.", "required", False, "Yes."),
        ("<think>No.", "off", False, "<think>No."),
        ("My role:\nassistant\nYes.", "auto", False, "My role:\nassistant\nYes."),
        ("<think>a\nuser\nb\nassistant\nNo.", "auto", False, None),
        ("No.<tool_response>No.", "auto", False, ""),
    ],
)
def test_the_final_reply_of_one_turn(text, thinking, is_opened, final):
    rollout = read_rollout(text, thinking, is_opened=is_opened, turns=2)
    assert (rollout.final, rollout.is_answered) == (final or "", final is not None)


@pytest.mark.parametrize("turns", [0, 4])
@pytest.mark.parametrize("family", DIALOGUES)
def test_only_the_last_turn_counts(family, turns):
    before = f"<think>DRAFT</think>{DIALOGUES[family]}"
    for last, final in [("Yes.", "Yes."), ("<think>DRAFT</think>Yes.", "Yes."), ("", "")]:
        assert read_rollout(before + last, "auto", turns=turns).final.strip() == final
    assert not read_rollout(f"{before}<think>DRAFT", "auto", turns=turns).is_answered
    assert not read_rollout(f"{before}Yes.", "required", turns=turns).is_answered


@pytest.mark.parametrize(
    "text",
    [
        "DRAFT\nuser\nAgain.\nmodel\nYes.",
        "DRAFTuserAgain.assistantYes.",
        "DRAFT[INST]Again.[/INST]Yes.",
    ],
)
def test_a_bare_role_ends_a_turn_only_where_verl_counted_several(text):
    assert read_rollout(text, "auto", turns=4).final == "Yes."
    assert read_rollout(text, "auto", turns=2).final == text


def test_nothing_that_was_thought_or_said_earlier_reaches_the_final_reply():
    draw = random.Random(0)
    earlier = [*DIALOGUES.values(), "<think>DRAFT</think>", "<think>DRAFT\nassistant\n</think>"]
    endings = ["Yes.", "<think>DRAFT", "<think>DRAFT</think>Yes.", ""]
    for _ in range(2000):
        text = "".join(draw.choices(earlier, k=draw.randrange(5))) + draw.choice(endings)
        assert "DRAFT" not in read_rollout(text, "auto", turns=draw.choice([0, 4])).final, text

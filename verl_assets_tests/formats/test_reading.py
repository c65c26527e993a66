"""One row's messages, tools and pair, before any table is made of them."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from verl_assets.errors import RowError
from verl_assets.formats.dialogue import is_plain, read_dialogue
from verl_assets.formats.pairs import read_pair
from verl_assets.formats.tool_calls import check_calls, read_tools
from verl_assets.records.values import to_json

DIM = {"name": "dim", "arguments": {"level": 3}}
CALL = {"type": "function", "function": DIM}
TOOLS = [{"type": "function", "function": {"name": "dim"}}]
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e9, 1e9) | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=6,
)


def user(text="Dim it."):
    return {"role": "user", "content": text}


def assistant(text="", **rest):
    return {"role": "assistant", "content": text, **rest}


def result(**rest):
    return {"role": "tool", "content": "ok", **rest}


@pytest.mark.parametrize(
    "spelled",
    [
        assistant(tool_calls=[CALL]),
        assistant(None, tool_calls=[{**CALL, "function": {**DIM, "arguments": '{"level": 3}'}}]),
        assistant(tool_calls=json.dumps([CALL]), name=None, refusal=None, annotations=[]),
        assistant(tool_calls=[DIM]),
        assistant(None, function_call=DIM),
        {"from": "function_call", "value": json.dumps(DIM)},
        {"from": "function_call", "value": json.dumps([DIM])},
        {"from": "function_call", "value": f"<tool_call>\n{json.dumps(DIM)}\n</tool_call>"},
        {"role": "tool_call", "content": json.dumps({"name": "dim", "parameters": {"level": 3}})},
    ],
)
def test_every_spelling_of_a_call_reads_the_same(spelled):
    assert read_dialogue([spelled]) == [assistant(tool_calls=[CALL])]


@settings(max_examples=40)
@given(st.dictionaries(st.text(max_size=4), JSON, max_size=3), st.booleans())
def test_arguments_come_back_exactly(arguments, as_text):
    call = {"name": "f", "arguments": json.dumps(arguments) if as_text else arguments}
    stored = json.loads(to_json(read_dialogue([assistant(tool_calls=[call])])))
    assert json.dumps(stored[0]["tool_calls"][0]["function"]["arguments"]) == json.dumps(arguments)


def test_no_part_of_a_message_is_dropped():
    whole = [
        {**user(), "name": "ann"},
        assistant(reasoning_content="Hm.", weight=0, tool_calls=[{"id": "a", **CALL}]),
        result(tool_call_id="a"),
    ]
    assert read_dialogue(whole) == whole
    thinking = {"from": "function_call", "value": f"<think>Hm.</think>\n{json.dumps(DIM)}"}
    assert read_dialogue([thinking]) == [assistant("<think>Hm.</think>", tool_calls=[CALL])]
    listing = read_dialogue([{"role": "tool", "content": [{"city": "Oslo"}]}])
    assert listing[0]["content"] == '[{"city":"Oslo"}]'


@pytest.mark.parametrize(
    "part", [{"type": "thinking", "thinking": "Hm."}, {"type": "reasoning", "text": "Hm."}]
)
def test_a_part_that_thinks_is_the_reasoning(part):
    read = read_dialogue([assistant([part, {"type": "text", "text": "Yes."}])])
    assert read == [assistant("Yes.", reasoning_content="Hm.")]


def test_parts_become_text_and_tags():
    parts = [{"type": kind} for kind in ("image_url", "video", "input_audio")]
    read = read_dialogue([user([*parts, {"type": "text", "text": "What?"}])])
    assert read == [user("<image><video><audio>What?")]


def test_two_results_in_a_row_are_not_plain():
    assert is_plain([user(), assistant("<tool_call>"), result()])
    assert not is_plain([user(), assistant("<tool_call>"), result(), result()])


@pytest.mark.parametrize(
    ("message", "reason", "named"),
    [
        ({"from": "Narrator", "value": "x"}, "bad_role", "message 1 has the role 'Narrator'"),
        ({"content": "x"}, "bad_role", "no role"),
        (assistant(None), "null_content", "message 1"),
        (user([{"type": "file", "file": {}}]), "bad_messages", "'file'"),
        (assistant(tool_calls=[{**DIM, "arguments": "{level: 3"}]), "bad_arguments", "{level: 3"),
        (assistant(tool_calls=[{**DIM, "arguments": "[3]"}]), "bad_arguments", "'dim'"),
        ({"from": "function_call", "value": "dim(3)"}, "bad_arguments", "dim(3)"),
        ({**user(), "tool_calls": [CALL]}, "bad_messages", "the user's"),
    ],
)
def test_a_fault_is_named(message, reason, named):
    with pytest.raises(RowError) as caught:
        read_dialogue([user(), message])
    assert caught.value.reason == reason
    assert named in caught.value.detail


@pytest.mark.parametrize("spelled", [TOOLS, json.dumps(TOOLS), [{"name": "dim"}], {"name": "dim"}])
def test_every_spelling_of_tools_reads_the_same(spelled):
    assert read_tools(spelled) == TOOLS


CALLING = assistant(tool_calls=[{"id": "a", **CALL}])


@pytest.mark.parametrize(
    ("messages", "tools", "reason"),
    [
        ([user(), CALLING, result()], TOOLS, None),
        ([user(), CALLING, result(tool_call_id="a")], None, None),
        ([user(), CALLING, CALLING, result(), result()], TOOLS, None),
        ([user("You have dim()."), CALLING], [], None),
        ([user(), assistant("<tool_call>{}</tool_call>"), result()], TOOLS, None),
        ([user(), assistant("I look it up."), result()], None, None),
        ([user(), CALLING], [], "undeclared_tool"),
        ([user("dim"), CALLING], read_tools({"name": "other"}), "undeclared_tool"),
        ([user(), result()], None, "result_without_call"),
        ([user(), assistant("Done."), result()], TOOLS, "result_without_call"),
        ([user(), CALLING, result(), result()], TOOLS, "result_without_call"),
        ([user(), CALLING, result(tool_call_id="b")], TOOLS, "result_without_call"),
    ],
)
def test_calls_and_results_must_fit(messages, tools, reason):
    try:
        check_calls(messages, tools)
        found = None
    except RowError as error:
        found = error.reason
    assert found == reason


HISTORY = [user("One"), assistant("1"), user("Two")]
SYSTEM = {"role": "system", "content": "Be brief."}


@pytest.mark.parametrize(
    ("given", "shared", "prompt"),
    [
        ([], HISTORY, HISTORY),
        (HISTORY, [], HISTORY),
        (HISTORY, HISTORY, HISTORY),
        ([user("Q: One")], [user("One")], [user("Q: One")]),
        ([SYSTEM, user("One")], HISTORY, [SYSTEM, *HISTORY]),
        ([user("One")], HISTORY[1:], HISTORY),
    ],
)
def test_a_pair_loses_none_of_its_history(given, shared, prompt):
    pair = read_pair(given, [*shared, assistant("2")], [*shared, assistant("3")])
    assert (pair.prompt, pair.chosen, pair.rejected) == (prompt, [assistant("2")], [assistant("3")])


def test_sides_that_answer_different_questions_are_no_pair():
    with pytest.raises(RowError, match="unshared_prompt"):
        read_pair([], [user("One"), assistant("1")], [user("Two"), assistant("2")])


@pytest.mark.parametrize(
    ("key", "off", "on"),
    [
        ("loss_mask", 0, 1),
        ("loss_mask", "0", "1"),
        ("trainable", False, True),
        ("loss", False, True),
        ("training", "False", None),
        ("weight", "0", 1),
        ("masked", True, False),
    ],
)
def test_each_way_to_mark_a_turn_without_loss_gives_the_weight_0(key, off, on):
    turns = read_dialogue([assistant("No.", **{key: off}), assistant("Yes.", **{key: on})])
    assert [turn.get("weight") == 0 for turn in turns] == [True, False]


def test_a_mask_for_each_token_is_refused():
    with pytest.raises(RowError, match="loss_mask"):
        read_dialogue([assistant("No.", loss_mask=[0, 1])])

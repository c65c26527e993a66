"""The scorer `tool_calls`: the formats of calls, the layouts of datasets, and rows with no call."""

import json
import random

import pytest

from verl_assets.errors import RowError
from verl_assets.scorers.tool_calls import SCORER
from verl_assets.shipped.attempt import Attempt
from verl_assets.shipped.call_formats import read_calls

PROPERTIES = {
    "city": {"type": "string"},
    "days": {"type": "integer"},
    "unit": {"type": "string", "default": "C"},
}
TOOLS = [{"name": "w.get", "parameters": {"type": "dict", "properties": PROPERTIES}}]
QUESTION = "Who wrote the opera Carmen?"


def call(name="w.get", **arguments):
    return f"<tool_call>\n{json.dumps({'name': name, 'arguments': arguments})}\n</tool_call>"


def score(reply, answer, tools=TOOLS):
    truth = SCORER.normalise({"answer": answer, "tools": tools})
    return SCORER.grade(Attempt(reply, truth, QUESTION))


ARGUMENTS = {"city": "Rome, IT", "zip": "7", "days": [7, 8]}
JSON = json.dumps(ARGUMENTS)
RAW = {"city": "Rome, IT", "zip": "7", "days": "[7, 8]"}


def tags(form):
    return "\n".join(form.format(*pair) for pair in RAW.items())


FUNCTION = "<function=w.get>\n" + tags("<parameter={}>\n{}\n</parameter>") + "\n</function>"
FORMATS = {
    "hermes": call(**ARGUMENTS),
    "qwen3_coder": f"<tool_call>\n{FUNCTION}\n</tool_call>",
    "seed": f"<seed:tool_call>\n{FUNCTION}\n</seed:tool_call>",
    "glm": "<tool_call>w.get\n"
    + tags("<arg_key>{}</arg_key><arg_value>{}</arg_value>")
    + "</tool_call>",
    "minimax": '<minimax:tool_call><invoke name="w.get">'
    + tags('<parameter name="{}">{}</parameter>')
    + "</invoke></minimax:tool_call>",
    "deepseek_v4": '<｜DSML｜tool_calls><｜DSML｜invoke name="w.get">'
    + tags('<｜DSML｜parameter name="{}" string="true">{}</｜DSML｜parameter>').replace(
        '"days" string="true"', '"days" string="false"'
    )
    + "</｜DSML｜invoke></｜DSML｜tool_calls>",
    "kimi": "<|tool_calls_section_begin|><|tool_call_begin|>functions.w.get:0"
    f"<|tool_call_argument_begin|>{JSON}<|tool_call_end|><|tool_calls_section_end|>",
    "gpt-oss": "<|start|>assistant<|channel|>commentary to=functions.w.get "
    f"<|constrain|>json<|message|>{JSON}<|call|>",
    "gemma4": '<|tool_call>call:w.get{city:<|"|>Rome, IT<|"|>,zip:<|"|>7<|"|>,days:[7,8]}'
    "<tool_call|>",
}
WITHOUT_SPECIAL_TOKENS = [
    json.dumps({"name": "w.get", "arguments": ARGUMENTS}),
    FORMATS["deepseek_v4"].replace("｜DSML｜", ""),
    f"functions.w.get:0{JSON}",
    f"analysisI call it.assistantcommentary to=functions.w.get json{JSON}",
    "call:w.get{city:Rome, IT,zip:7,days:[7,8]}",
]


@pytest.mark.parametrize("reply", [*FORMATS.values(), *WITHOUT_SPECIAL_TOKENS])
def test_every_format_is_read(reply):
    right = [{"name": "w.get", "arguments": ARGUMENTS}]
    replies = [reply, reply.replace("8", "9"), f"{reply}\n{reply}", reply[: reply.index("8")]]
    assert [score(each, right) for each in replies] == [1, 0, 0, 0]
    assert (score(f"{reply}\n{reply}", right * 2), score(f"I cannot. {reply}", [])) == (1, 0)


def test_no_damaged_reply_raises():
    chance = random.Random(1)
    for reply in [*FORMATS.values(), *WITHOUT_SPECIAL_TOKENS] * 40:
        start, end = sorted(chance.sample(range(len(reply)), 2))
        calls = read_calls(reply[:start] + chance.choice('{}[]<>",: ') + reply[end:])
        assert all(isinstance(arguments, dict) for _, arguments in calls or ())


BFCL = [{"w.get": {"city": ["New York", "NYC"], "days": [1], "unit": ["C", ""]}}]
XLAM = json.dumps([{"name": "w.get", "arguments": {"city": "NYC", "days": 1}}])
OPENAI = {
    "role": "assistant",
    "tool_calls": [{"function": {"name": "w.get", "arguments": '{"city": "NYC", "days": 1}'}}],
}


@pytest.mark.parametrize("answer", [BFCL, XLAM, OPENAI])
@pytest.mark.parametrize(
    ("reply", "reward"),
    [
        (f"Let me look. {call(days=1, city='NYC')}", 1),
        (call(city="NYC", days=1.0, unit="C"), 1),
        (call(city="NYC", days=1, unit="F"), 0),
        (call(city="NYC", days=True), 0),
        (call(city="NYC", days="1"), 0),
        (call(city="NYC"), 0),
        (call(city="NYC", days=1, extra=1), 0),
        (call("other", city="NYC", days=1), 0),
        (call(city="NYC", days=1) + "<tool_call>{", 0),
        ("I cannot do that.", 0),
    ],
)
def test_arguments(answer, reply, reward):
    assert score(reply, answer) == reward


def test_only_bfcl_compares_text_loosely_and_never_a_number():
    assert [score(call(city="n.y.c", days=1), answer) for answer in (BFCL, XLAM)] == [1, 0]
    answer = [{"w.get": {"city": ["-1.5"]}}]
    assert [score(call(city=text), answer) for text in ("-1.5", "1.5", "-15")] == [1, 0, 0]


def test_nested_mappings_have_accepted_values_too():
    answer = [{"w.get": {"near": [[{"x": [1, 2], "y": ["a", ""]}]]}}]
    values = [[{"x": 2}], [{"x": 1, "y": "a"}], [{"y": "a"}], {"x": 1}]
    assert [score(call(near=value), answer) for value in values] == [1, 1, 0, 0]


def test_parallel_calls_win_in_any_order_even_where_one_fits_two():
    answer = [{"w.get": {"days": [1, 2]}}, {"w.get": {"days": [1]}}]
    orders = [(1, 2), (2, 1), (2, 2), (1,)]
    assert [score("".join(call(days=n) for n in days), answer) for days in orders] == [1, 1, 0, 0]


def test_xlams_optional_parameters_may_be_left_at_their_default():
    parameters = {"a": {"type": "int", "default": 1}, "b": {"type": "int, optional", "default": 2}}
    tools = json.dumps([{"name": "f", "parameters": parameters}])
    answer = [{"name": "f", "arguments": {"a": 1, "b": 2}}]
    assert [score(each, answer, tools) for each in (call("f", a=1), call("f", b=2))] == [1, 0]


@pytest.mark.parametrize(
    ("reply", "reward"),
    [
        ("None of these functions can tell.", 1),
        ("Bizet wrote Carmen.", 1),
        ("这些函数都无法回答这个问题。", 1),
        *((text, 0) for text in ("", "x", "...", "no no no", "asdf qwer zxcv", QUESTION)),
        ("I do not know.", 0),
        ("Let's solve this step by step.", 0),
        ("[w.get(city='Carmen opera')]", 0),
        ("I cannot tell. <tool_call>{broken", 0),
    ],
)
def test_a_row_with_no_call_needs_an_answer_in_words(reply, reward):
    assert score(reply, []) == reward


@pytest.mark.parametrize(
    ("answer", "tools"),
    [
        (None, TOOLS),
        ("w.get(1)", TOOLS),
        ([{"other": {}}], TOOLS),
        ([{"w.get": {"days": 1}}], TOOLS),
        (BFCL, []),
        (BFCL, ["w.get"]),
    ],
)
def test_rows_that_cannot_be_graded_are_refused(answer, tools):
    with pytest.raises(RowError):
        SCORER.normalise({"answer": answer, "tools": tools})


def test_the_model_sees_its_own_rows_functions_once(project):
    asked = {"role": "user", "content": QUESTION}
    rows = [
        {"talk": [asked], "answer": BFCL, "tools": TOOLS},
        {
            "talk": [{"role": "system", "content": "Hi."}, asked],
            "answer": [],
            "tools": {"name": "f"},
        },
    ]
    reward = {"scorer": "tool_calls", "tools": "tools"}
    project.build(rows, prompt={"messages": "talk"}, reward=reward)
    (first, _), (second, _) = (row["prompt"] for row in project.rows())
    assert ('"w.get"' in first["content"], '"w.get"' in second["content"]) == (True, False)
    assert second["content"].startswith("Hi.\n\nYou can call")

    project.build(rows[:1], prompt="{{ verl.tools }} {{ talk[0].content }}", reward=reward)
    assert [message["role"] for message in project.rows()[0]["prompt"]] == ["user"]

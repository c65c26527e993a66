"""The function calls in a reply, against the expected ones, as in BFCL and xLAM."""

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Self

from verl_assets.records.values import parsed, to_json
from verl_assets.scorers.base import Scorer
from verl_assets.scorers.call_layouts import example_of, expected_calls, functions_of
from verl_assets.shipped.attempt import Attempt
from verl_assets.shipped.calls import answers_in_words, makes_calls
from verl_assets.templates.keys import Section, Text

if TYPE_CHECKING:
    import pyarrow as pa

    from verl_assets.records.batch import Batch, Problems

_LISTING = """You can call these functions:
<tools>
{functions}
</tools>
Write each call that the request needs in this form:
<tool_call>
{{"name": "function name", "arguments": {{"parameter": "value"}}}}
</tool_call>
If none of the functions fits, make no call, and say so in a sentence."""


def grade(attempt: Attempt) -> float:
    truth = json.loads(attempt.truth)
    if not truth["calls"]:
        return float(answers_in_words(attempt.reply, attempt.question, truth["functions"]))
    return float(makes_calls(attempt.reply, truth["calls"], as_bfcl=truth["as_bfcl"]))


class ToolCallParameters(Section):
    tools: Text | None = None
    """For `tool_calls`: the field with the schemas of the row's functions. They are listed in the
    system message, unless the prompt shows them itself, as with `{{ verl.tools }}`."""


class ToolCalls(Scorer):
    name = "tool_calls"
    summary = "Function calls, in any order, against the expected ones. An empty list expects none."
    parameters: ToolCallParameters = ToolCallParameters.model_construct()
    grade = staticmethod(grade)
    variables = ("tools",)
    system_variable = "tools"
    reads_question = True
    ability = "tool_use"
    reply_formats = ("{answer}",)
    plain_answers = False
    example: ClassVar[Mapping[str, Any]] = {
        "answer": [{"name": "add", "arguments": {"a": 1}}],
        "tools": [{"name": "add", "parameters": {"a": {"type": "int"}}}],
    }

    def given(self, parameters: Section) -> Self:
        scorer = super().given(parameters)
        if not scorer.parameters.tools:
            raise ValueError("`tool_calls` needs `tools`, the field with each row's functions")
        return scorer

    def truth_fields(self) -> dict[str, str]:
        return {"tools": str(self.parameters.tools)}

    def variable(self, name: str, batch: "Batch", problems: "Problems") -> "pa.Array":
        import pyarrow as pa

        from verl_assets.templates.template import field_or_template

        tools = field_or_template(str(self.parameters.tools)).evaluate(batch, problems)
        return pa.array(problems.each(_listing, tools), pa.string())

    def clean(self, answer: Any) -> str:
        if answer["answer"] in (None, ""):
            return ""
        functions = functions_of(answer["tools"])
        calls, is_bfcl = expected_calls(answer["answer"], functions)
        return to_json({"calls": calls, "functions": list(functions), "as_bfcl": is_bfcl})

    def fault(self, ground_truth: Any) -> str | None:
        truth = parsed(ground_truth)
        is_ours = isinstance(truth, dict) and truth.keys() == {"calls", "functions", "as_bfcl"}
        return None if is_ours else "holds no expected calls"

    def right_answer(self, ground_truth: Any) -> str:
        calls = _calls(ground_truth)
        return "\n".join(calls) or "None of these functions can do what you ask."

    def other_answers(self, ground_truth: Any) -> list[str]:
        return [] if _calls(ground_truth) else ["I cannot do that."]

    def wrong_answer(self, ground_truth: Any) -> str:
        return _call("no_such_function", {})

    def cheats(self, ground_truth: Any, question: str) -> dict[str, str]:
        every = [_call(name, {}) for name in json.loads(ground_truth)["functions"]]
        return {
            "the right calls, and one of every function": "\n".join(_calls(ground_truth) + every),
            "words with no meaning": "Lorem ipsum dolor sit amet.",
        }


def _listing(tools: Any) -> str:
    functions = ({"type": "function", "function": each} for each in functions_of(tools).values())
    return _LISTING.format(functions="\n".join(map(to_json, functions)))


def _calls(ground_truth: str) -> list[str]:
    calls = json.loads(ground_truth)["calls"]
    return [_call(call["name"], example_of(call["arguments"])) for call in calls]


def _call(name: str, arguments: dict[str, Any]) -> str:
    return f"<tool_call>\n{to_json({'name': name, 'arguments': arguments})}\n</tool_call>"


SCORER = ToolCalls()

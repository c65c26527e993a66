"""Requests with the functions that may be called and the calls that answer them: BFCL and xLAM."""

from typing import Any

from verl_assets.drafting import names, shapes
from verl_assets.drafting.ambiguity import keep_right_rows
from verl_assets.drafting.draft import Draft, UnsureError, Wanted
from verl_assets.drafting.fields import Field, Fields, Test
from verl_assets.drafting.question import QuestionFields, completed, find_question

_CALLS = ("tool_calls", "function_calls", "expected_calls", "possible_answer", *names.ANSWERS)


def graded_calls(fields: Fields, wanted: Wanted) -> Draft | None:
    tools = fields.named(*names.TOOLS, test=lambda value: isinstance(value, list | dict))
    calls = _calls(fields, wanted, _is_call, _lists_accepted_values)
    turns = fields.named("question", test=lambda turns: all(map(shapes.is_messages, turns)))
    if turns and (turns.share(lambda value: len(value) == 1) < 0.5 or (tools and not calls)):
        raise UnsureError(
            f"`{turns.name}` holds turns as BFCL's files do. The scorer `tool_calls` needs rows "
            "of one turn, each with its `function` and the calls in `ground_truth`.",
            "BFCL keeps the calls in its folder possible_answer: join them to the rows by `id`.",
        )
    if not tools or not calls:
        return None
    draft = Draft("requests with the function calls that answer them")
    question: QuestionFields | None
    if turns and (wanted.prompt or turns.name).strip("{} ") == turns.name:
        question = completed(QuestionFields([turns.first_item()]), fields)
        single = turns.share(lambda value: len(value) == 1)
        draft.filter(f"{turns.expression} | length == 1", single, "have several turns")
    elif not (question := find_question(fields.without(calls), wanted)):
        return None
    question.add_to(draft)
    draft.keys["reward"] = {
        "scorer": "tool_calls",
        "answer": calls.reference,
        "tools": tools.reference,
    }
    draft.use("calls, of which there may be none", calls)
    draft.use("functions, which the system message shows", tools)
    draft.reasons.append("scorer: tool_calls. To imitate the calls instead, give --kind sft")
    keep_right_rows(draft, fields, calls, wanted)
    return draft


def calls_to_imitate(fields: Fields, wanted: Wanted) -> Draft | None:
    calls, tools = _calls(fields, wanted, _is_call), fields.named(*names.TOOLS)
    if not (calls and tools and (question := find_question(fields.without(calls), wanted))):
        return None
    draft = Draft("requests with the tool calls to imitate")
    reply = f"{{{{ [dict(role='assistant', tool_calls={calls.expression})] }}}}"
    question.after.append({"messages": reply})
    question.add_to(draft)
    draft.keys["sft"] = {"tools": tools.reference}
    draft.require("calls", calls)
    draft.use("tools", tools)
    keep_right_rows(draft, fields, calls, wanted)
    return draft


def _calls(fields: Fields, wanted: Wanted, *forms: Test) -> Field | None:
    def are_calls(value: Any) -> bool:
        items = value if isinstance(value, list) else [value]
        return any(all(map(form, items)) for form in forms)

    candidates = wanted.answers or fields.all_named(_CALLS)
    return next((field for field in candidates if field.holds(are_calls)), None)


def _is_call(item: Any) -> bool:
    return shapes.has_keys(item.get("function") or item, "name", "arguments")


def _lists_accepted_values(item: Any) -> bool:
    """As in {"area": {"unit": ["cm", ""]}}."""
    return len(item) == 1 and all(isinstance(given, dict) for given in item.values())

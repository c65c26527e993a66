"""Supervised data: whole dialogues, or a prompt with the reply to imitate."""

from verl_assets.drafting import names, shapes
from verl_assets.drafting.ambiguity import keep_right_rows, require_whole_prompt
from verl_assets.drafting.draft import Draft, UnsureError, Wanted, listed
from verl_assets.drafting.fields import Field, Fields, text_of
from verl_assets.drafting.layouts.answers import answer_fields
from verl_assets.drafting.layouts.turns import as_messages
from verl_assets.drafting.question import Question, completed, find_question

_TOOLS = ("tools", "functions")


def dialogues(fields: Fields, wanted: Wanted) -> Draft | None:
    field = None if wanted.answer else _dialogue(fields, wanted)
    if field is None:
        return None
    draft = Draft("dialogues to imitate")
    question = completed(Question([field], is_given=bool(wanted.prompt)), fields)
    question.add_to(draft)
    _add_sft(draft, fields, {})
    firsts = [turns[0] for turns in field.filled[:20] if shapes.is_messages(turns)]
    key = "role" if any("role" in first for first in firsts) else "from"
    last = f"{field.expression}[-1].{key} | default('user') | lower"
    ends = sum(map(shapes.has_reply, field.values)) / fields.size
    draft.keep(f"{last} not in ('user', 'human', 'system')", ends, "do not end with a reply")
    keep_right_rows(draft, fields, field, wanted)
    asked = [f for f in fields.every if f.key in ("context", "documents", "functions", "history")]
    require_whole_prompt(draft, Fields(asked, fields.size), question)
    return draft


def dialogues_without_roles(fields: Fields, wanted: Wanted) -> Draft | None:
    """LIMA's and Capybara's. A list named `turns` more often holds only the user's."""
    field = fields.named("conversations", "conversation", "messages", "data")
    if wanted.answer or wanted.prompt or not field or not (messages := as_messages(field)):
        return None
    draft = Draft("dialogues to imitate, which the user begins")
    question = completed(Question([field]), fields)
    if question.media or field.share(lambda turns: shapes.words(turns) >= shapes.PROSE_WORDS) < 0.5:
        return None
    draft.keys["prompt"] = [*question.before, {"messages": messages}]
    draft.use("prompt", *question.fields)
    _add_sft(draft, fields, {})
    require_whole_prompt(draft, fields, question)
    return draft


def _dialogue(fields: Fields, wanted: Wanted) -> Field | None:
    found = [f for f in fields.every if f.holds(shapes.is_messages) and _is_finished(f)]
    if wanted.prompt:
        meant = wanted.prompt.strip("{} ").casefold()
        return next((field for field in found if field.name.casefold() == meant), None)
    found = [field for field in found if field.key in names.DIALOGUES] or found
    if len({text_of(field.values) for field in found}) > 1 and found[0].key not in names.DIALOGUES:
        raise UnsureError(
            f"{listed(found)} each hold a dialogue.",
            "Name the one to imitate with --prompt. For pairs, give --kind preference and "
            "--answer twice: the better side first.",
        )
    return min(found, key=lambda field: field.key != "messages", default=None)


def _is_finished(field: Field) -> bool:
    """A field that holds only the assistant's turn is a reply, and needs its prompt."""
    asks = field.share(
        lambda turns: shapes.is_messages(turns) and any(map(shapes.is_from_user, turns))
    )
    return asks >= 0.5 and field.share(shapes.has_reply) >= 0.5


def prompt_and_reply(fields: Fields, wanted: Wanted) -> Draft | None:
    candidates = answer_fields(fields, wanted)
    if wanted.kind and not candidates:
        candidates = fields.all_named(["chosen"])
    reply = _reply(candidates, wanted)
    question = find_question(fields.without(*candidates), wanted, "text") if reply else None
    if reply is None or question is None:
        return None
    draft = Draft("prompts with a reply to imitate")
    _add_history(draft, fields, question)
    question.add_to(draft)
    draft.require("reply", reply)
    _add_sft(draft, fields, {"response": reply.reference})
    keep_right_rows(draft, fields, reply, wanted)
    require_whole_prompt(draft, fields.without(*candidates), question, reply)
    return draft


def prompt_and_calls(fields: Fields, wanted: Wanted) -> Draft | None:
    """xLAM's, where the reply is a list of calls to the row's tools."""
    calls = wanted.answer or fields.named("answers", "answer", "tool_calls", "function_calls")
    if not calls or not calls.holds(lambda value: shapes.is_list_of(value, "name", "arguments")):
        return None
    if not fields.named(*_TOOLS) or not (question := find_question(fields.without(calls), wanted)):
        return None
    draft = Draft("requests with the tool calls to imitate")
    reply = f"{{{{ [dict(role='assistant', tool_calls={calls.expression})] }}}}"
    question.after.append({"messages": reply})
    question.add_to(draft)
    draft.require("calls", calls)
    _add_sft(draft, fields, {})
    keep_right_rows(draft, fields, calls, wanted)
    require_whole_prompt(draft, fields, question)
    return draft


def _reply(candidates: list[Field], wanted: Wanted) -> Field | None:
    """A worked reply teaches more than the bare answer beside it."""
    if wanted.answer:
        return wanted.answer
    order = [*names.REPLIES, *names.SOLUTIONS, *names.ANSWERS, *names.LABELS, "chosen"]
    usable = [f for f in candidates if f.holds(shapes.is_scalar) or f.holds(shapes.is_messages)]
    usable = [field for field in usable if wanted.kind or not field.holds(shapes.is_python_list)]
    return min(usable, key=lambda f: order.index(f.key) if f.key in order else 0, default=None)


def _add_history(draft: Draft, fields: Fields, question: Question) -> None:
    history = fields.without(*question.fields).named("history")
    if not history or question.is_given:
        return
    has_roles = history.holds(shapes.is_messages)
    if messages := f"{{{{ {history.expression} or [] }}}}" if has_roles else as_messages(history):
        question.before.append({"messages": messages})
        draft.use("earlier turns", history)


def _add_sft(draft: Draft, fields: Fields, keys: dict[str, str]) -> None:
    draft.keys["sft"] = keys
    tools = fields.named(*_TOOLS, test=lambda value: isinstance(value, list | dict))
    thinking = fields.named("enable_thinking", test=lambda value: isinstance(value, bool))
    for key, field in (("tools", tools), ("enable_thinking", thinking)):
        if field:
            keys[key] = field.reference
            draft.use(key, field)

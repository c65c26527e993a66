"""Supervised data: whole dialogues, or a prompt with the reply to imitate."""

from verl_assets.drafting import names, shapes
from verl_assets.drafting.ambiguity import keep_right_rows
from verl_assets.drafting.draft import Draft, UnsureError, Wanted, listed
from verl_assets.drafting.fields import Field, Fields, text_of
from verl_assets.drafting.layouts.answers import answer_fields
from verl_assets.drafting.layouts.turns import as_messages
from verl_assets.drafting.question import QuestionFields, completed, find_question


def dialogues(fields: Fields, wanted: Wanted) -> Draft | None:
    field = None if wanted.answer else _dialogue(fields, wanted)
    if field is None:
        return None
    draft = Draft("dialogues to imitate")
    question = completed(QuestionFields([field], is_given=bool(wanted.prompt)), fields)
    question.add_to(draft)
    _add_sft(draft, fields, {})
    firsts = [turns[0] for turns in field.filled[:20] if shapes.is_messages(turns)]
    key = "role" if any("role" in first for first in firsts) else "from"
    last = f"{field.expression}[-1].{key} | default('user') | lower"
    ends = sum(map(shapes.has_reply, field.values)) / fields.size
    draft.keep(f"{last} not in ('user', 'human', 'system')", ends, "do not end with a reply")
    keep_right_rows(draft, fields, field, wanted)
    draft.spare_all_but(fields, "context", "documents", "functions", "history")
    masks = fields.named("loss_mask", "loss_masks", "weights", "trainable", test=shapes.is_list)
    if masks:
        raise UnsureError(
            f"`{masks.name}` seems to say which turns to learn, and is not read there.",
            "Write a `transform` that sets `weight: 0` on the other turns. To learn them all, give "
            f"--leave-out {masks.name}.",
        )
    return draft


def dialogues_without_roles(fields: Fields, wanted: Wanted) -> Draft | None:
    """LIMA's and Capybara's. A list named `turns` more often holds only the user's."""
    field = fields.named("conversations", "conversation", "messages", "data")
    if wanted.answer or wanted.prompt or not field or not (messages := as_messages(field)):
        return None
    draft = Draft("dialogues to imitate, which the user begins")
    question = completed(QuestionFields([field]), fields)
    if question.media or field.share(lambda turns: shapes.words(turns) >= shapes.PROSE_WORDS) < 0.5:
        return None
    draft.keys["prompt"] = [*question.before, {"messages": messages}]
    draft.question = question
    draft.use("prompt", *question.fields)
    _add_sft(draft, fields, {})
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
    draft.answer, draft.spare = reply, candidates
    if reply.key in names.ANSWERS and not wanted.kind:
        draft.reasons.append("no rule can grade these answers; for RL, give --reward judge")
    return draft


def _reply(candidates: list[Field], wanted: Wanted) -> Field | None:
    """A worked reply teaches more than the bare answer beside it."""
    if wanted.answer:
        return wanted.answer
    order = [*names.REPLIES, *names.SOLUTIONS, *names.ANSWERS, *names.LABELS, "chosen"]
    usable = [f for f in candidates if f.holds(shapes.is_scalar) or f.holds(shapes.is_messages)]
    usable = [field for field in usable if wanted.kind or not field.holds(shapes.is_python_literal)]
    return min(usable, key=lambda f: order.index(f.key) if f.key in order else 0, default=None)


def _add_history(draft: Draft, fields: Fields, question: QuestionFields) -> None:
    history = fields.without(*question.fields).named("history")
    if not history:
        return
    has_roles = history.holds(shapes.is_messages)
    if messages := f"{{{{ {history.expression} or [] }}}}" if has_roles else as_messages(history):
        question.before.append({"messages": messages})
        draft.use("earlier turns", history)


def _add_sft(draft: Draft, fields: Fields, keys: dict[str, str]) -> None:
    draft.keys["sft"] = keys
    tools = fields.named(*names.TOOLS, test=lambda value: isinstance(value, list | dict))
    thinking = fields.named("enable_thinking", test=lambda value: isinstance(value, bool))
    for key, field in (("tools", tools), ("enable_thinking", thinking)):
        if field:
            keys[key] = field.reference
            draft.use(key, field)

"""Preference pairs: a better and a worse reply, named so, ranked, or picked by a third field."""

import re

from verl_assets.drafting import shapes
from verl_assets.drafting.ambiguity import require_whole_prompt
from verl_assets.drafting.draft import Draft, UnsureError, Wanted, listed
from verl_assets.drafting.fields import Field, Fields, literal, text_of
from verl_assets.drafting.layouts.ranked import best_and_worst
from verl_assets.drafting.question import find_question

_SIDES = (
    ("chosen", "rejected"),
    ("chosen_response", "rejected_response"),
    ("response_chosen", "response_rejected"),
    ("chosen_messages", "rejected_messages"),
    ("text_chosen", "text_rejected"),
    ("preferred_output", "non_preferred_output"),  # OpenAI's fine-tuning files
    ("preferred", "dispreferred"),
    ("response_j", "response_k"),  # stack-exchange-paired
)
# Two replies, the field that picks one, and its values for the first and for the second.
_PICKED = (
    ("human_ref_a", "human_ref_b", "labels", "1", "0"),  # SHP
    ("response_0", "response_1", "better_response_id", "0", "1"),  # PKU-SafeRLHF
    ("response_1", "response_2", "overall_preference", "-3 -2 -1", "1 2 3"),  # HelpSteer3
    ("conversation_a", "conversation_b", "winner", "model_a", "model_b"),  # Chatbot Arena
    ("response_a", "response_b", "winner", "model_a", "model_b"),
)
_REPLY_MARK = "\n\nAssistant:"


def pairs(fields: Fields, wanted: Wanted) -> Draft | None:
    draft = Draft("preference pairs")
    sides = _sides(draft, fields, wanted)
    if sides is None:
        return None
    draft.use("better and worse reply", *sides, *sides[0].also)
    rest = fields.without(*draft.used)
    if all(side.holds(_is_transcript) for side in sides):
        sides = _split_transcripts(draft, *sides)
    elif all(side.holds(_is_dialogue) for side in sides) and not wanted.prompt:
        if system := rest.named("system", "system_prompt", test=shapes.is_text):
            raise UnsureError(
                f"Cannot tell whether the dialogues already hold `{system.name}`.",
                "Give the question's field with --prompt.",
            )
        draft.reasons.append("prompt: the turns that the two dialogues share")
    elif question := find_question(rest, wanted, "history", "conversations"):
        question.add_to(draft)
        require_whole_prompt(draft, rest, question)
    else:
        raise UnsureError(
            f"{listed(sides)} are a pair of replies, but no field is plainly their prompt.",
            "Give --prompt.",
        )
    draft.keys["preference"] = {"chosen": sides[0].reference, "rejected": sides[1].reference}
    return draft


def _sides(draft: Draft, fields: Fields, wanted: Wanted) -> tuple[Field, Field] | None:
    if wanted.answers:
        return (wanted.answers[0], wanted.answers[1]) if len(wanted.answers) == 2 else None
    for better_key, worse_key in _SIDES:
        better, worse = fields.named(better_key), fields.named(worse_key)
        if better and worse and all(map(_holds_replies, (better, worse))):
            return better, worse
    for *keys, for_first, for_second in _PICKED:
        first, second, picker = map(fields.named, keys)
        if first and second and picker:
            return _picked(draft, first, second, picker, for_first.split(), for_second.split())
    return best_and_worst(draft, fields, wanted)


def _holds_replies(field: Field) -> bool:
    is_flag = field.holds(lambda value: re.fullmatch(r"(?i)true|false|[01]", text_of(value)))
    is_whole = field.holds(lambda v: shapes.is_messages(v) or shapes.is_message(v))
    return is_whole or (field.holds(shapes.is_scalar) and not is_flag)


def _picked(
    draft: Draft,
    first: Field,
    second: Field,
    picker: Field,
    for_first: list[str],
    for_second: list[str],
) -> tuple[Field, Field]:
    values = for_first + for_second
    pick = f"{picker.stored} | default('') | string"
    decided = sum(text_of(value) in values for value in picker.values) / len(picker.values)
    draft.keep(f"{pick} in {values}", decided, "prefer neither reply", always=True)

    def side(taken: Field, other: Field) -> Field:
        expression = f"{taken.stored} if {pick} in {for_first} else {other.stored}"
        return taken.derived(expression, lambda value: value).reading(picker)

    return side(first, second), side(second, first)


def _is_dialogue(value: object) -> bool:
    return shapes.is_messages(value) and any(map(shapes.is_from_user, value))


def _is_transcript(value: object) -> bool:
    return isinstance(value, str) and value.lstrip().startswith("Human:") and _REPLY_MARK in value


def _split_transcripts(draft: Draft, better: Field, worse: Field) -> tuple[Field, Field]:
    """Anthropic's hh-rlhf has each side as one text, with the prompt in front."""

    def piece(field: Field, at: int) -> Field:
        expression = f"{field.stored}.rpartition({literal(_REPLY_MARK)})[{at}]"
        return field.derived(expression, lambda text: str(text).rpartition(_REPLY_MARK)[at])

    heads = piece(better, 0), piece(worse, 0)
    same = sum(a == b for a, b in zip(*(head.values for head in heads), strict=True))
    condition = f"{heads[0].stored} == {heads[1].stored}"
    draft.conditions.append(condition)
    draft.reasons.append(
        f"prompt: all before the last 'Assistant:', where both sides share it, as "
        f"{same / len(better.values):.1%} of the sample do"
    )
    draft.keys["prompt"] = heads[0].placeholder + _REPLY_MARK
    return piece(better, 2), piece(worse, 2)

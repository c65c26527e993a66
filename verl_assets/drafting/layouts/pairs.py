"""Preference pairs: a better and a worse reply, named so, ranked, or picked by a third field."""

import re

from verl_assets.drafting import shapes
from verl_assets.drafting.draft import Draft, UnsureError, Wanted, listed
from verl_assets.drafting.fields import Field, Fields, key_of, literal
from verl_assets.drafting.layouts.ranked import best_and_worst
from verl_assets.drafting.layouts.verdicts import better_and_worse, holds_replies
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
_SCORE = re.compile(r"score|rating|reward|rank")
_REPLY_MARK = "\n\nAssistant:"


def pairs(fields: Fields, wanted: Wanted) -> Draft | None:
    draft = Draft("preference pairs")
    sides = _sides(draft, fields, wanted)
    if sides is None:
        return None
    draft.use("better and worse reply", *sides)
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
    else:
        raise UnsureError(
            f"{listed(sides)} are a pair of replies, but no field is plainly their prompt.",
            "Give --prompt.",
        )
    draft.keys["preference"] = {"chosen": sides[0].reference, "rejected": sides[1].reference}
    return draft


def _sides(draft: Draft, fields: Fields, wanted: Wanted) -> tuple[Field, Field] | None:
    if len(wanted.answers) == 2:
        return _agreeing(draft, fields, *wanted.answers)
    for better_key, worse_key in () if wanted.answer else _SIDES:
        better, worse = fields.named(better_key), fields.named(worse_key)
        if better and worse and all(map(holds_replies, (better, worse))):
            return _agreeing(draft, fields, better, worse)
    picked = better_and_worse(draft, fields, wanted)
    return picked or (None if wanted.answer else best_and_worst(draft, fields, wanted))


def _agreeing(draft: Draft, fields: Fields, better: Field, worse: Field) -> tuple[Field, Field]:
    """Keeps only the pairs whose own scores, such as `score_chosen`, favour the better side."""
    won, lost = (
        {*one.key.split("_")} - {*other.key.split("_")}
        for one, other in ((better, worse), (worse, better))
    )
    scores = [f for f in fields.every if _SCORE.search(f.key) and f.holds(shapes.is_number)]
    by_words = {frozenset(key_of(field.name).split("_")): field for field in scores}
    for words, high in by_words.items():
        if won and won <= words and (low := by_words.get(words - won | lost)):
            high, low = (low, high) if "rank" in words else (high, low)
            pairs = zip(
                map(shapes.number, high.values), map(shapes.number, low.values), strict=True
            )
            against = sum(a is not None and b is not None and a <= b for a, b in pairs)
            unscored = [f"not ({field.presence})" for field in (high, low) if field.has_gaps]
            condition = " or ".join([*unscored, f"{high.stored} | float > {low.stored} | float"])
            draft.filter(
                condition,
                1 - against / fields.size,
                f"tie or favour {worse.name} by their own scores",
            )
            draft.use("scores", high, low)
            break
    return better, worse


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
    draft.filter(condition, same / len(better.values), "differ before their last reply")
    draft.reasons.append("prompt: all before the last 'Assistant:'")
    draft.keys["prompt"] = heads[0].placeholder + _REPLY_MARK
    return piece(better, 2), piece(worse, 2)

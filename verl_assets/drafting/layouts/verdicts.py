"""Two replies, such as `response_a` and `response_b`, and what says which is the better."""

import re

from verl_assets.drafting import shapes
from verl_assets.drafting.draft import Draft, UnsureError, Wanted, listed
from verl_assets.drafting.fields import Field, Fields, key_of, text_of

_REPLIES = re.compile(
    r"(?:model_|assistant_)?(?:[a012]_)?"
    r"(?:response|output|completion|reply|conversation|summary|generation|candidate|human_ref"
    r"|answer|solution|text)(?:_text|_model)?(?:_[a01])?"
)
_SCORES = re.compile(r"score|rating|reward|winner")
_VERDICTS = (
    *("better_response_id", "overall_preference", "preference", "human_preference", "preferred"),
    *("preferred_response", "winner", "verdict", "better", "best", "judgment", "judgement"),
    *("preference_strength", "vote", "chosen"),
)
_LABELS = ("label", "labels", "gold_label", "gold", "choice")
"""Beside `answer_a` and `answer_b`, these pick an option of a multiple-choice question."""
_TIE = re.compile(r"=|tie|both|neither|equal|same|draw|none|unsure")
_SIDES = {"a": 0, "first": 0, "left": 0, "b": 1, "second": 1, "right": 1}

Sides = tuple[list[str], list[str]]
"""The verdicts that favour the first reply, and those that favour the second."""


def better_and_worse(draft: Draft, fields: Fields, wanted: Wanted) -> tuple[Field, Field] | None:
    replies = _replies(fields)
    if not replies or all(reply.name in (wanted.prompt or "") for reply in replies):
        return None  # a prompt that shows both asks the model for the verdict
    first, second = replies
    may_be_options = bool(re.search("answer|solution|^text", first.key))
    verdict = fields.named(*_VERDICTS, *(() if may_be_options else _LABELS), test=shapes.is_scalar)
    if wanted.answer and wanted.answer is not verdict:
        is_verdict = len(set(map(text_of, wanted.answer.filled))) <= 3 and not may_be_options
        if not is_verdict:
            return None
        verdict = wanted.answer
    if verdict:
        for_first, for_second = _sides(verdict, replies, wanted)
        said = f"{verdict.stored} | default('') | string | trim"
        decided = sum(text_of(value) in for_first + for_second for value in verdict.values)
        deciders, prefers_first = [verdict], f"{said} in {for_first}"
        prefers_one = f"{said} in {for_first + for_second}"
    elif not may_be_options and (deciders := _scores(fields)):
        one, other = (f"{score.stored} | float" for score in deciders)
        pairs = zip(*(map(shapes.number, score.values) for score in deciders), strict=True)
        decided = sum(a != b for a, b in pairs)
        prefers_first, prefers_one = f"{one} > {other}", f"{one} != {other}"
    else:
        return None
    draft.filter(prefers_one, decided / fields.size, "prefer neither reply")
    draft.use("verdict", *deciders)
    draft.reasons.append(f"pair: {first.name} is the better where {prefers_first}")

    def side(taken: Field, other: Field) -> Field:
        expression = f"{taken.stored} if {prefers_first} else {other.stored}"
        return taken.derived(expression, lambda value: value)

    return side(first, second), side(second, first)


def _replies(fields: Fields) -> list[Field]:
    found = (fields.series(field) for field in fields.top if _REPLIES.fullmatch(field.key))
    return next((two for two in found if len(two) == 2 and all(map(holds_replies, two))), [])


def holds_replies(field: Field) -> bool:
    is_flag = field.holds(lambda value: re.fullmatch(r"(?i)true|false|[01]", text_of(value)))
    is_whole = field.holds(lambda v: shapes.is_messages(v) or shapes.is_message(v))
    return is_whole or (field.holds(shapes.is_scalar) and not is_flag)


def _scores(fields: Fields) -> list[Field]:
    found = (fields.series(field) for field in fields.top if _SCORES.search(field.key))
    pairs = [two for two in found if len(two) == 2 and all(f.holds(shapes.is_number) for f in two)]
    return pairs[0] if pairs else []


def _sides(verdict: Field, replies: list[Field], wanted: Wanted) -> Sides:
    said = sorted(set(map(text_of, verdict.filled)))
    marks = [reply.mark for reply in replies]
    if all(map(shapes.is_number, said)):
        numbers = {text: shapes.number(text) for text in said}
        first, second = _numbers(verdict, set(numbers.values()), replies, wanted)
        sides = {
            text: 0 if n in first else 1 if n in second else None for text, n in numbers.items()
        }
    else:
        sides = {text: _side(text, marks) for text in said if not _TIE.search(text.casefold())}
        if not sides or None in sides.values():
            raise UnsureError(
                f"`{verdict.name}` seems to pick one of {listed(replies)}, but its values do not "
                "say which.",
                "Write a recipe whose `preference` picks the better reply and the worse one.",
            )
    return [text for text in sides if sides[text] == 0], [
        text for text in sides if sides[text] == 1
    ]


def _side(text: str, marks: list[str]) -> int | None:
    """For a verdict such as `B`, `model_a`, `Output (2)` or `B>>A`."""
    winner = text.rpartition("<")[2].partition(">")[0]
    known = _SIDES | {mark: side for side, mark in enumerate(marks)}
    sides = {known[word] for word in key_of(winner).split("_") if word in known}
    return sides.pop() if len(sides) == 1 and "worse" not in text else None


def _numbers(
    verdict: Field, found: set[float | None], replies: list[Field], wanted: Wanted
) -> tuple[list[int], list[int]]:
    """The numbers that stand for each reply. 1 may be the first, the second, or a win of either."""
    if wanted.first_choice is not None:
        return [wanted.first_choice], [wanted.first_choice + 1]
    if replies[0].key == "human_ref_a":  # SHP
        return [1], [0]
    if verdict.key in ("overall_preference", "preference_strength"):  # HelpSteer
        return [-3, -2, -1], [1, 2, 3]
    if replies[0].mark == "0" and found <= {0, 1}:
        return [0], [1]
    if replies[0].mark != "0" and found <= {1, 1.5, 2} and (2 in found or replies[0].mark == "1"):
        return [1], [2]
    raise UnsureError(
        f"`{verdict.name}` picks one of {listed(replies)} by a number, and it is unclear which.",
        f"Give --first-choice with the number that stands for `{replies[0].name}`. The next "
        "number then stands for the other, and any else for a tie.",
    )

"""Several replies to a prompt, each with a rank or a score, as in Nectar and UltraFeedback."""

from collections.abc import Callable
from typing import Any

from verl_assets.drafting import names, shapes
from verl_assets.drafting.draft import Draft, UnsureError, Wanted
from verl_assets.drafting.fields import Field, Fields, literal, text_of

_LISTS = ("completions", "responses", "answers", "replies", "generations")
_TEXTS = ("response", "answer", "completion", "text", "content")
_GRADES = ("rank", "fine-grained_score", "overall_score", "pm_score", "score", "rating", "reward")


def best_and_worst(draft: Draft, fields: Fields, wanted: Wanted) -> tuple[Field, Field] | None:
    replies = fields.named(*_LISTS, test=shapes.is_list_of)
    if replies is None or replies.share(shapes.is_list_of) < 1:
        return None
    items = [item for value in replies.filled for item in value]
    text, grade = replies.shared_key(_TEXTS), replies.shared_key(_GRADES)
    if not (text and grade and shapes.is_list_of(items, text, grade)):
        return None
    if replies.share(lambda value: len(value) > 1) < 0.5:
        return None
    if not wanted.kind and any(map(_may_grade, fields.without(replies).every)):
        return None
    if sum(shapes.is_prose(item[text]) for item in items) < len(items) / 2:
        return None  # short answers with weights are all accepted ones
    if not all(isinstance(item[grade], int | float | None) for item in items):
        raise UnsureError(
            f"The replies in `{replies.name}` have a `{grade}` that is not stored as a number.",
            "Write a recipe whose `preference` picks the better reply and the worse one.",
        )
    graded = f"({replies.expression} or []) | selectattr({literal(grade)}, 'number')"
    differing = sum(len({i[grade] for i in value} - {None}) > 1 for value in replies.filled)
    draft.keep(
        f"{graded} | unique(attribute={literal(grade)}) | list | length > 1",
        differing / fields.size,
        f"have no two replies that differ in {grade}",
        always=True,
    )

    def extreme(name: str, pick: Callable[..., Any]) -> Field:
        def read(value: list[dict[str, Any]]) -> Any:
            known = [item for item in value if item[grade] is not None]
            return pick(known, key=lambda item: item[grade])[text] if known else None

        picked = f"{graded} | {name}(attribute={literal(grade)})"
        return replies.derived(f"({picked})[{literal(text)}]", read)

    lowest, highest = extreme("min", min), extreme("max", max)
    best = "minimum" if grade == "rank" else "maximum"
    draft.reasons.append(f"pair: the reply with the {best} {grade} is the better")
    return (lowest, highest) if best == "minimum" else (highest, lowest)


def _may_grade(field: Field) -> bool:
    """Beside an answer or tests, replies are a model's attempts, and the rows are for RL.

    UltraFeedback's `correct_answers` holds the word None in nearly every row.
    """
    is_named = field.key in (*names.ANSWERS, *names.SOLUTIONS) or "test" in field.key
    return is_named and field.share(lambda value: text_of(value) != "None") >= 0.5

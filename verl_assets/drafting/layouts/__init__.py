"""The layouts that people publish, each a function from a sample to a draft.

A layout gives None for data that is not its own, and raises UnsureError for data that is its own
but can be read in several ways. To add one, write the function and list it here.
"""

from collections.abc import Callable

from verl_assets.drafting.ambiguity import require_whole_prompt
from verl_assets.drafting.draft import Draft, UnsureError, Wanted
from verl_assets.drafting.fields import Fields
from verl_assets.drafting.layouts import (
    answers,
    calls,
    choice,
    code,
    judged,
    labels,
    pairs,
    replies,
    sql,
    tasks,
    verl,
)

Layout = Callable[[Fields, Wanted], Draft | None]

LAYOUTS: tuple[tuple[str, Layout], ...] = (
    ("preference", pairs.pairs),
    ("rl", verl.verl_rows),
    ("rl", tasks.reasoning_gym),
    ("rl", tasks.constraints),
    ("rl", tasks.constraints_in_one_field),
    ("rl", code.programs),
    ("rl", calls.graded_calls),
    ("rl", sql.graded_queries),
    ("rl sft", sql.queries_to_imitate),
    ("rl", judged.rubrics),
    ("rl", choice.multiple_choice),
    ("rl", labels.labelled_texts),
    ("sft", calls.calls_to_imitate),
    ("rl", answers.question_and_answer),
    ("sft", replies.dialogues),
    ("sft", replies.prompt_and_reply),
    ("sft", replies.dialogues_without_roles),
    ("rl", judged.no_rule),
)
"""Each with the values of --kind under which it is tried. The first that fits is taken."""


def draft_of(fields: Fields, wanted: Wanted) -> Draft:
    layouts = [layout for kinds, layout in LAYOUTS if (wanted.kind or "") in kinds]
    for layout in [judged.rubrics, judged.chosen_reward] if wanted.reward else layouts:
        if draft := layout(fields, wanted):
            require_whole_prompt(draft, fields, wanted)
            return draft
    if wanted.kind == "preference":
        raise UnsureError(
            "Cannot tell which fields hold the prompt, the better reply and the worse one.",
            "Give --answer twice: the better reply first.",
        )
    raise UnsureError("Cannot tell which field holds the prompt and which the answer.")

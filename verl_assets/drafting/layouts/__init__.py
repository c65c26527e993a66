"""The layouts that people publish, each a function from a sample to a draft.

A layout gives None for data that is not its own, and raises UnsureError for data that is its own
but can be read in several ways. To add one, write the function and list it here.
"""

from collections.abc import Callable

from verl_assets.drafting.draft import Draft, UnsureError, Wanted
from verl_assets.drafting.fields import Fields
from verl_assets.drafting.layouts import answers, choice, code, pairs, replies, tasks, verl

Layout = Callable[[Fields, Wanted], Draft | None]

LAYOUTS: tuple[tuple[str, Layout], ...] = (
    ("preference", pairs.pairs),
    ("rl", verl.verl_rows),
    ("rl", tasks.reasoning_gym),
    ("rl", tasks.constraints),
    ("rl", code.programs),
    ("rl", choice.multiple_choice),
    ("sft", replies.prompt_and_calls),
    ("rl", answers.question_and_answer),
    ("sft", replies.dialogues),
    ("sft", replies.prompt_and_reply),
    ("sft", replies.dialogues_without_roles),
    ("rl", answers.prompts_alone),
)
"""With the kind that each gives. The first that fits is taken."""


def draft_of(fields: Fields, wanted: Wanted) -> Draft:
    for kind, layout in LAYOUTS:
        if wanted.kind in (None, kind) and (draft := layout(fields, wanted)):
            return draft
    if wanted.kind == "preference":
        raise UnsureError(
            "Cannot tell which fields hold the prompt, the better reply and the worse one.",
            "Give --answer twice: the better reply first.",
        )
    raise UnsureError("Cannot tell which field holds the prompt and which the answer.")

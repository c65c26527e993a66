"""Each row's question, for a scorer that reads it. verl gives a reward no prompt."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from verl_assets.recipe.model import Recipe
from verl_assets.records.lists import items, joined, lengths


def question_reader(recipe: Recipe) -> Callable[[pa.Array], pa.Array] | None:
    """From prompts to `extra_info.question`. None if nothing reads it, or the recipe gives it."""
    reward = recipe.reward
    if reward is None or recipe.kind != "rl" or "question" in recipe.extra_info:
        return None
    scorer = reward.resolved_scorer
    if reward.second_opinion or (scorer.reads_dialogue and not reward.function):
        return dialogues
    is_read = scorer.reads_question and reward.implementation == "ours" and not reward.function
    return last_user_messages if is_read and "question" not in scorer.extra_info else None


def last_user_messages(prompts: pa.Array) -> pa.Array:
    """Earlier ones are examples, whose formulas and units say nothing of this row."""
    is_user = pc.equal(items(prompts, "role"), "user").fill_null(False)
    places = np.flatnonzero(is_user.to_numpy(zero_copy_only=False))
    last = np.full(len(prompts), -1)
    np.maximum.at(last, np.repeat(np.arange(len(prompts)), lengths(prompts))[places], places)
    return items(prompts, "content").take(pa.array(last, mask=last < 0)).fill_null("")


def dialogues(prompts: pa.Array) -> pa.Array:
    """A lone message as it is, and several each after the name of its role."""
    texts = items(prompts, "content")
    spoken = pc.binary_join_element_wise(items(prompts, "role"), texts, ": ")
    is_alone = pa.array(lengths(prompts) == 1)
    return pc.if_else(is_alone, joined(prompts, texts, ""), joined(prompts, spoken, "\n\n"))

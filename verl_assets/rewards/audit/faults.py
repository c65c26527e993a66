"""What the audit can find wrong with a row, and the words that it reports it in."""

from typing import NamedTuple

from verl_assets.errors import RowError

FAILURES = {
    "cannot_be_won": "a right reply does not get full reward",
    "won_by_wrong_reply": "a wrong reply gets full reward",
    "won_by_empty_reply": "an empty reply gets full reward",
    "reward_raised": "the reward function raises",
    "reward_timeout": "the reward function hangs",
    "reward_exited": "the reward function exits",
    "reward_result": "the reward function's result is not a score that verl takes",
    "reward_signature": "verl cannot call the reward function",
}
"""The reasons for which the audit rejects a row."""
UNPAID = "The model gets nothing for being right."


class Doubt(NamedTuple):
    """A warning on a row that is kept."""

    code: str
    fault: str
    effect: str
    fix: str


def doubt_for(failure: RowError) -> Doubt:
    effect = "Training would stop, or learn from a wrong reward."
    return Doubt(failure.reason, FAILURES[failure.reason], effect, "Mend the row or the function.")


def mispaid(cheat: str) -> Doubt:
    return Doubt(
        "won_by_wrong_reply",
        f"{cheat} gets full reward",
        "The model is paid for being wrong.",
        "Correct the reward function, give these rows stricter tests, or choose a stricter scorer.",
    )


def wrong_outscores_right(how: str) -> Doubt:
    return Doubt(
        "wrong_outscores_right",
        f"a wrong reply can score more than a right one: {how}",
        "The model gains more from the other terms than from being right.",
        "Lower their weights, so that together they count for less than being right.",
    )


WON_FOR_FREE = Doubt(
    "won_for_free",
    "a constant reply, such as 'x', a refusal or an empty result, gets full reward",
    "The model is paid without doing the task.",
    "`verl-assets show` gives the reply. Drop such rows, or make the reward ask for more.",
)
COPIED_FORMULA = Doubt(
    "answer_in_prompt",
    "a copy of the question's own formula gets full reward",
    "The model is paid for copying.",
    "Use a scorer that sees the question, such as `math_verify`, or drop such rows.",
)
COPIED_PROMPT = Doubt(
    "answer_in_prompt",
    "repeating the prompt gets full reward",
    "The model is paid for copying.",
    "Take the answer out of the prompt.",
)
MADE_UP_REPLY = mispaid("a made-up reply")._replace(
    fix="If that is not meant, correct the function. `reward.wrong` makes sure of it."
)
UNEVEN_KEYS = Doubt(
    "reward_result",
    "the reward function's results do not all have the same keys",
    "verl pads its metrics with nulls, and its older trainer fails.",
    "Return the same keys for every reply.",
)

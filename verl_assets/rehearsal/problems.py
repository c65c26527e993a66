"""The problems that a rehearsal names: what each does to a job, and its fix."""

import re

from verl_assets.manifest import keys
from verl_assets.trainer.interpreter import TRL_CURE, TRL_EFFECT

_REBUILD = "Build the export again"
_FAILS = "Every such rollout fails."

PROBLEMS = {
    "unusable_trl": (TRL_EFFECT, TRL_CURE),
    "no_batch": ("verl takes no step.", f"Lower {keys.BATCH}, or build the export again."),
    "bad_settings": ("verl stops as it starts.", "Correct the setting that it names."),
    "unreadable": ("verl stops as it loads the data.", "Run `verl-assets check` on the files."),
    "prompt_cut": (
        "verl cuts off its beginning, and trains on the rest.",
        f"{_REBUILD} with --model, or raise {keys.PROMPT_LENGTH}.",
    ),
    "prompt_dropped": (
        "verl's filter leaves the row out: it is too long, or the chat template refuses it.",
        f"{_REBUILD} with --model, or raise {keys.PROMPT_LENGTH}.",
    ),
    "reply_cut": ("The reward sees only its beginning.", f"Raise {keys.RESPONSE_LENGTH}."),
    "row_too_long": (
        "verl raises, or cuts the row if data.truncation says so.",
        f"{_REBUILD} with --model, or raise the setting.",
    ),
    "needs_processor": (_FAILS, "Give --model a model that takes this medium."),
    "agent_mismatch": (
        _FAILS,
        "Give every row an `agent_name` that verl knows, or combine the files in a `mix:`.",
    ),
    "rollout_failed": (_FAILS, "Run `verl-assets check` on the file, and try another model."),
    "tool_not_called": (
        "The model's call is taken for its final reply.",
        f"Leave {keys.AGENT_LOOP} and {keys.TOOL_PARSER} as `launch` sets them.",
    ),
    "unknown_tool": (
        'The model is told "Unknown function", and training goes on.',
        f"Ship it with the recipe's `toolbox`, or set {keys.OWN_TOOLS}.",
    ),
    "tool_failed": (
        "The model gets the error in place of a result, and training goes on.",
        "Correct the tool or its service. To choose its arguments, list them in `EXAMPLES`.",
    ),
    "tools_not_shown": (
        "The model learns of them only from the prompt's own words.",
        "Train a model whose chat template takes tools.",
    ),
    "unknown_data_source": (_FAILS, f"Set {keys.REWARD_PATH}, or give the recipe a scorer."),
    "reward_signature": (
        _FAILS,
        "verl calls by keyword: name them data_source, solution_str, ground_truth and extra_info.",
    ),
    "reward_raised": (_FAILS, "Correct the function, and build the export again."),
    "reward_result": (
        "verl fails the rollout, or stops at validation.",
        "Return a number, or a flat mapping with `score`.",
    ),
    "reward_timeout": (
        "The job waits for ever.",
        "Look for a lock or semaphore that threads share, or raise --timeout.",
    ),
    "reward_exited": ("A worker dies, and the job with it.", "Correct the function or the tool."),
    "sandbox_failed": (
        "Programs cannot be scored, so the job learns nothing right from them.",
        f"Start the service, correct {keys.SANDBOX}, or lower its `max_concurrent`.",
    ),
    "service_failed": (
        "verl leaves such replies out, and trains on the rest.",
        "Start the judge or service that the reward calls, or correct its address.",
    ),
    "cannot_be_won": (
        "The model gets no credit for being right.",
        "Correct the function or the ground truth. `reward.reply` gives the reply format.",
    ),
    "won_by_wrong_reply": ("The model is paid for being wrong.", "Correct the function."),
    "chat_template_error": (
        "verl's sanity check raises.",
        "Use a template that renders a message alike wherever it stands, or accept verl's "
        "rendering with data.ignore_input_ids_mismatch=True.",
    ),
    "no_response": ("verl has no token to compute a loss on.", "Add the reply to learn from."),
    "not_rehearsed": ("It is untested.", ""),
}

_CAUSES = (
    (r"Agent loop .* not registered", "agent_mismatch"),
    (r"Reward function is not implemented", "unknown_data_source"),
    (r"processor is needed|require a Continuous Token builder", "needs_processor"),
    (r"the sandbox failed", "sandbox_failed"),
    (r"^UnscoredError", "service_failed"),
    (r"Multimodal prompt produced", "prompt_cut"),
    (r"ignore_input_ids_mismatch", "chat_template_error"),
)
_BAD_CALL = r"TypeError: .*(unexpected keyword argument|required positional argument)"
_BY_STEP = {
    "configuration": "bad_settings",
    "dataset": "unreadable",
    "tools": "tool_failed",
    "reward": "reward_raised",
    "result": "reward_result",
    "validation": "reward_result",
}


def code_of(step: str, error: str) -> str:
    """The problem behind an error that verl raised in a step."""
    if step == "reward" and re.match(_BAD_CALL, error):
        return "reward_signature"
    if step == "reward" and error == "KeyError: 'score'":
        return "reward_result"
    known = (code for pattern, code in _CAUSES if re.search(pattern, error))
    return next(known, _BY_STEP.get(step, "rollout_failed"))

"""What an RL job needs besides its data's settings: algorithm, engine, lengths, tools and sizes."""

import math
import os
import re
from collections.abc import Sequence
from pathlib import Path

from verl_assets.digests import file_sha256
from verl_assets.manifest import keys
from verl_assets.manifest.model import REWARD
from verl_assets.masking import redact
from verl_assets.trainer import releases
from verl_assets.trainer.batches import REPLIES, BatchSizeError, RlSizes, rl_sizes
from verl_assets.trainer.local_export import LocalExport
from verl_assets.trainer.plan import LaunchPlan
from verl_assets.trainer.policy import RESPONSE_TOKENS, Policy
from verl_assets.trainer.settings import room_for

ESTIMATORS = {"grpo": "grpo", "ppo": "gae"}
ENGINES = ("vllm", "sglang")
ESTIMATOR = "algorithm.adv_estimator"
THINKING_OPENED = keys.REWARD_ARGUMENT + "opens_thinking"
_ACTOR, _ROLLOUT = "actor_rollout_ref.actor", "actor_rollout_ref.rollout"
_ENGINE_GPUS = f"{_ROLLOUT}.tensor_model_parallel_size"
_SECRET_NAME = re.compile(r"KEY|TOKEN|SECRET|PASSWORD|CREDENTIAL", re.IGNORECASE)
_GROUP = 8
_WORKERS = 8
_WEIGHT_BYTES_PER_GPU = 20e9
_LONG_CONTEXT = 65536


def has_critic(plan: LaunchPlan) -> bool:
    enabled = plan.value("critic.enable")
    return bool(plan.value(ESTIMATOR) == "gae" if enabled is None else enabled)


def add_algorithm(plan: LaunchPlan, algorithm: str, engine: str, policy: Policy) -> None:
    gpus = plan.count(keys.GPUS)
    plan.settings |= {
        ESTIMATOR: ESTIMATORS[algorithm],
        f"{_ACTOR}.optim.lr": 1e-6,
        keys.DYNAMIC_BATCH: True,
        f"{_ROLLOUT}.name": engine,
        _ENGINE_GPUS: _engine_gpus(policy, gpus),
        **plan.release.rl_settings,
    }
    if has_critic(plan):
        plan.settings |= {"critic.model.path": plan.value(keys.MODEL), "critic.optim.lr": 1e-5}
    if plan.value(keys.REWARD_MODEL):
        plan.require(releases.SERVED_REWARD_MODEL)
        plan.settings["reward.reward_model.rollout.tensor_model_parallel_size"] = math.gcd(gpus, 2)
    for key in (_ENGINE_GPUS, f"{_ACTOR}.ulysses_sequence_parallel_size"):
        if (ranks := gpus * plan.count(keys.NODES)) % plan.count(key, 1):
            plan.refuse("bad_settings", f"{key} must divide the {ranks} GPUs.")


def _engine_gpus(policy: Policy, gpus: int) -> int:
    """Spread the engine's copy of a large model over as few GPUs of a node as hold it."""
    whole = math.gcd(gpus, policy.attention_heads or 1)
    sizes = [size for size in (1, 2, 4, 8) if whole % size == 0]
    return next((s for s in sizes if policy.weight_bytes <= s * _WEIGHT_BYTES_PER_GPU), sizes[-1])


def add_rl(plan: LaunchPlan, exports: Sequence[LocalExport], policy: Policy, rows: int) -> None:
    """Add all that follows once the algorithm is chosen."""
    add_lengths(plan, exports, policy)
    add_reward(plan, exports, policy)
    add_tools(plan, policy)
    add_sizes(plan, rows)
    for key in [key for key in plan.unmet if key.startswith(keys.VARIABLE)]:
        _pass_on_variable(plan, key)
    if plan.settings.get(keys.VAL_ONLY) and plan.value(keys.VAL_ONLY):
        plan.notes.append("There is no training split, so the job only evaluates the model.")
    if (nodes := plan.count(keys.NODES)) > 1:
        plan.notes.append(
            f"Start Ray on all {nodes} nodes, and run this on the head. Every node must see these "
            "paths."
        )


def _pass_on_variable(plan: LaunchPlan, key: str) -> None:
    """A need is met by a variable of this shell. A secret one is never printed."""
    name = key.removeprefix(keys.VARIABLE)
    if not (value := os.environ.get(name)) or key.lstrip("+") in plan.given:
        return
    if _SECRET_NAME.search(name) or redact(value) != value:
        del plan.needs[key]
        plan.notes.append(f"Set {name} wherever Ray is started. Its value is not shown here.")
    else:
        plan.settings[key] = value


def add_lengths(plan: LaunchPlan, exports: Sequence[LocalExport], policy: Policy) -> None:
    prompt, context = plan.count(keys.PROMPT_LENGTH, 512), policy.context_tokens
    is_chosen = plan.settings.get(keys.RESPONSE_LENGTH, RESPONSE_TOKENS) != RESPONSE_TOKENS or any(
        "max_response_tokens" in export.manifest.recipe for export in exports
    )
    if not is_chosen:
        plan.settings[keys.RESPONSE_LENGTH] = policy.response_tokens
        if context:  # the prompt's limit may be a generous bound, so it gets at most half
            room = max(context - prompt, context // 2)
            plan.settings[keys.RESPONSE_LENGTH] = min(policy.response_tokens, room)
    reply = plan.count(keys.RESPONSE_LENGTH)
    sequence = prompt + reply
    plan.settings |= room_for(sequence, keys.TOKENS_PER_GPU, keys.CRITIC_TOKENS_PER_GPU)
    if plan.value(keys.DYNAMIC_BATCH) and plan.count(keys.TOKENS_PER_GPU, sequence) < sequence:
        least = f"the {sequence:,} tokens of a prompt and its reply"
        plan.refuse("row_too_long", f"{keys.TOKENS_PER_GPU} must be at least {least}.")
    if context and sequence > context:
        plan.require(releases.SHORT_CONTEXT)
        plan.notes.append(
            f"A prompt may have {prompt:,} tokens and its reply {reply:,}, but the model's context "
            f"is {context:,}. verl ends a reply there."
        )
    elif context and context > _LONG_CONTEXT:
        # An engine refuses to start unless its cache holds one sequence of this length.
        plan.settings[f"{_ROLLOUT}.max_model_len"] = max(sequence, _LONG_CONTEXT // 2)


def add_reward(plan: LaunchPlan, exports: Sequence[LocalExport], policy: Policy) -> None:
    routes = [route for export in exports for route in export.manifest.routes.values()]
    shipped = {export.sha256(REWARD) for export in exports}
    if keys.REWARD_PATH in plan.given and _sha256(str(plan.value(keys.REWARD_PATH))) not in shipped:
        # The user's own function may take none of the arguments that ours does.
        for held in (plan.settings, plan.needs):
            for key in [key for key in held if key.startswith(keys.REWARD_ARGUMENT)]:
                del held[key]
        return
    if policy.template and policy.template.opens_thinking and routes:
        plan.settings[THINKING_OPENED] = True
    elif policy.template and policy.template.opens_thinking and keys.REWARD_PATH in plan.settings:
        plan.warn(
            "The chat template writes <think> itself, and the reward of this older export cannot "
            "be told so. Build the export again."
        )
    if any(route.cost == "paid" for route in routes):
        plan.notes.append("If the judge needs a key, set OPENAI_API_KEY wherever Ray is started.")
        if plan.release.lacks(releases.ASYNC_REWARD):
            plan.settings[keys.REWARD_NAME] = "compute_score_blocking"
    if keys.SANDBOX_ARGUMENT in plan.settings and not plan.value(keys.SANDBOX):
        plan.notes.append(
            "The model's programs run on the trainer's machines. To run them in Sandbox Fusion, "
            f"add {plan.release.spelled(keys.SANDBOX)}=URL."
        )


def _sha256(path: str) -> str:
    try:
        return file_sha256(Path(path).expanduser())
    except OSError:
        return ""


def add_tools(plan: LaunchPlan, policy: Policy) -> None:
    if plan.value(keys.SHIPPED_TOOLS):
        plan.require(releases.SHIPPED_TOOLS)
    if not (plan.value(keys.SHIPPED_TOOLS) or plan.value(keys.OWN_TOOLS)):
        return
    template, choose = policy.template, f"name a parser with {keys.TOOL_PARSER}=NAME"
    if keys.TOOL_PARSER in plan.given or (template and template.tool_parser):
        plan.settings[keys.TOOL_PARSER] = template and template.tool_parser
        plan.require(releases.parser_feature(str(plan.value(keys.TOOL_PARSER))))
    elif not template:
        unknown = "Without the model's chat template, the format of its tool calls is not known."
        plan.refuse("tool_not_called", f"{unknown} Make the model readable here, or {choose}.")
    elif template.writes_calls:
        unread = "None of verl's parsers reads the tool calls that this chat template writes."
        plan.refuse("tool_not_called", f"{unread} Train another model, or {choose}.")
    else:
        plan.settings[keys.TOOL_PARSER] = "hermes"
        plan.warn(
            "The model's chat template has no tools, so the model learns of them only from the "
            "prompt's own words. Calls are read in the format `hermes`.",
            "tools_not_shown",
        )


def add_sizes(plan: LaunchPlan, rows: int) -> None:
    ranks = plan.count(keys.GPUS) * plan.count(keys.NODES)
    shares = ranks if plan.value(keys.DYNAMIC_BATCH) else ranks * _add_micro_batches(plan)
    given = RlSizes(*map(plan.given_count, (keys.BATCH, keys.MINI_BATCH, REPLIES)))
    try:
        sizes = rl_sizes(rows, shares, 1 if has_critic(plan) else _GROUP, given)
    except BatchSizeError as error:
        plan.refuse("no_batch", str(error))
        return
    plan.settings |= dict(zip((keys.BATCH, keys.MINI_BATCH, REPLIES), sizes, strict=True))
    if sizes.replies == 1 and plan.value(ESTIMATOR) == "grpo":
        plan.warn(f"With {REPLIES}=1, GRPO has no group of replies to compare.")
    # Before 0.9, a batch's replies are cut into equal parts for these workers too.
    if (workers := math.gcd(sizes.batch * sizes.replies, _WORKERS)) < _WORKERS:
        plan.settings[f"{_ROLLOUT}.agent.num_workers"] = workers
        if not plan.release.has_old_reward_keys:  # which had one worker
            plan.settings["reward.num_workers"] = workers


def _add_micro_batches(plan: LaunchPlan) -> int:
    """Without dynamic batches, verl demands these sizes. Return a multiple of them all."""
    names = [f"{_ACTOR}.ppo", f"{_ROLLOUT}.log_prob", "actor_rollout_ref.ref.log_prob"]
    names += ["critic.ppo"] * has_critic(plan)
    chosen = [f"{name}_micro_batch_size" for name in names]
    plan.settings |= {f"{key}_per_gpu": 1 for key in chosen if not plan.value(key)}
    return math.lcm(*(plan.count(f"{key}_per_gpu", 1) for key in chosen if ".ppo_" in key))

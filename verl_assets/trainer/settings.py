"""The settings that verl needs for an export, as a function of facts about it.

Files are named without a folder: `paths.located` adds that of each destination.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from verl_assets.manifest import keys
from verl_assets.manifest.model import DATASET, REWARD, TOOLS, File
from verl_assets.manifest.splits import split_roles
from verl_assets.trainer.batches import batch_sizes
from verl_assets.trainer.policy import RESPONSE_TOKENS

_LENGTH_STEP = 64
_TOOL_RESULT = "actor_rollout_ref.rollout.multi_turn.max_tool_response_length"
TOOL_RESULT_CHARACTERS = 2048
# verl's own defaults, which a setting never goes below.
_TOKENS_PER_GPU = {
    keys.TOKENS_PER_GPU: 16384,
    keys.CRITIC_TOKENS_PER_GPU: 32768,
    keys.SFT_TOKENS_PER_GPU: 8192,
}
_VERLS_LOOPS = {"single_turn_agent", "tool_agent"}

_REWARD_MODEL_NEEDS = {
    "reward.reward_model.model_path": "The reward model that scores these rows.",
    "reward.reward_model.rollout.name": "The engine that serves the reward model: vllm or sglang.",
}


@dataclass(frozen=True)
class ExportFacts:
    kind: str
    files: Mapping[str, File]
    longest: int = 0
    """No prompt has more tokens, tools and media included. For SFT, no dialogue has."""
    prompt_limit: int | None = None
    """The limit that the recipe has held its prompts to."""
    response_tokens: int = RESPONSE_TOKENS
    image_patch_size: int | None = None
    scored_by: str = "verl"
    """`verl`, `shipped` (reward.py), `model` or `trainer` (a function that the user brings)."""
    reward_needs: Mapping[str, str] = field(default_factory=dict)
    """The arguments of the shipped reward that only the user can give, and what each is."""
    counts_tokens: bool = False
    """Whether the shipped reward needs the model's tokenizer."""
    runs_code: bool = False
    needs_sandbox: bool = False
    """Whether that code would run unconfined without one."""
    ships_dataset: bool = False
    ships_tools: bool = False
    variables: Mapping[str, str] = field(default_factory=dict)
    """The environment variables that the shipped code reads, and what each is."""
    missing_tools: Sequence[str] = ()
    """Tools that rows name, and that the export does not ship."""
    agent_loops: Sequence[str] = ()
    """The values of the `agent_name` column."""
    has_interactions: bool = False
    is_ordered: bool = False

    @property
    def splits(self) -> dict[str, list[str]]:
        """The parquet files of each split that has rows."""
        names: dict[str, list[str]] = {}
        for name, file in self.files.items():
            if name.endswith(".parquet") and file.split and file.rows:
                names.setdefault(file.split, []).append(name)
        return names

    def rows(self, split: str) -> int:
        return sum(self.files[name].rows or 0 for name in self.splits[split])


@dataclass
class Job:
    """What to tell verl, what only the user can add, and what they should know."""

    verl: dict[str, Any] = field(default_factory=dict)
    needs: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def job_for(facts: ExportFacts) -> Job:
    job = Job()
    if not facts.splits:
        return job
    _data(facts, job)
    if facts.is_ordered and facts.kind == "rl":
        job.verl["data.shuffle"] = False
    elif facts.is_ordered:
        job.notes.append("verl's supervised trainer always shuffles, so the order is lost there.")
    if facts.ships_dataset:
        job.verl[keys.DATASET_CLASS] = DATASET
        job.verl["data.custom_cls.name"] = f"{facts.kind.upper()}Dataset"
    if facts.kind == "preference":
        job.notes.append(
            "verl 0.9.1 has no trainer for preference pairs. Its RMDataset loads these files."
        )
    elif facts.kind == "sft":
        job.verl[keys.SFT_LENGTH] = length = _rounded(facts.longest)
        job.verl |= room_for(length, keys.SFT_TOKENS_PER_GPU)
    else:
        _lengths(facts, job)
        _reward(facts, job)
        _tools(facts, job)
        job.needs |= {keys.VARIABLE + name: why for name, why in facts.variables.items()}
    return job


def _data(facts: ExportFacts, job: Job) -> None:
    train, held_out = split_roles(list(facts.splits))
    trained, validated = str(train or held_out), str(held_out or train)
    for key, split in ((keys.TRAIN_FILES, trained), (keys.VAL_FILES, validated)):
        names = facts.splits[split]
        job.verl[key] = names[0] if len(names) == 1 else names
    if facts.kind == "preference":
        return
    job.verl |= batch_sizes(facts.kind, facts.rows(trained))
    batch = job.verl[keys.BATCH]
    if held_out is None:
        job.verl |= {keys.VAL_ROWS: batch} | ({keys.VAL_FIRST: False} if facts.kind == "rl" else {})
        job.notes.append(
            f"There is no held-out split, so {keys.VAL_FILES} names training rows. "
            "To hold some out, set `source.test_size`."
        )
    elif train is None and facts.kind == "rl":
        job.verl[keys.VAL_ONLY] = True
        job.notes.append(
            f"There is no training split, so the job only evaluates. To train on {held_out}, "
            f"set {keys.VAL_ONLY}=False."
        )
    elif train is None:
        job.notes.append(f"There is no training split, so the job trains on {held_out}.")
    elif facts.kind == "sft" and facts.rows(held_out) < batch:
        job.notes.append(
            f"{held_out} has fewer rows than a batch, so verl reports no validation loss. "
            f"For one, lower {keys.BATCH} to {facts.rows(held_out):,} or less."
        )


def _rounded(tokens: int) -> int:
    return (tokens // _LENGTH_STEP + 1) * _LENGTH_STEP


def room_for(tokens: int, *names: str) -> dict[str, int]:
    """Raise each limit that is too low: verl fails on a sequence over a GPU's share of a batch."""
    return {key: tokens for key in names if tokens > _TOKENS_PER_GPU[key]}


def _lengths(facts: ExportFacts, job: Job) -> None:
    prompt = facts.prompt_limit or _rounded(facts.longest)
    job.verl |= {
        keys.PROMPT_LENGTH: prompt,
        keys.RESPONSE_LENGTH: facts.response_tokens,
        # Also where tokens were counted: the job may be run with another model.
        "data.filter_overlong_prompts": True,
        # Else verl demands micro-batch sizes, and a batch that the number of GPUs divides.
        keys.DYNAMIC_BATCH: True,
    }
    sequence = prompt + facts.response_tokens
    job.verl |= room_for(sequence, keys.TOKENS_PER_GPU, keys.CRITIC_TOKENS_PER_GPU)
    if facts.image_patch_size:
        job.verl[keys.PATCH_SIZE] = facts.image_patch_size


def _reward(facts: ExportFacts, job: Job) -> None:
    if facts.scored_by == "shipped":
        job.verl[keys.REWARD_PATH] = REWARD
        job.verl[keys.REWARD_NAME] = "compute_score"
    elif facts.scored_by == "trainer":
        job.needs[keys.REWARD_PATH] = (
            "Your file with `compute_score`: neither verl nor this export can score these rows."
        )
    if facts.counts_tokens:
        job.verl[keys.REWARD_ARGUMENT + "tokenizer"] = f"${{{keys.MODEL}}}"
    asked = dict(facts.reward_needs)
    # verl itself gives the reward this argument, when it serves a reward model.
    if asked.pop("reward_router_address", None) or facts.scored_by == "model":
        job.verl[keys.REWARD_MODEL] = True
        job.needs |= _REWARD_MODEL_NEEDS
    job.needs |= {keys.REWARD_ARGUMENT + name: why for name, why in asked.items()}
    if facts.needs_sandbox:
        job.needs[keys.SANDBOX] = (
            "A Sandbox Fusion service. With `null`, the model's code runs unconfined beside the "
            "trainer."
        )
    if facts.runs_code and facts.scored_by == "shipped":
        # verl gives its sandbox settings only to its own scorers.
        job.verl[keys.SANDBOX_ARGUMENT] = f"${{{keys.SANDBOX}}}"
        for name in ("memory_limit_mb", "max_concurrent"):
            job.verl[keys.REWARD_ARGUMENT + name] = f"${{reward.sandbox_fusion.{name}}}"


def _tools(facts: ExportFacts, job: Job) -> None:
    has_tools = bool(facts.ships_tools or facts.missing_tools)
    if has_tools or facts.has_interactions:
        job.verl[keys.MULTI_TURN] = True
    if has_tools:
        job.verl[keys.AGENT_LOOP] = "tool_agent"
        # verl's default keeps 256 characters of a tool's result.
        job.verl[_TOOL_RESULT] = TOOL_RESULT_CHARACTERS
    if facts.ships_tools:
        job.verl[keys.SHIPPED_TOOLS] = TOOLS
    if facts.missing_tools:
        job.needs[keys.OWN_TOOLS] = (
            f"Your tool configuration with {', '.join(facts.missing_tools)}. "
            "Or ship them with the recipe's `toolbox`."
        )
    elif "tool_agent" in facts.agent_loops and not has_tools:
        job.needs[keys.OWN_TOOLS] = "Your tool configuration: the rows ask for the tool loop."
    if unknown := sorted(set(facts.agent_loops) - _VERLS_LOOPS):
        job.needs["actor_rollout_ref.rollout.agent.agent_loop_config_path"] = (
            f"Your file that registers the agent loop {', '.join(unknown)}."
        )
    if facts.has_interactions:
        job.notes.append(
            "verl 0.9.1 has dropped interactions. The rows keep `interaction_kwargs` for earlier "
            "releases; in 0.9.1 nobody answers the model."
        )

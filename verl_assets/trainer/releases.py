"""The releases of verl that `launch` knows, and how each differs from the newest.

The rest of the package speaks the newest release's keys. A new release is one more row here.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from verl_assets.errors import RecipeError
from verl_assets.manifest import keys

# How the reward's keys began before 0.7.1. The first entry that fits a key applies.
_OLD_REWARD_KEYS = {
    "reward.custom_reward_function": "custom_reward_function",
    "reward.sandbox_fusion": "reward_model.sandbox_fusion",
    "reward.reward_manager.name": "reward_model.reward_manager",
    "reward.reward_manager.source": "reward_model.reward_loop_source",
    "reward.reward_manager.module.path": "reward_model.reward_loop_module_path",
    "reward.reward_manager.module.name": "reward_model.reward_loop_class_name",
    "reward.reward_kwargs": "reward_model.reward_kwargs",
    "reward.num_workers": "reward_model.num_workers",
    "reward.reward_model.model_path": "reward_model.model.path",
    "reward.reward_model": "reward_model",
}
_TODAYS_KEYS = {
    **{old: new for new, old in _OLD_REWARD_KEYS.items()},
    "sandbox_fusion": "reward.sandbox_fusion",
}
_UNREAD_BY_V1 = {
    "data.truncation": "A prompt that is too long is filtered, or else cut from the left.",
    keys.MULTI_TURN: f"{keys.AGENT_LOOP} and the column `agent_name` choose the loop.",
}

SHIPPED_TOOLS = "`function_tool_path`, which loads the export's tools.py"
RL_DATASET = "the methods that the export's dataset.py replaces in the RL dataset"
SFT_DATASET = "the methods that the export's dataset.py replaces in the SFT dataset"
SFT_MEDIA = "images and videos in SFT"
SERVED_REWARD_MODEL = "a reward model that an engine serves"
ASYNC_REWARD = "a reward function that is awaited"
SHORT_CONTEXT = "replies that stop at the end of the model's context"


def parser_feature(name: str) -> str:
    return f"the tool parser `{name}`, which this model's chat template needs"


@dataclass(frozen=True)
class Release:
    version: str
    adds: tuple[str, ...] = ()
    """The features that it is the first to have."""
    has_old_reward_keys: bool = False
    ignores_old_reward_keys: bool = False
    """Hydra accepts them, and nothing reads them."""
    unread: Mapping[str, str] = field(default_factory=dict)
    """Other keys that its RL trainer accepts and ignores, each with what it does instead."""
    rl_settings: Mapping[str, Any] = field(default_factory=dict)
    """What later releases do by default."""
    env: Mapping[str, str] = field(default_factory=dict)
    sft_lacks: tuple[str, ...] = ()
    """Keys that its SFT trainer refuses, and does not need."""

    @property
    def number(self) -> tuple[int, ...]:
        return _number(self.version)

    def spelled(self, text: str) -> str:
        """Return one of today's keys, or a `${reference}` to one, as this release has it."""
        return _renamed(text, _OLD_REWARD_KEYS) if self.has_old_reward_keys else text

    def lacks(self, feature: str) -> str | None:
        """Return the first release that has the feature, if this one is older than that."""
        later = (r for r in RELEASES if r.number > self.number and feature in r.adds)
        return next((release.version for release in later), None)


RELEASES = (
    Release(
        "0.6.1",
        has_old_reward_keys=True,
        # Its default, the synchronous rollout, has no agent loop and so calls no tool.
        rl_settings={
            "actor_rollout_ref.rollout.mode": "async",
            "data.return_raw_chat": True,
            "actor_rollout_ref.model.use_remove_padding": True,
        },
        env={"VLLM_USE_V1": "1"},
        sft_lacks=(keys.GPUS, keys.NODES),
    ),
    Release("0.7.0", (SFT_MEDIA, SERVED_REWARD_MODEL, SHORT_CONTEXT), has_old_reward_keys=True),
    Release("0.7.1", (SFT_DATASET, ASYNC_REWARD, parser_feature("qwen3_coder"))),
    Release("0.8.0", (SHIPPED_TOOLS, RL_DATASET, parser_feature("gemma4"))),
    Release(
        "0.9.0",
        tuple(map(parser_feature, ("glm", "seed", "minimax", "kimi", "deepseek_v4"))),
        ignores_old_reward_keys=True,
        unread=_UNREAD_BY_V1,
    ),
    Release("0.9.1", ignores_old_reward_keys=True, unread=_UNREAD_BY_V1),
)
NEWEST = RELEASES[-1]


def release_of(version: str) -> Release:
    """Return the row for a version. One that is not in the table is like the last before it."""
    if not (earlier := [release for release in RELEASES if release.number <= _number(version)]):
        raise RecipeError(
            f"verl {version} is too old: it lacks settings that the command needs. "
            f"Install verl {RELEASES[0].version} or later."
        )
    return replace(earlier[-1], version=version)


def todays_key(key: str) -> str:
    """Return the newest release's name for a key of any release."""
    return _renamed(key, _TODAYS_KEYS)


def _renamed(text: str, beginnings: Mapping[str, str]) -> str:
    choices = "|".join(map(re.escape, beginnings))
    return re.sub(rf"^(\+*|\$\{{)({choices})(?!\w)", lambda m: m[1] + beginnings[m[2]], text)


def _number(version: str) -> tuple[int, ...]:
    if not (found := re.match(r"v?(\d+)\.(\d+)(?:\.(\d+))?", version)):
        raise RecipeError(f"'{version}' is not a version of verl, such as {RELEASES[-1].version}.")
    return tuple(int(part or 0) for part in found.groups())

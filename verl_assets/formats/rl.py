"""Prompts with a ground truth, for verl's RL trainers."""

from collections.abc import Mapping
from typing import ClassVar

import pyarrow as pa

from verl_assets.formats.base import INFO_COLUMNS, WHOLE_DIALOGUE, Format
from verl_assets.formats.dialogue import DIALOGUE
from verl_assets.formats.prompt import checked_tools, prompts
from verl_assets.recipe.model import Recipe
from verl_assets.records.batch import Batch, Columns, Problems
from verl_assets.schema.columns import CONVERSATION, TEXT, UsableTypes
from verl_assets.schema.rules import ScorerFor, conversation_rules, reward_rules
from verl_assets.schema.schemas import Column, Rule
from verl_assets.schema.types import MESSAGES
from verl_assets.templates.typed import struct


class RlFormat(Format):
    name = "rl"
    columns: ClassVar[Mapping[str, Column]] = {
        "data_source": Column(pa.string(), "Selects the reward function."),
        "prompt": Column(MESSAGES, "The messages that the model continues."),
        "ability": Column(pa.string(), "A label for the kind of task."),
        "reward_model.style": Column(pa.string(), "`rule`, or `model` for a learned reward."),
        "reward_model.ground_truth": Column(None, "What the reward function is given.", True),
        "agent_name": Column(pa.string(), "The agent loop that verl runs.", required=False),
        **WHOLE_DIALOGUE,
        **INFO_COLUMNS,
    }
    made_from: ClassVar[Mapping[str, tuple[str, ...]]] = {
        **{name: (name,) for name in ("data_source", "prompt", "ability", "agent_name")},
        DIALOGUE: (DIALOGUE,),
        "reward_model": ("style", "ground_truth", "reward_fields"),
    }
    reply_columns = WHOLE_DIALOGUE
    marks = ("reward_model",)
    answers_conflict = True

    def conversations(self, recipe: Recipe, batch: Batch, problems: Problems) -> Columns:
        prompt = prompts(recipe.prompt, batch, problems)
        checked_tools(None, prompt.whole, batch, problems)
        return {"prompt": prompt.messages, DIALOGUE: prompt.as_json()}

    def assemble(self, made: Columns) -> tuple[Columns, None]:
        reward_model = {"style": made["style"], "ground_truth": made["ground_truth"]}
        if (fields := made.get("reward_fields")) is not None:
            reward_model |= dict(zip(fields.type.names, fields.flatten(), strict=True))
        columns = {name: made[name] for name in ("data_source", "prompt", "ability")}
        return {**columns, "reward_model": struct(reward_model), DIALOGUE: made[DIALOGUE]}, None

    def rules(self, scorer_for: ScorerFor) -> list[Rule]:
        return [*conversation_rules("prompt"), *reward_rules(scorer_for, "reward_model.")]

    def required(self, names: list[str]) -> Mapping[str, UsableTypes]:
        return {
            "prompt": CONVERSATION,
            "data_source": TEXT,
            "reward_model": UsableTypes(_has_ground_truth, "a struct with `ground_truth`"),
            "extra_info": UsableTypes(pa.types.is_struct, "a struct", is_optional=True),
        }


def _has_ground_truth(kind: pa.DataType) -> bool:
    return bool(pa.types.is_struct(kind) and "ground_truth" in kind.names)


FORMAT = RlFormat()

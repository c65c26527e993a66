"""Conversations with the reply to learn, for supervised training."""

from collections.abc import Iterator, Mapping
from typing import ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from verl_assets.formats.base import INFO_COLUMNS, OPTIONAL, WHOLE_DIALOGUE, Format
from verl_assets.formats.dialogue import DIALOGUE
from verl_assets.formats.messages import as_one_text, concatenated, message
from verl_assets.formats.responses import examples
from verl_assets.formats.tool_rules import tool_rules
from verl_assets.recipe.model import Recipe
from verl_assets.records.batch import Batch, Columns, Problems
from verl_assets.records.lists import is_blank, items, lengths, total
from verl_assets.records.values import from_json, to_json
from verl_assets.schema.columns import ANYTHING, CONVERSATION, TEXT, UsableTypes
from verl_assets.schema.rules import NULL_CRASHES, ScorerFor, conversation_rules, filled_rule
from verl_assets.schema.schemas import Column, Rule
from verl_assets.schema.types import MESSAGES
from verl_assets.templates.uses import Use, field_uses

_OF_A_ROW = {
    "tools": Column(pa.string(), "The tools' schemas, as JSON.", True, False),
    "enable_thinking": Column(pa.bool_(), "The chat template's argument.", True, False),
}


class SftFormat(Format):
    name = "sft"
    columns: ClassVar[Mapping[str, Column]] = {
        "messages": Column(MESSAGES, "The whole conversation, ending in the reply to learn."),
        "prompt": Column(pa.string(), "The text of the messages before that reply."),
        "response": Column(pa.string(), "The text of the reply."),
        **WHOLE_DIALOGUE,
        **_OF_A_ROW,
        **INFO_COLUMNS,
    }
    made_from: ClassVar[Mapping[str, tuple[str, ...]]] = {
        "messages": ("prompt", "responses"),
        "prompt": ("prompt",),
        "response": ("responses",),
        **{name: (name,) for name in OPTIONAL},
    }
    reply_columns: ClassVar[Mapping[str, Column]] = {
        "responses": Column(pa.list_(pa.string()), "The replies. Each makes one exported row."),
        DIALOGUE: Column(pa.list_(pa.string()), "For each reply, the whole dialogue as JSON."),
        **_OF_A_ROW,
    }
    marks = ("messages", "response")

    def uses(self, recipe: Recipe) -> Iterator[Use]:
        assert recipe.sft
        yield from field_uses("sft.response", "responses", recipe.sft.response)
        for name in _OF_A_ROW:
            yield from field_uses(f"sft.{name}", name, getattr(recipe.sft, name))

    def conversations(self, recipe: Recipe, batch: Batch, problems: Problems) -> Columns:
        assert recipe.sft
        return examples(recipe.prompt, recipe.sft, batch, problems)

    def from_replies(
        self, made: Columns, paid: list[list[str]], wrong: list[list[str]], problems: Problems
    ) -> Columns:
        def whole(history: str | None, reply: str) -> str | None:
            turn = {"role": "assistant", "content": reply}
            return history and to_json([*from_json(history), turn])

        rows = zip(made[DIALOGUE].to_pylist(), paid, strict=True)
        dialogues = [[whole(history, reply) for reply in replies] for history, replies in rows]
        return {
            "responses": pa.array(paid, pa.list_(pa.string())),
            DIALOGUE: pa.array(dialogues, pa.list_(pa.string())),
            **{name: pa.nulls(len(paid), column.type) for name, column in _OF_A_ROW.items()},
        }

    def reply_rules(self) -> list[Rule]:
        def any_response(table: pa.Table, flags: pa.Array) -> pa.Array:
            return pa.array(total(table["responses"], flags) > 0)

        return [
            Rule(
                "empty_response",
                "the response is empty",
                "Fill it in, or remove the row.",
                lambda t: any_response(t, is_blank(pc.list_flatten(t["responses"]))),
            ),
            Rule(
                "media_mismatch",
                "the response holds a media tag",
                "Remove the tag, or the row.",
                lambda t: any_response(t, _has_tag(pc.list_flatten(t["responses"]))),
            ),
        ]

    def assemble(self, made: Columns) -> tuple[Columns, np.ndarray]:
        prompt, responses = made["prompt"], made["responses"].flatten()
        owners = np.repeat(np.arange(len(prompt)), lengths(made["responses"]))
        messages = concatenated([prompt.take(owners), message("assistant", responses)])
        text = as_one_text(prompt).take(owners)
        columns = {"messages": messages, "prompt": text, "response": responses}
        columns[DIALOGUE] = made[DIALOGUE].flatten()
        return columns | {name: made[name].take(owners) for name in _OF_A_ROW}, owners

    def rules(self, scorer_for: ScorerFor) -> list[Rule]:
        no_response = Rule(
            "no_response",
            "no message is from the assistant",
            "Add the reply to learn from.",
            _lacks_reply,
            "verl has no token to compute a loss on.",
            needs=("messages",),
        )
        texts = [filled_rule(name, NULL_CRASHES) for name in ("prompt", "response")]
        return [*conversation_rules("messages"), no_response, *texts, *tool_rules()]

    def required(self, names: list[str]) -> Mapping[str, UsableTypes]:
        if "messages" in names:
            return {"messages": CONVERSATION, "tools": ANYTHING, DIALOGUE: ANYTHING}
        return {"prompt": TEXT, "response": TEXT}


def _has_tag(texts: pa.ChunkedArray) -> pa.Array:
    return pc.match_substring_regex(texts, "<(image|video|audio)>").combine_chunks()


def _lacks_reply(table: pa.Table) -> pa.Array:
    messages = table["messages"]
    replies = total(messages, pc.equal(items(messages, "role"), "assistant"))
    return pa.array((replies == 0) & (lengths(messages) > 0))


FORMAT = SftFormat()

"""Reading replies from verl's dumps, its generation parquet, and any other records."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from verl_assets.errors import DataError, RecipeError, nearest
from verl_assets.recipe.replies import ModelReplies
from verl_assets.records.batch import Batch, Problems
from verl_assets.records.table import Records, match_name
from verl_assets.records.values import parsed, to_text
from verl_assets.replies.alignment import NOT_DUMPED
from verl_assets.replies.verdicts import label_values, verdicts
from verl_assets.sources.readers.base import Chunk
from verl_assets.templates.template import field_or_template

_VERLS_FIELDS = {"output": "input", "responses": "prompt"}
"""Where verl writes replies, and the prompt beside them."""


class Reply(NamedTuple):
    text: str
    step: int | None = None
    logged_score: float | None = None
    """What verl paid."""
    is_cut_off: bool = False
    is_right: bool | None = None
    """What its label says, if it has one."""


class Record(NamedTuple):
    """Replies to one prompt, and all that says which row they belong to."""

    replies: list[Reply]
    match: str | None
    prompt: str | None
    truth: Any = None
    splits: str | None = None
    """`train`, or `other` for any split but that."""


@dataclass
class ReplyFiles:
    options: ModelReplies
    unreadable: int = 0
    """Lines that are no record, such as the last of a dump that is being written."""
    first_fault: str = ""
    fields: dict[str, None] = field(default_factory=dict)

    def read(self, chunks: Iterable[Chunk]) -> Iterator[list[Record]]:
        is_empty = True
        for chunk in chunks:
            for broken in chunk.broken.values():
                self.unreadable += 1
                self.first_fault = self.first_fault or broken.error.detail
            self.fields.update(dict.fromkeys(chunk.records.names))
            if chunk.records.size and (records := self._records(chunk.records)):
                is_empty = False
                yield records
        if is_empty:
            raise RecipeError(self._why_empty())

    def _records(self, records: Records) -> list[Record]:
        def has(name: str) -> bool:
            return match_name(name, records.names) is not None

        verls = [reply for reply, prompt in _VERLS_FIELDS.items() if has(reply) and has(prompt)]
        if not (names := self.options.reply or verls[:1]):
            return []
        batch = Batch("replies", pa.array(np.arange(records.size)), records)
        problems = Problems()
        said = zip(*(field_or_template(n).evaluate(batch, problems) for n in names), strict=True)
        if problems:
            raise DataError(f"In {self.options.path}, {next(iter(problems.values())).detail}.")
        is_dump = names == ["output"] and has("input")
        steps = [
            v if type(v) is int and abs(v) < 2**63 else None for v in records.values(("step",))
        ]
        scores = records.values(("score",)) if is_dump else [None] * records.size
        label = self.options.label
        labels = label_values(label, names, batch) if label else [None] * records.size
        replies = []
        for values, step, score, given in zip(said, steps, scores, labels, strict=True):
            texts = list(_texts(values))
            judged = (
                zip(texts, verdicts(given, len(texts)), strict=True) if set(texts) - {None} else ()
            )
            replies.append(
                [Reply(t, step, _score(score), is_right=v) for t, v in judged if t is not None]
            )
        if not any(replies):
            return []
        nothing = [None] * records.size
        matches, prompts = self._keys(batch, "input" if is_dump else "prompt")
        truths = records.values(("gts",) if is_dump else ("reward_model", "ground_truth"))
        splits: list[Any] = nothing
        if is_dump:  # of verl's dumps, only those of validation have `reward`
            splits = ["other" if has("reward") else "train"] * records.size
        elif has("extra_info"):
            named = records.values(("extra_info", "split"))
            splits = [name if name in (None, "train") else "other" for name in named]
        rows = zip(replies, matches or nothing, prompts or nothing, truths, splits, strict=True)
        return [Record(*row) for row in rows if row[0]]

    def _keys(self, batch: Batch, prompt_field: str) -> tuple[list[Any], list[Any]]:
        """The values of `match` where the records have that field, and else their prompts."""
        path, names = self.options.path, batch.records.names
        if match := self.options.match:
            keys = field_or_template(match).render(batch, Problems())
            if keys.null_count < len(keys):
                return [key and key.strip() for key in keys.to_pylist()], []
            if prompt_field != "input":
                raise RecipeError(
                    f"replies.match: {path} has no field '{match}'. {nearest(match, names)}"
                )
        if not match_name(prompt_field, names):
            raise RecipeError(
                f"{path} has no `prompt` to find each row by. Set `replies.match` or --match to a "
                f"field that the source has too. Its fields are: {', '.join(names[:40])}."
            )
        prompts = batch.records.values((prompt_field,))
        is_rendered = prompt_field == "input" and set(map(type, prompts)) == {str}
        return [], prompts if is_rendered else list(map(_rendered, prompts))

    def _why_empty(self) -> str:
        path, fields = self.options.path, ", ".join(list(self.fields)[:40])
        if not fields:
            return f"{path} holds no record" + (
                f": {self.first_fault}." if self.first_fault else "."
            )
        if self.options.reply:
            return f"{path} has no reply in {', '.join(self.options.reply)}. It has: {fields}."
        return (
            f"{path} is not one of verl's dumps. Name its fields with `replies.match` and "
            f"`replies.reply`, or --match and --reply. It has: {fields}."
        )


def _score(value: Any) -> float | None:
    return float(value) if isinstance(value, int | float) else None


def _texts(values: Iterable[Any]) -> Iterator[str | None]:
    """A null reply keeps its place, so that a list of labels still lines up."""
    for value in values:
        for item in value if isinstance(value, list) else [value]:
            if isinstance(item, dict) and "role" in item:
                if item["role"] != "assistant":
                    continue
                item = item.get("content")
            yield None if item is None else to_text(item)


def _rendered(prompt: Any) -> str | None:
    """Messages as a plain chat template would write them, so that all prompts are found alike."""
    messages = parsed(prompt)
    if isinstance(messages, list) and all(isinstance(m, dict) and "role" in m for m in messages):
        turns = (f"{m['role']}\n{to_text(m.get('content') or '')}\n" for m in messages)
        return NOT_DUMPED.sub(" ", "".join(turns)) + "assistant"
    return None if prompt is None else to_text(prompt)

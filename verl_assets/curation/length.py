"""`curate.max_prompt_tokens`: prompts that are too long."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from verl_assets.compare.token_counts import IMAGES_NOTE, LengthLimit
from verl_assets.curation.base import Filter, Judged
from verl_assets.digests import file_state
from verl_assets.engine.local import Engine
from verl_assets.records.batch import Batch
from verl_assets.stages.build import Build
from verl_assets.stages.dataset import Dataset


@dataclass(frozen=True)
class Length(Filter):
    reasons = ("prompt_too_long",)

    limit: LengthLimit
    notes: tuple[str, ...]
    tokenizer_state: str
    """Changes when a local tokenizer's files do."""

    @classmethod
    def prepare(cls, rows: Dataset, build: Build, engine: Engine) -> Self:
        options = build.recipe.curate
        assert options.tokenizer and options.max_prompt_tokens
        tools = build.tool_schemas
        notes = [IMAGES_NOTE] if build.uses("images") else []
        if build.uses("tools") and not tools:
            notes.append("Tool schemas were not counted: set `curate.tool_schemas`.")
        limit = LengthLimit(options.tokenizer, options.max_prompt_tokens, tools)
        return cls(limit, tuple(notes), file_state(sorted(Path(options.tokenizer).glob("*"))))

    def apply(self, batch: Batch) -> Judged:
        too_long = self.limit.problems(batch.columns["prompt"])
        return Judged(drop=too_long, notes=dict.fromkeys(self.notes, len(batch)))

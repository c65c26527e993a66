"""The stages of a mix. Its parts' rows were templated and audited when those were built."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from verl_assets.digests import digest
from verl_assets.formats.dialogue import DIALOGUE
from verl_assets.formats.kinds import media_kinds
from verl_assets.formats.prompt import prompts
from verl_assets.formats.responses import examples
from verl_assets.recipe.model import Recipe, Sft, Turn
from verl_assets.records.batch import Batch, Columns, Problems
from verl_assets.records.table import single
from verl_assets.sources.mix import COPIES, mixed_chunks
from verl_assets.stages.assembly import SETTINGS
from verl_assets.stages.build import Build
from verl_assets.stages.executor import Executor
from verl_assets.stages.raw import Raw
from verl_assets.stages.records import Input, Stream
from verl_assets.stages.rewarded import Rewarded
from verl_assets.stages.templated import Templated
from verl_assets.templates.uses import Use, field_uses

_REWARD_COLUMNS = ("ground_truth", "data_source", "ability", "style")


@dataclass(frozen=True)
class MixedRaw(Raw):
    @classmethod
    def needs_all_rows(cls, recipe: Recipe) -> bool:
        return True

    def inputs(self, build: Build, split: str, executor: Executor) -> list[Input]:
        assert self.recipe.mix
        versions = {name: part.manifest.version for name, part in build.snapshot.parts.items()}
        chunks = functools.partial(mixed_chunks, self.recipe.mix, build.snapshot, split)
        return [Stream(digest(self.recipe.mix, versions, split), chunks)]


@dataclass(frozen=True)
class MixedTemplated(Templated):
    media: tuple[str, ...] = ()

    @classmethod
    def pinned(cls, build: Build) -> dict[str, Any]:
        return {"media": tuple(kind.name for kind in media_kinds() if build.uses(kind.name))}

    @classmethod
    def uses(cls, recipe: Recipe) -> Iterator[Use]:
        return field_uses("mix", "prompt", "messages")

    def columns(self, batch: Batch, problems: Problems) -> Columns:
        """Read as any field of messages is, since a file from elsewhere may hold anything."""
        turns = [Turn(messages="messages")]
        if self.recipe.kind == "sft":
            columns = examples(turns, Sft(), batch, problems)
        else:
            prompt = prompts(turns, batch, problems)
            columns = {"prompt": prompt.messages, DIALOGUE: prompt.as_json()}
        kinds = [kind for kind in media_kinds() if kind.name in self.media]
        return columns | {kind.name: kind.load(kind.name, ".", batch, problems) for kind in kinds}


@dataclass(frozen=True)
class MixedRewarded(Rewarded):
    used: tuple[str, ...] = ()
    """The settings that any part has."""

    @classmethod
    def pinned(cls, build: Build) -> dict[str, Any]:
        return {"used": tuple(filter(build.uses, ("agent_name", *SETTINGS.values())))}

    @classmethod
    def uses(cls, recipe: Recipe) -> Iterator[Use]:
        for name in _REWARD_COLUMNS if recipe.kind == "rl" else ():
            yield from field_uses("mix", name, name)
        yield from super().uses(recipe)

    def reward_columns(self, batch: Batch, problems: Problems) -> Columns:
        names = [*_REWARD_COLUMNS, *(key for key in self.used if key == "agent_name")]
        names = [COPIES, *(names if self.recipe.kind == "rl" else ())]
        return {name: single(batch.records.table[name]) for name in names}

    def setting(self, key: str) -> str | None:
        return f"{key}_kwargs" if key in self.used else None

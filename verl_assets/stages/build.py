"""One recipe, with its pinned source and its destinations."""

import functools
import os
import uuid
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from verl_assets.errors import RecipeError, nearest
from verl_assets.recipe.loading import RecipeBook
from verl_assets.recipe.model import Recipe
from verl_assets.recipe.source import Source
from verl_assets.records.values import to_json
from verl_assets.rewards.audit.function import RewardFunction, reward_function
from verl_assets.settings import Settings, absolute
from verl_assets.sources.snapshot import Snapshot, SourceFile
from verl_assets.storage.work import working
from verl_assets.trainer.tools.toolbox import Toolbox

if TYPE_CHECKING:
    from verl_assets.sources.downloads import Downloads
    from verl_assets.sources.origin import Origin

ENGINES = ("local", "ray")


class InputDigests(msgspec.Struct):
    """Cheap digests that change when a build's inputs may have."""

    source: str | None = None
    """None where only reading the source would tell."""
    recipe: str = ""
    code: str = ""


class Pin(msgspec.Struct):
    marks: InputDigests
    """Taken before anything is read, so that a change during a build is seen by the next."""
    snapshot: Snapshot
    run: str = msgspec.field(default_factory=lambda: uuid.uuid4().hex)
    """Names the build. What it has computed itself, it trusts without looking again."""


@dataclass(frozen=True)
class Build:
    name: str
    recipe: Recipe
    settings: Settings
    file: Path | None = None
    """None for a recipe that was given as a dict."""
    source: str | None = None
    """What replaced the recipe's own source, if anything did."""
    limit: int | None = None
    """The same for `source.limit`."""
    tables: dict[str, SourceFile] | None = None
    """Each split, where the source was given as tables in memory."""
    written_source: Source | None = None
    """The recipe's own, if one of those has replaced it."""
    folder: str | None = None
    """The export's own folder, in place of `<out>/<name>`."""
    also: str | None = None
    """A second folder to publish to."""
    engine: str = "local"
    force: bool = False
    recompute: bool = False
    scratch: Path | None = None
    """Holds the stages in place of the work folder, for a preview."""
    first_rows: int | None = None
    """For a preview: read only so many rows, of the first split."""
    pin: Pin | None = None

    @classmethod
    def load(cls, reference: str | Path, settings: Settings) -> "Build":
        book = RecipeBook(settings.recipes)
        file = book.find(str(reference))
        return cls(file.stem, book.load(file), settings, file)

    def with_engine(self, engine: str) -> "Build":
        if engine not in ENGINES:
            raise RecipeError(f"There is no engine '{engine}'. {nearest(engine, ENGINES)}")
        return replace(self, engine=engine)

    @property
    def work(self) -> Path:
        return self.settings.work / self.name

    @property
    def cache(self) -> Path:
        return self.scratch / self.name if self.scratch else self.work

    @property
    def destinations(self) -> list[str]:
        folders = [self.folder or self.settings.export_folder(self.name), self.also]
        return list(dict.fromkeys(absolute(folder).rstrip("/") for folder in folders if folder))

    @property
    def snapshot(self) -> Snapshot:
        assert self.pin, "the source has not been pinned"
        return self.pin.snapshot

    @functools.cached_property
    def reward_function(self) -> RewardFunction | None:
        trainer, reward = self.settings.trainer_python, self.recipe.reward
        if self.recipe.mix:
            from verl_assets.sources.mix_parts import routing_function

            mix = self.recipe.mix
            return routing_function(mix, self.snapshot.parts, trainer) if mix.kind == "rl" else None
        return reward_function(reward, trainer) if reward else None

    @functools.cached_property
    def toolbox(self) -> Toolbox:
        if self.recipe.mix:
            return Toolbox.shipped_with(part.manifest for part in self.snapshot.parts.values())
        return Toolbox.for_recipe(self.recipe)

    @property
    def tool_schemas(self) -> str:
        """Those that count towards a prompt's length, as JSON. Empty if there are none."""
        from verl_assets.compare.token_counts import tool_schemas

        listed = tool_schemas(self.recipe.curate.tool_schemas)
        listed += [tool.schema for tool in self.toolbox.tools if tool.schema not in listed]
        return to_json(listed) if listed else ""

    def overridden(self, *, source: Any = None, limit: int | None = None) -> "Build":
        """`source` is a path or URL, a table, or a mapping from splits to tables."""
        options = self.recipe.source
        source = os.fspath(source) if isinstance(source, os.PathLike) else source
        is_table = not isinstance(source, str | None)
        if not (is_table or source or limit):
            return self
        if options is None:
            raise RecipeError(
                f"{self.name} is a mix: it has no source to replace or limit. Build its parts "
                "with those options, and then the mix without them."
            )
        changes: dict[str, Any] = {"written_source": self.written_source or options}
        if is_table:
            from verl_assets.sources.tables import IN_MEMORY, stored_tables

            with working(self.work):
                changes["tables"] = stored_tables(source, self.downloads)
            options = options.moved_to(IN_MEMORY)
        elif source:
            options = options.moved_to(absolute(source))
            changes["source"] = options.path
        if limit:
            options, changes["limit"] = options.model_copy(update={"limit": limit}), limit
        return replace(self, recipe=self.recipe.model_copy(update={"source": options}), **changes)

    def other(self, reference: str) -> "Build":
        """Another recipe that this one needs, to be run in the same way."""
        loaded = Build.load(reference, self.settings)
        return replace(loaded, engine=self.engine, recompute=self.recompute, scratch=self.scratch)

    def uses(self, key: str) -> bool:
        """Whether the recipe, or a part of a mix, sets a top-level key."""
        parts = self.snapshot.parts.values()
        return bool(getattr(self.recipe, key)) or any(key in part.keys for part in parts)

    def needed(self, waiting: tuple[str, ...] = ()) -> list["Build"]:
        """The recipes whose exports it reads, each after those that it needs itself."""
        chain = (*waiting, self.name)
        if self.name in waiting:
            raise RecipeError(f"Recipes read each other in a circle: {' -> '.join(chain)}")
        others = map(self.other, self.recipe.upstream)
        return one_of_each_name(b for other in others for b in (*other.needed(chain), other))

    @property
    def downloads(self) -> "Downloads":
        from verl_assets.sources.downloads import Downloads

        return Downloads(self.cache / "downloads")

    def origin(self) -> "Origin":
        source = self.recipe.source
        if source is None:
            from verl_assets.sources.mix_parts import Parts

            assert self.recipe.mix
            return Parts(self.recipe.mix, self.settings, self.downloads)
        if self.tables:
            from verl_assets.sources.tables import Tables

            return Tables(source, self.tables)
        if source.recipe:
            from verl_assets.sources.exports import RecipeExport

            return RecipeExport(source, self.recipe.parts[0], self.settings, self.downloads)
        if source.asset:
            raise RecipeError(
                f"{self.name} reads the Dagster asset '{source.asset}'. Materialize it in the "
                "project that defines that asset, or give it another source."
            )
        from verl_assets.sources.origin import origin_of

        return origin_of(source, self.downloads, overridden=bool(self.source))


def one_of_each_name(builds: Iterable[Build]) -> list[Build]:
    """Without repeats. Two recipes of one name are refused, since they would share an export."""
    named: dict[str, Build] = {}
    for build in builds:
        first = named.setdefault(build.name, build)
        if len({each.file and each.file.resolve() for each in (first, build)}) > 1:
            raise RecipeError(
                f"{first.file} and {build.file} would both be published as '{build.name}'. "
                "Rename one of them."
            )
    return list(named.values())

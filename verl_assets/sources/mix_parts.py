"""Pinning the parts of a mix, and finding how each is scored."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from verl_assets.digests import digest
from verl_assets.errors import DataError, RecipeError
from verl_assets.manifest import keys
from verl_assets.manifest.model import REWARD, Ledger, Manifest, Need, version_folder
from verl_assets.manifest.published import PublishedVersion
from verl_assets.manifest.routes import PinnedRoute
from verl_assets.manifest.splits import training_split
from verl_assets.recipe.mix import Mix, MixPart
from verl_assets.recipe.source import Source
from verl_assets.records.arrow_files import parquet_tables, plain_type
from verl_assets.rewards.audit.function import RewardFunction
from verl_assets.rewards.routing import mixed_function, new_route, routes_of
from verl_assets.schema.types import MEDIA_TAGS
from verl_assets.scorers import routed_scorer
from verl_assets.settings import Settings
from verl_assets.sources.downloads import Downloads
from verl_assets.sources.exports import current_export, pinned_file, pinned_files
from verl_assets.sources.layout import split_in_name
from verl_assets.sources.origin import Origin, origin_of
from verl_assets.sources.snapshot import MixedPart, Snapshot, SourceFile

Splits = dict[str, list[SourceFile]]


@dataclass(frozen=True)
class Parts:
    mix: Mix
    settings: Settings
    downloads: Downloads

    def state(self) -> str | None:
        states = [
            self._origin(part).state() if part.path else self._export(part).version
            for part in self.mix.parts
        ]
        return None if None in states else digest(states)

    def snapshot(self) -> Snapshot:
        splits: Splits = {}
        parts = {}
        for part in self.mix.parts:
            own, parts[part.name] = self._foreign(part) if part.path else self._ours(part)
            for split, files in own.items():
                splits.setdefault(split, []).extend(files)
        for name, pinned in parts.items():
            _require_trained_on(name, list(pinned.manifest.splits), training_split(splits))
        versions = {name: part.manifest.version for name, part in parts.items()}
        is_size_unused = self.mix.size and not any(part.weight for part in self.mix.parts)
        notes = ["`mix.size` was not used: no part has a `weight`."] if is_size_unused else []
        return Snapshot(splits, {"mix": versions}, notes, parts=parts)

    def _export(self, part: MixPart) -> PublishedVersion:
        return current_export(part.name, self.settings)

    def _origin(self, part: MixPart) -> Origin:
        return origin_of(Source(path=part.path), self.downloads)

    def _ours(self, part: MixPart) -> tuple[Splits, MixedPart]:
        export = self._export(part)
        splits = pinned_files(export, part.name, self.downloads)
        routes = self._routes(part.name, export) if self.mix.kind == "rl" else {}
        used = _keys(self._schema(part, splits))
        recipes = self._recipes(export.manifest)
        return splits, MixedPart(export.manifest, keys=used, recipes=recipes, rewards=routes)

    def _routes(self, name: str, export: PublishedVersion) -> dict[str, PinnedRoute]:
        manifest = export.manifest
        if REWARD not in manifest.files:
            if not (manifest.reward and manifest.reward.verl_scorer):
                raise RecipeError(
                    f"{name} cannot be in a mix: it has no reward function to route to. "
                    "Give it a rule scorer or a `reward.function`."
                )
            route = new_route(scorer=manifest.reward.scorer, is_json=not manifest.reward.text)
            return dict.fromkeys(manifest.data_sources, route)
        paths = {
            file: pinned_file(export, name, file, self.downloads).path
            for file in (REWARD, *manifest.side_files)
        }
        source, requires = Path(paths.pop(REWARD)).read_text(encoding="utf-8"), manifest.requires
        return {
            data_source: PinnedRoute(route, source, paths, requires)
            for data_source, route in routes_of(manifest, self._inner).items()
        }

    def _inner(self, mix: Manifest) -> list[Manifest]:
        """The parts of a mix that are still there."""
        found = (
            PublishedVersion.find(f"{self.settings.export_folder(name)}/{version_folder(version)}")
            for name, version in mix.source["mix"].items()
        )
        return [export.manifest for export in found if export]

    def _recipes(self, manifest: Manifest) -> list[dict[str, Any]]:
        if "mix" not in manifest.recipe:
            return [manifest.recipe]
        return [recipe for inner in self._inner(manifest) for recipe in self._recipes(inner)]

    def _foreign(self, part: MixPart) -> tuple[Splits, MixedPart]:
        pinned = self._origin(part).snapshot().splits
        # As a source a lone file is always `train`, and a part has no `splits` to say otherwise.
        if list(pinned) == ["train"] and len(lone := pinned["train"]) == 1:
            pinned = {split_in_name(lone[0].name): lone}
        splits = {
            split: [msgspec.structs.replace(f, name=f"{part.name}/{f.name}") for f in files]
            for split, files in pinned.items()
        }
        schema, sources = self._schema(part, splits), Counter[str]()
        files = [file for files in splits.values() for file in files]
        for file in files if self.mix.kind == "rl" else ():
            for table in parquet_tables(Path(file.path), ["data_source"]):
                sources.update(table["data_source"].drop_null().to_pylist())
        rows = {s: sum(pq.read_metadata(f.path).num_rows for f in own) for s, own in splits.items()}
        scorers = [] if part.function else list(filter(None, map(routed_scorer, sources)))
        manifest = Manifest(
            version=digest([file.sha256 for file in files]),
            created_at="",
            files={},
            splits={split: Ledger(size, 0, size, 0, 0, {}) for split, size in rows.items()},
            verl={},
            needs=[Need(keys.SANDBOX, "") for scorer in scorers if scorer.runs_code],
        )
        routes = {source: self._foreign_route(part, source, schema) for source in sources}
        return splits, MixedPart(manifest, keys=_keys(schema), rewards=routes)

    def _foreign_route(self, part: MixPart, data_source: str, schema: pa.Schema) -> PinnedRoute:
        is_json = plain_type(schema.field("reward_model").type["ground_truth"].type) != pa.string()
        if part.function:
            return new_route(function=part.function, files=self.mix.reward.files, is_json=is_json)
        if (scorer := routed_scorer(data_source)) is None:
            raise RecipeError(
                f"{part.name} cannot be in a mix: verl has no scorer for its data_source "
                f"'{data_source}'. Give that part a `function`."
            )
        return new_route(scorer=scorer.name, is_json=is_json)

    def _schema(self, part: MixPart, splits: Splits) -> pa.Schema:
        file = next(iter(splits.values()))[0]
        try:
            schema = pq.read_schema(file.path)
        except (OSError, pa.ArrowException) as error:
            raise DataError(f"Cannot read {file.name} as parquet: {error}") from error
        names = _column_names(schema)
        rl = ("data_source", "prompt", "reward_model.ground_truth")
        for name in ("messages",) if self.mix.kind == "sft" else rl:
            if name not in names:
                raise RecipeError(
                    f"{part.name} cannot be in an {self.mix.kind.upper()} mix: it has no `{name}`. "
                    "Write a recipe for it, or check `mix.kind`."
                )
        return schema


def _require_trained_on(name: str, splits: list[str], trained: str | None) -> None:
    """A split of another name, such as `aime`, may be a benchmark, and so stays beside it."""
    own = training_split(splits)
    if own and own != trained and "train" in own.lower():
        renamed = ", ".join(f"{trained if split == own else split}: {split}" for split in splits)
        raise RecipeError(
            f"The mix trains on the split `{trained}`, so it would not train on `{own}` of {name}. "
            f"Rename that in the `source` of {name}, as in `splits: {{{renamed}}}`."
        )


def _column_names(schema: pa.Schema) -> set[str]:
    """With the fields of structs, such as `reward_model.ground_truth`."""
    return {*schema.names, *(inner.name for field in schema for inner in field.flatten())}


def _keys(schema: pa.Schema) -> list[str]:
    names = _column_names(schema)
    columns = {name: name for name in (*MEDIA_TAGS, "agent_name")}
    columns |= {key: f"extra_info.{key}_kwargs" for key in ("tools", "interaction")}
    return [key for key, column in columns.items() if column in names]


def routing_function(mix: Mix, parts: dict[str, MixedPart], trainer_python: str) -> RewardFunction:
    """The mix's reward.py."""
    return mixed_function(mix, {name: part.rewards for name, part in parts.items()}, trainer_python)

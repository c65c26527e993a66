"""Pinning the parts of a mix, and finding how each is scored."""

import ast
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
from verl_assets.manifest.published import Export
from verl_assets.recipe.mix import Mix, Part
from verl_assets.recipe.source import Source
from verl_assets.records.arrow_files import parquet_tables, plain_type
from verl_assets.rewards import bundle
from verl_assets.rewards.audit.function import RewardFunction
from verl_assets.schema.types import MEDIA_TAGS
from verl_assets.scorers import routed_scorer
from verl_assets.settings import Settings
from verl_assets.sources.downloads import Downloads
from verl_assets.sources.exports import current_export, pinned_files
from verl_assets.sources.origin import Origin, origin_of
from verl_assets.sources.snapshot import MixedPart, Route, Snapshot, SourceFile
from verl_assets.storage.store import open_store
from verl_assets.usercode import capture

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
        versions = {name: part.manifest.version for name, part in parts.items()}
        return Snapshot(splits, {"mix": versions}, parts=parts)

    def _export(self, part: Part) -> Export:
        return current_export(part.name, self.settings)

    def _origin(self, part: Part) -> Origin:
        return origin_of(Source(path=part.path), self.downloads)

    def _ours(self, part: Part) -> tuple[Splits, MixedPart]:
        export = self._export(part)
        splits = pinned_files(export, part.name, self.downloads)
        routes = _routes(part.name, export) if self.mix.kind == "rl" else {}
        used = _keys(self._schema(part, splits))
        return splits, MixedPart(export.manifest, routes, used, self._recipes(export.manifest))

    def _recipes(self, manifest: Manifest) -> list[dict[str, Any]]:
        if "mix" not in manifest.recipe:
            return [manifest.recipe]
        versions = manifest.source["mix"].items()
        found = (
            Export.find(f"{self.settings.export_folder(n)}/{version_folder(v)}")
            for n, v in versions
        )
        return [recipe for inner in found if inner for recipe in self._recipes(inner.manifest)]

    def _foreign(self, part: Part) -> tuple[Splits, MixedPart]:
        splits = {
            split: [msgspec.structs.replace(f, name=f"{part.name}/{f.name}") for f in files]
            for split, files in self._origin(part).snapshot().splits.items()
        }
        schema, sources = self._schema(part, splits), Counter[str]()
        files = [file for files in splits.values() for file in files]
        for file in files if self.mix.kind == "rl" else ():
            for table in parquet_tables(Path(file.path), ["data_source"]):
                sources.update(table["data_source"].drop_null().to_pylist())
        rows = {s: sum(pq.read_metadata(f.path).num_rows for f in own) for s, own in splits.items()}
        scorers = [] if part.function else list(filter(None, map(routed_scorer, sources)))
        libraries = capture(part.function, "mix.parts.function").libraries if part.function else ()
        manifest = Manifest(
            version=digest([file.sha256 for file in files]),
            created_at="",
            files={},
            splits={split: Ledger(size, 0, size, 0, 0, {}) for split, size in rows.items()},
            verl={},
            requires=[*libraries, *(name for scorer in scorers for name in scorer.requires)],
            needs=[Need(keys.SANDBOX, "") for scorer in scorers if scorer.runs_code],
        )
        routes = {source: _foreign_route(part, source, schema) for source in sources}
        return splits, MixedPart(manifest, routes, _keys(schema))

    def _schema(self, part: Part, splits: Splits) -> pa.Schema:
        file = next(iter(splits.values()))[0]
        try:
            schema = pq.read_schema(file.path)
        except (OSError, pa.ArrowException) as error:
            raise DataError(f"Cannot read {file.name} as parquet: {error}") from error
        names = {*schema.names, *(f.name for field in schema for f in field.flatten())}
        rl = ("data_source", "prompt", "reward_model.ground_truth")
        for name in ("messages",) if self.mix.kind == "sft" else rl:
            if name not in names:
                raise RecipeError(
                    f"{part.name} cannot be in an {self.mix.kind.upper()} mix: it has no `{name}`. "
                    "Write a recipe for it, or check `mix.kind`."
                )
        return schema


def _keys(schema: pa.Schema) -> list[str]:
    names = {*schema.names, *(inner.name for field in schema for inner in field.flatten())}
    columns = {name: name for name in (*MEDIA_TAGS, "agent_name")}
    columns |= {key: f"extra_info.{key}_kwargs" for key in ("tools", "interaction")}
    return [key for key, column in columns.items() if column in names]


def _routes(name: str, export: Export) -> dict[str, Route]:
    manifest, reward = export.manifest, export.manifest.reward
    has_own = REWARD in manifest.files
    shipped = b"".join(open_store(export.path).read(REWARD)).decode() if has_own else None
    if shipped and "mix" in manifest.recipe:
        return _inner_routes(shipped)
    if reward is None or not (shipped or reward.verl_scorer):
        raise RecipeError(
            f"{name} cannot be in a mix: it has no reward function to route to. "
            "Give it a rule scorer or a `reward.function`."
        )
    source = shipped or bundle.delegating(str(reward.verl_scorer))
    route = Route(source, not reward.text, reward.lowest, reward.full)
    return dict.fromkeys(manifest.data_sources, route)


def _inner_routes(reward: str) -> dict[str, Route]:
    assigned = [node for node in ast.parse(reward).body if isinstance(node, ast.Assign)]
    tables = {ast.unparse(node.targets[0]): node.value for node in assigned}
    sources, routes = (ast.literal_eval(tables[name]) for name in ("SOURCES", "ROUTES"))
    return {
        key: Route(sources[r["part"]], r["json"], r["lowest"], r["full"], r.get("scaled", True))
        for key, r in routes.items()
    }


def _foreign_route(part: Part, data_source: str, schema: pa.Schema) -> Route:
    is_json = plain_type(schema.field("reward_model").type["ground_truth"].type) != pa.string()
    if part.function:
        return Route(bundle.embedding(capture(part.function, "mix.parts.function")), is_json, 0, 1)
    if (scorer := routed_scorer(data_source)) is None:
        raise RecipeError(
            f"{part.name} cannot be in a mix: verl has no scorer for its data_source "
            f"'{data_source}'. Give that part a `function`."
        )
    return Route(bundle.delegating(scorer.data_sources[0]), is_json, scorer.lowest, 1.0)


def routing_function(mix: Mix, parts: dict[str, MixedPart], trainer_python: str) -> RewardFunction:
    """The mix's reward.py."""
    owners: dict[str, tuple[str, Route]] = {}
    for name, part in parts.items():
        for data_source, route in part.routes.items():
            route = msgspec.structs.replace(route, scaled=route.scaled or mix.rewards == "scaled")
            other, known = owners.setdefault(data_source, (name, route))
            if known != route:
                raise RecipeError(
                    f"{other} and {name} share the data_source '{data_source}' but score "
                    "differently. Give one of them another `data_source`."
                )
    texts = dict.fromkeys(route.source for _, route in owners.values())
    modules = {text: f"reward_{number}" for number, text in enumerate(texts)}
    routes = {key: msgspec.structs.asdict(route) for key, (_, route) in owners.items()}
    for route_keys in routes.values():
        route_keys["part"] = modules[route_keys.pop("source")]
    text = bundle.routing({name: text for text, name in modules.items()}, routes)
    requires = sorted({name for part in parts.values() for name in part.manifest.requires})
    return RewardFunction(text, tuple(requires), trainer_python=trainer_python)

"""A mix as a source: its parts' rows, drawn and brought to one shape."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from verl_assets.digests import digest
from verl_assets.errors import RecipeError, RowError
from verl_assets.formats.dialogue import DIALOGUE, restored, without_padding
from verl_assets.manifest.model import Manifest
from verl_assets.manifest.splits import training_split
from verl_assets.recipe.mix import Mix
from verl_assets.records.arrow_files import parquet_tables, plain_type
from verl_assets.records.batch import positions
from verl_assets.records.table import Records, single
from verl_assets.records.values import from_json, to_json
from verl_assets.schema.types import MEDIA_TAGS
from verl_assets.sources.readers.base import Broken, Chunk
from verl_assets.sources.snapshot import Snapshot

COPIES = "copies"
"""The field that says how often a row was drawn."""
_MOST_COPIES = 10_000


def sizes(mix: Mix, available: dict[str, int]) -> dict[str, int]:
    """How many training rows to draw from each part."""
    for part in mix.parts:
        if (part.count or part.weight) and not available[part.name]:
            raise RecipeError(f"The mix needs training rows of {part.name}, which has none.")
    wanted = {part.name: part.count or available[part.name] for part in mix.parts}
    if weights := {part.name: part.weight for part in mix.parts if part.weight}:
        whole = sum(weights.values())
        size = mix.size or int(min(available[n] * whole / w for n, w in weights.items()) + 1e-9)
        exact = {name: size * weight / whole for name, weight in weights.items()}
        shares = {name: int(share + 1e-9) for name, share in exact.items()}
        by_remainder = sorted(exact, key=lambda name: shares[name] - exact[name])
        for name in by_remainder[: size - sum(shares.values())]:
            shares[name] += 1
        wanted |= shares
    for name, count in wanted.items():
        if count > _MOST_COPIES * available[name]:
            raise RecipeError(
                f"The mix would take {count:,} rows of {name}, which has {available[name]:,}. "
                f"A row can be drawn at most {_MOST_COPIES:,} times. Lower `size` or `count`."
            )
    return wanted


def mixed_chunks(mix: Mix, snapshot: Snapshot, split: str) -> Iterator[Chunk]:
    manifests = {name: part.manifest for name, part in snapshot.parts.items()}
    available, trained = _rows_in(split, manifests), training_split(snapshot.splits)
    # For every split, so that a count or weight is refused where nothing is trained on.
    drawn_sizes = sizes(mix, _rows_in(trained, manifests))
    wanted = drawn_sizes if split == trained else available
    for name, part in manifests.items():
        # RandomState, since NumPy promises that its stream never changes.
        random = np.random.RandomState(int(digest(mix.seed, name)[:8], 16))
        rounds, rest = divmod(wanted[name], max(available[name], 1))
        drawn, first = rounds + (random.permutation(available[name]) < rest), 0
        files = [file for file in snapshot.splits[split] if file.name.startswith(f"{name}/")]
        error = RowError("not_drawn", f"the mix takes {wanted[name]:,} rows of {name}")
        for table in (table for file in files for table in parquet_tables(Path(file.path))):
            rows = np.arange(first, first := first + len(table))
            table = table.cast(pa.schema([(f.name, plain_type(f.type)) for f in table.schema]))
            columns = _origins(name, part, table, rows) | _columns(table, mix.kind)
            whole, keep = pa.table({**columns, COPIES: drawn[rows]}), pa.array(drawn[rows] > 0)
            left = {
                at: Broken(error, {"recipe": name, "index": whole["index"][at].as_py()})
                for at in positions(pc.invert(keep))
            }
            yield Chunk(Records(whole.filter(keep), keep.true_count), left)


def _rows_in(split: str | None, manifests: dict[str, Manifest]) -> dict[str, int]:
    return {n: m.splits[split].rows_out if split in m.splits else 0 for n, m in manifests.items()}


def _json_texts(values: Any) -> pa.Array:
    return pa.array([None if value is None else to_json(value) for value in values], pa.string())


def _origins(name: str, part: Manifest, table: pa.Table, rows: np.ndarray) -> dict[str, Any]:
    """A row of an inner mix keeps the recipe that it first came from."""
    given = table["extra_info"] if "extra_info" in table.column_names else pa.nulls(len(rows))
    infos: list[Any] = [info or {} for info in given.to_pylist()]
    settings = {
        key: _json_texts([without_padding(info.pop(key, None) or {}) for info in infos])
        for key in ("tools_kwargs", "interaction_kwargs")
    }
    if "mix" in part.recipe:
        origins = [info["origin"] for info in infos]
        infos = [from_json(info["origin_info"]) for info in infos]
    else:
        indexes = [info.get("index", 0) for info in infos] if part.recipe else rows.tolist()
        origins = [{"recipe": name, "version": part.version, "index": at} for at in indexes]
    found = {key: [origin[key] for origin in origins] for key in ("recipe", "version", "index")}
    return {**found, **settings, "info": _json_texts(infos)}


def _columns(table: pa.Table, kind: str) -> dict[str, Any]:
    def given(name: str, default: str | None = None) -> Any:
        if name not in table.column_names or table[name].type == pa.null():
            return pa.repeat(pa.scalar(default, pa.string()), len(table))
        return table[name].fill_null(default) if default else table[name]

    name = "messages" if kind == "sft" else "prompt"
    columns = {"messages": table[name], **{media: given(media) for media in MEDIA_TAGS}}
    if DIALOGUE in table.column_names:
        rows = table.select([name, DIALOGUE]).to_pylist()
        columns["messages"] = _json_texts([restored(row, name) for row in rows])
    if kind == "sft":
        return columns | {key: given(key) for key in ("tools", "enable_thinking")}
    table = table.select([n for n in table.column_names if n != "extra_info"]).flatten()
    truths = single(table["reward_model.ground_truth"])
    return columns | {
        "data_source": given("data_source"),
        "ability": given("ability", "general"),
        "agent_name": given("agent_name", "single_turn_agent"),
        "style": given("reward_model.style", "rule"),
        "ground_truth": truths if truths.type == pa.string() else _json_texts(truths.to_pylist()),
    }

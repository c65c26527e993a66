"""The types of the tool and interaction settings that come whole from a field."""

from typing import Any

import pyarrow as pa

from verl_assets.records import shapes
from verl_assets.records.batch import Batch
from verl_assets.records.values import from_json
from verl_assets.stages.assembly import SETTINGS


def shapes_in(batch: Batch) -> dict[str, Any]:
    """The settings are stored as JSON text until the types of all rows are known."""
    found: dict[str, Any] = {}
    for name, key in SETTINGS.items():
        if name in batch.columns and batch.columns[name].type == pa.string():
            for text in batch.columns[name].unique().to_pylist():
                shape = shapes.shape_of(from_json(text), key)
                found[key] = shapes.merge(found.get(key), shape, key)
    return found

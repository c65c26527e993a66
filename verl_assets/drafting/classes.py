"""Fields that `datasets` stores as numbers, with the name of each class in the file's schema."""

import json
from contextlib import suppress

import pyarrow as pa
import pyarrow.parquet as pq

from verl_assets.drafting.fields import Field, Fields, literal
from verl_assets.sources.readers import format_of
from verl_assets.sources.snapshot import SourceFile

_MOST_CLASSES = 100


def with_class_names(fields: Fields, file: SourceFile) -> Fields:
    classes = _classes(file) if format_of(file.name) == (".parquet", None) else {}
    return Fields([_named(f, classes.get(f.name, [])) for f in fields.every], fields.size)


def _classes(file: SourceFile) -> dict[str, list[str]]:
    with suppress(pa.ArrowException, ValueError, KeyError, TypeError, AttributeError):
        features = json.loads(pq.read_schema(file.path).metadata[b"huggingface"])["info"][
            "features"
        ]
        return {
            name: list(map(str, feature["names"]))
            for name, feature in features.items()
            if isinstance(feature, dict) and feature.get("_type") == "ClassLabel"
        }
    return {}


def _named(field: Field, names: list[str]) -> Field:
    """Names such as `0` or `choice1` say no more than the number. -1 stands for no class."""
    if not 0 < len(names) <= _MOST_CLASSES or any(c.isdigit() for name in names for c in name):
        return field
    listed, by_number = ", ".join(map(literal, names)), dict(enumerate(names))
    return field.derived(f"([{listed}][{field.stored}] if {field.stored} >= 0)", by_number.get)

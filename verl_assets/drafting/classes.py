"""Classes that are stored as numbers, with their names in a parquet file's schema or in a flag."""

import json
from contextlib import suppress

import pyarrow as pa
import pyarrow.parquet as pq

from verl_assets.drafting import shapes
from verl_assets.drafting.fields import Field, Fields, literal
from verl_assets.sources.readers import format_of
from verl_assets.sources.snapshot import SourceFile

_MOST_CLASSES = 100


def with_class_names(fields: Fields, file: SourceFile) -> Fields:
    classes = _classes(file) if format_of(file.name) == (".parquet", None) else {}
    named = [_named(field, classes.get(field.name, [])) for field in fields.every]
    return Fields(named, fields.size)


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
    """Names such as `0` or `choice1` say no more than the number."""
    if not 0 < len(names) <= _MOST_CLASSES or any(c.isdigit() for name in names for c in name):
        return field
    return numbered_classes(field, names)


def numbered_classes(field: Field, names: list[str]) -> Field:
    """The field as the name of its class. -1 stands for none."""
    listed, by_number = ", ".join(map(literal, names)), dict[int | None, str](enumerate(names))
    number = f"{field.stored} | int"
    expression = f"([{listed}][{number}] if {field.stored} is defined and {number} >= 0)"
    return field.derived(expression, lambda value: by_number.get(shapes.whole_number(value)))

"""Rows from all over a source, and how to read it: with no header, or from nested lists."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from verl_assets.drafting import names, shapes
from verl_assets.drafting.classes import with_class_names
from verl_assets.drafting.fields import Fields, key_of, text_of
from verl_assets.errors import DataError
from verl_assets.recipe.source import Source
from verl_assets.records.table import Records
from verl_assets.sources.readers import finds_header
from verl_assets.sources.reading import read_files
from verl_assets.sources.snapshot import SourceFile

ROWS = 2000
_CHUNKS = 8
_HEADER_ROWS = 50
_NESTED_QUESTIONS = {"question", "question_text", "query"}
_OF_A_CONVERSATION = {"followup", "turn", "turn_id", "role"}


def sample_of(files: Sequence[SourceFile], source: Source, rows: int = ROWS) -> Fields:
    """Evenly spaced rows of several files, or of about the first 100 MB of one."""
    groups = np.array_split(np.arange(len(files)), min(len(files), _CHUNKS))
    found: list[Records] = []
    for group in groups:
        chunks = read_files([files[at] for at in group], source, names.HEADER_HINTS)
        filled = (chunk.records for chunk in chunks if chunk.records.size and chunk.records.names)
        found += itertools.islice(filled, _CHUNKS // len(groups))
    step = max(sum(records.size for records in found) / rows, 1)
    return with_class_names(Fields.of([_thinned(records, step) for records in found]), files[0])


def _thinned(records: Records, step: float) -> Records:
    # Random, since a fixed stride would see one kind of row in a file that alternates kinds.
    count = max(round(records.size / step), 1)
    return records.filter(pa.array(np.random.RandomState(0).permutation(records.size) < count))


def nested_questions(fields: Fields) -> list[str]:
    """For `source.unnest`: the lists that lead to the questions, where a record holds many."""
    if fields.named(*names.QUESTIONS, test=shapes.is_text):
        return []
    lists = [field for field in fields.top if field.filled and field.key not in names.DIALOGUES]
    return _path_to_questions({field.name: field.filled[0] for field in lists})


def _path_to_questions(record: dict[str, Any]) -> list[str]:
    for name, items in record.items():
        if items and shapes.is_list_of(items):
            keys = set(map(key_of, items[0]))
            if keys & _NESTED_QUESTIONS:
                # A turn of a conversation makes no sense without those before it.
                return [] if keys & _OF_A_CONVERSATION else [name]
            if inner := _path_to_questions(items[0]):
                return [name, *inner]
    return []


def lacks_header(file: SourceFile, source: Source) -> bool:
    """Whether each cell of a table's first row is like the cells below it, and not a name."""
    if source.header_row is not None or not finds_header(file.name):
        return False
    try:
        chunks = read_files([file], source.model_copy(update={"header_row": 0}))
        records = next(chunk.records for chunk in chunks).slice(0, _HEADER_ROWS)
    except (DataError, StopIteration):
        return False
    columns = [records.values((name,)) for name in records.names]
    first = [text_of(column[0]) for column in columns]
    is_numbered = first == list(map(str, range(len(first))))  # as pandas names columns
    if is_numbered or records.size < 2 or names.HEADER_HINTS & {cell.casefold() for cell in first}:
        return False
    kinds = [(_kind(column[0]), set(map(_kind, column[1:]))) for column in columns]
    # A word over numbers or sentences is a name. So is a question over words, as forms save them.
    has_name = any(kind not in below and kind != "number" for kind, below in kinds)
    return not has_name and any(kind in ("sentence", "number") for kind, _ in kinds)


def _kind(value: Any) -> str:
    if not text_of(value):
        return "empty"
    if shapes.is_number(value):
        return "number"
    return "sentence" if shapes.is_question(value) or shapes.words(value) > 4 else "word"

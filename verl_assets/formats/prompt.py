"""A batch's prompts, from the recipe's turns and the fields that belong with a dialogue."""

from collections.abc import Mapping, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from verl_assets.errors import RowError
from verl_assets.formats.messages import Dialogues, as_row_error, dialogues, message, unpadded
from verl_assets.formats.tool_calls import Message, Tool, check_calls, read_tools
from verl_assets.recipe.model import Turn
from verl_assets.records.batch import Batch, Problems
from verl_assets.records.lists import is_blank, items, total
from verl_assets.records.table import match_name
from verl_assets.records.values import to_json
from verl_assets.schema.types import MESSAGES
from verl_assets.templates.template import Template, field_or_template, template


def turn_template(turn: Turn) -> Template:
    return field_or_template(turn.messages) if turn.messages else template(turn.content or "")


def prompts(turns: Sequence[Turn], batch: Batch, problems: Problems) -> Dialogues:
    if not turns:
        return Dialogues(pa.repeat(pa.scalar([], MESSAGES), len(batch)))
    has_dialogue, sources = any(turn.messages for turn in turns), list(map(turn_template, turns))
    parts = []
    for turn, source in zip(turns, sources, strict=True):
        if turn.messages:
            parts.append(dialogues(source, batch, problems))
        elif turn.role == "system" and source.lone_field:
            parts.append(_system(batch.records.texts(source.lone_field)))
        else:
            parts.append(Dialogues(message(turn.role, source.render(batch, problems))))
    prompt = Dialogues.joined(parts)
    is_used = any(path[:1] == ("system",) for source in sources for path in source.fields)
    return with_system_field(prompt, batch) if has_dialogue and not is_used else prompt


def with_system_field(prompt: Dialogues, batch: Batch) -> Dialogues:
    """ShareGPT keeps the system message beside the others, in a field of its own."""
    if not match_name("system", batch.records.names):
        return prompt
    told = total(prompt.messages, pc.equal(items(prompt.messages, "role"), "system")) > 0
    texts = pc.if_else(pa.array(told), None, batch.records.texts(("system",)))
    return Dialogues.joined([_system(texts), prompt])


def _system(texts: pa.Array) -> Dialogues:
    return Dialogues(pc.if_else(is_blank(texts), pa.scalar([], MESSAGES), message("system", texts)))


def checked_tools(
    field: str | bool | None, whole: Mapping[int, list[Message]], batch: Batch, problems: Problems
) -> dict[int, list[Tool]]:
    """By position, the rows' tools. A row whose calls and results do not fit them is flagged.

    `field` is True to use a field named `tools` if there is one, as long as it holds schemas.
    """
    name = field if isinstance(field, str) else field and match_name("tools", batch.records.names)
    values = unpadded(field_or_template(name), batch, problems) if name else []
    found: dict[int, list[Tool]] = {}
    for at in {*whole, *(at for at, value in enumerate(values) if value)} - problems.keys():
        try:
            tools = _tools(values[at], is_named=isinstance(field, str)) if name else None
            check_calls(whole.get(at, []), tools)
        except RowError as error:
            problems[at] = RowError(*error.args)
        else:
            found |= {at: tools} if tools else {}
    return found


def _tools(value: object, *, is_named: bool) -> list[Tool] | None:
    try:
        with as_row_error():
            to_json(tools := read_tools(value))
    except RowError:
        # A field that merely has that name, or RL's tool settings, declares nothing.
        if is_named or (isinstance(value, str) and '"parameters"' in value):
            raise
        return None
    return tools

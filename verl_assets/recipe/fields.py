"""The kinds of value that recipe keys take, each with its own validation."""

import re
from pathlib import Path
from typing import Annotated, Any

from jinja2 import nodes
from pydantic import AfterValidator, BeforeValidator

from verl_assets.errors import RecipeError
from verl_assets.templates.keys import checked_template
from verl_assets.templates.sandbox import SANDBOX

NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,99}")
NAME_RULE = "may hold only letters, digits, '_', '-' and '.'"


def _condition(text: str) -> str:
    checked_template(text if "{{" in text else "{{ " + text + " }}")
    if "{%" not in text and "{{" in text and SANDBOX.parse(text.strip()).find(nodes.TemplateData):
        raise ValueError("has text outside {{ }}, which is true for every row. Remove the braces")
    return text


def _name(text: str) -> str:
    if not NAME.fullmatch(text):
        raise ValueError(NAME_RULE)
    return text


def checked_name(name: Any) -> str:
    if not (isinstance(name, str) and NAME.fullmatch(name)):
        raise RecipeError(f"A recipe's name {NAME_RULE}.")
    return name


def _nested(value: Any) -> Any:
    if isinstance(value, str):
        checked_template(value)
    elif isinstance(value, dict):
        for item in value.values():
            _nested(item)
    elif isinstance(value, list):
        if None in value or {} in value or len({_shape(_nested(item)) for item in value}) > 1:
            raise ValueError("a list's items must all be of one kind, and not empty")
    elif isinstance(value, int) and abs(value) >= 2**63:
        raise ValueError("a whole number must fit in 64 bits: put it in quotes")
    return value


def _shape(value: Any) -> object:
    if isinstance(value, dict):
        return tuple((key, _shape(item)) for key, item in value.items())
    return (list, *map(_shape, value[:1])) if isinstance(value, list) else type(value)


ONE_OR_MANY = BeforeValidator(
    lambda value: [value] if isinstance(value, str) else value,
    json_schema_input_type=str | list[str],
)
Condition = Annotated[str, AfterValidator(_condition)]
Name = Annotated[str, AfterValidator(_name)]
Nested = Annotated[Any, AfterValidator(_nested)]


def is_file_reference(reference: str) -> bool:
    return reference.lower().endswith((".yaml", ".yml"))


def name_of(reference: str) -> str:
    """The name of the recipe that a name or a file's path refers to."""
    return Path(reference).stem if is_file_reference(reference) else reference

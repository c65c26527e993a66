"""Reading one recipe file as plain data, and saying what is wrong with it."""

import re
from pathlib import Path
from typing import Any, ClassVar, get_args

import yaml
from pydantic import BaseModel, ValidationError

from verl_assets.errors import RecipeError, nearest
from verl_assets.recipe.model import Recipe

MAX_BYTES = 1 << 20
MAX_NODES = 100_000
MAX_DEPTH = 30


class _Loader(yaml.SafeLoader):
    """Reads only JSON's spellings as numbers and booleans, so `no`, `007` and dates stay text."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {}  # type: ignore[misc]

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        try:
            return super().construct_object(node, deep)
        except (ValueError, LookupError, AttributeError, TypeError):
            problem = f"the value does not suit its tag, !!{node.tag.rpartition(':')[2]}"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark) from None

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value if isinstance(node, yaml.MappingNode) else ():
            if not isinstance(key, yaml.ScalarNode):
                problem = "a template that starts with {{ needs single quotes around it"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            if key.value in seen:
                problem = f"the key '{key.value}' is given twice"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen.add(key.value)
        return {str(k): value for k, value in super().construct_mapping(node, deep).items()}


for _tag, _pattern in {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"-?(?:0|[1-9][0-9_]{0,99})",
    "float": r"-?[0-9]*\.[0-9]+",
    "merge": r"<<",
}.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"(?:{_pattern})$"), None)


def read_document(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise RecipeError(f"{path} is over {MAX_BYTES:,} bytes, too large for a recipe.")
        with path.open("rb") as stream:
            document = yaml.load(stream, _Loader)
    except OSError as error:
        raise RecipeError(f"Cannot read the recipe {path}: {error.strerror}.") from error
    except RecursionError:
        raise _too_large(path) from None
    except yaml.YAMLError as error:
        raise RecipeError(
            f"{path} is not valid YAML: {error}\n"
            "Put templates in single quotes, indent with spaces, and save the file as UTF-8."
        ) from error
    if not isinstance(document, dict):
        raise RecipeError(f"{path} must hold keys such as source, prompt and reward.")
    check_size(document, path)
    return document


def _too_large(path: Path) -> RecipeError:
    return RecipeError(f"{path} nests over {MAX_DEPTH} levels or holds over {MAX_NODES:,} values.")


def check_size(document: Any, path: Path) -> None:
    """Aliases let a small file stand for an enormous or endless one."""
    pending = [(document, 0)]
    count = 0
    while pending:
        value, depth = pending.pop()
        if isinstance(value, dict | list):
            count += len(value)
            if count > MAX_NODES or depth > MAX_DEPTH:
                raise _too_large(path)
            items = value.values() if isinstance(value, dict) else value
            pending += [(item, depth + 1) for item in items]


def validate(document: dict[str, Any], path: Path) -> Recipe:
    try:
        return Recipe.model_validate(document)
    except ValidationError as error:
        faults: dict[str, str] = {}
        for found in error.errors():
            place, owner = _place(found["loc"])
            message = found["msg"].removeprefix("Value error, ")
            if found["type"] == "extra_forbidden":
                message = f"unknown key. {_meant(str(found['loc'][-1]), owner)}"
            elif found["type"] == "model_type":
                message = "must hold keys, each on an indented line below it"
            # A key that takes several forms fails once for each. Ours is the telling message.
            if place not in faults or found["type"] == "value_error":
                faults[place] = message
        lines = [f"  {place or 'the recipe'}: {message}" for place, message in faults.items()]
        raise RecipeError("\n".join([f"{path} is not a valid recipe:", *lines])) from None


def _meant(key: str, owner: type[BaseModel]) -> str:
    for name, field in owner.model_fields.items():
        if any(key in section.model_fields for section in sections_in(field.annotation)):
            return f"It belongs under `{name}`."
    return nearest(key, owner.model_fields)


def sections_in(annotation: Any) -> list[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return [annotation]
    return [section for part in get_args(annotation) for section in sections_in(part)]


def _place(location: tuple[int | str, ...]) -> tuple[str, type[BaseModel]]:
    """The dotted key, without pydantic's names for a union's members, and its section."""
    section: type[BaseModel] = Recipe
    place = ""
    for position, key in enumerate(location):
        if isinstance(key, int):
            place += f"[{key}]"
        elif "[" not in key and key not in ("str", "int", "float"):
            place += f".{key}"
            if key in section.model_fields and position + 1 < len(location):
                section = next(iter(sections_in(section.model_fields[key].annotation)), section)
    return place.lstrip("."), section

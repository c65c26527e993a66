"""The recipe reference and the JSON Schema, from the model. `make docs` writes them."""

import inspect
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from verl_assets.recipe.document import sections_in
from verl_assets.recipe.loading import BUILT_IN, RecipeBook
from verl_assets.recipe.model import Recipe
from verl_assets.scorers import scorers
from verl_assets.scorers.base import Scorer
from verl_assets.templates.variables import VARIABLES

_TYPES = {"string": "text", "integer": "number", "object": "mapping", "array": "list"}


def json_schema() -> dict[str, Any]:
    """For one file as it is typed. Under `extends` any key may be absent, or null to remove it."""
    schema = Recipe.model_json_schema()
    for section in (schema, *schema["$defs"].values()):
        section.pop("required", None)
        for key in section["properties"].values():
            key.pop("title", None)
            kept = {name: key.pop(name) for name in ("description", "default") if name in key}
            forms = [form for form in key.get("anyOf", [dict(key)]) if form != {"type": "null"}]
            # `typing` caches equal unions, so their order depends on what was imported first.
            forms.sort(key=lambda form: (form.get("type") != "string", json.dumps(form)))
            key.clear()
            key.update(kept, anyOf=[*forms, {"type": "null"}])
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}


def _table(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    cells = ([" ".join(cell.split()).replace("|", "\\|") for cell in line] for line in lines)
    return "\n".join(f"| {' | '.join(line)} |" for line in cells)


def _code(texts: tuple[str, ...]) -> str:
    return ", ".join(f"`{text}`" for text in texts)


def _takes(forms: list[dict[str, Any]]) -> str:
    words = []
    for form in forms[:-1]:
        kind = form.get("type", "object")
        words += [f"`{value}`" for value in form.get("enum", [])] or [_TYPES.get(kind, kind)]
    return ", ".join(dict.fromkeys(words))


def _sections(model: type[BaseModel], place: str, schema: dict[str, Any]) -> Iterator[str]:
    keys = schema["$defs"].get(model.__name__, schema)["properties"]
    rows = []
    for name, field in model.model_fields.items():
        default = None if field.is_required() else field.get_default(call_default_factory=True)
        is_shown = default not in (None, "", [], {}) and not isinstance(default, BaseModel)
        shown = f"`{json.dumps(default)}`" if is_shown else "required" * field.is_required()
        rows.append([f"`{name}`", _takes(keys[name]["anyOf"]), shown, field.description or ""])
    yield f"## `{place}`" if place else "## Top level"
    yield inspect.cleandoc(model.__doc__ or "")
    yield _table(["Key", "Takes", "Default", "Meaning"], rows)
    for name, field in model.model_fields.items():
        for section in sections_in(field.annotation):
            yield from _sections(section, f"{place}.{name}".lstrip("."), schema)


def _home(scorer: Scorer) -> str:
    return "`reward.py`, and verl" if scorer.data_sources else "`reward.py`" * scorer.is_ours


def _scorers() -> str:
    rows = [
        [
            f"`{scorer.name}`",
            _home(scorer),
            _code(scorer.data_sources[:1]),
            _code(scorer.requires),
            scorer.summary,
        ]
        for scorer in scorers().values()
    ]
    return _table(["Scorer", "Lives in", "`data_source`", "The trainer needs", "Matches"], rows)


def _built_in() -> str:
    book = RecipeBook(BUILT_IN)
    recipes = {name: book.load(file) for name, file in sorted(book.files().items())}
    rows = [
        [f"`{name}`", recipe.kind, (recipe.source and recipe.source.hub) or "", recipe.description]
        for name, recipe in recipes.items()
    ]
    return _table(["Recipe", "Kind", "Hub source", "Holds"], rows)


def pages() -> dict[str, str]:
    schema = json_schema()
    blocks = [
        "# Recipe reference",
        "`make docs` generates this page. [Writing a recipe](recipes.md) has examples.",
        *_sections(Recipe, "", schema),
        "## Template variables",
        "A template reads each field of its record by name, and also these.",
        _table(
            ["Variable", "Where", "Meaning"],
            [[f"`{name}`", each.place, each.meaning] for name, each in VARIABLES.items()],
        ),
        "## Scorers",
        _scorers(),
        "## Built-in recipes",
        _built_in(),
    ]
    return {
        "reference.md": "\n\n".join(blocks) + "\n",
        "recipe.schema.json": json.dumps(schema, indent=1) + "\n",
    }


if __name__ == "__main__":
    for page, text in pages().items():
        Path(sys.argv[1], page).write_text(text, encoding="utf-8")

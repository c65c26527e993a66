import re

import jsonschema
import pytest
import yaml

from verl_assets.recipe.document import read_document
from verl_assets.recipe.loading import BUILT_IN
from verl_assets.recipe.reference import json_schema, pages
from verl_assets_tests.places import PROJECT

SCHEMA = jsonschema.Draft202012Validator(json_schema())


def test_the_generated_pages_are_current():
    stale = [
        name for name, text in pages().items() if (PROJECT / "docs" / name).read_text() != text
    ]
    assert not stale, "run `make docs`"


def test_the_schema_accepts_every_recipe_that_ships_or_is_shown():
    SCHEMA.check_schema(SCHEMA.schema)
    manual = "".join(
        page.read_text() for page in (PROJECT / "README.md", *PROJECT.glob("docs/*.md"))
    )
    blocks = re.findall(r"(?sm)```yaml\n(.*?)^ *```", manual)
    shown = [yaml.safe_load(block) for block in blocks if "RecipesComponent" not in block]
    for document in (
        *map(read_document, BUILT_IN.glob("*.yaml")),
        *shown,
        {"mix": {"parts": ["a"]}},
    ):
        SCHEMA.validate(document)


@pytest.mark.parametrize(
    "document",
    [
        {"promt": "x"},
        {"source": {"limit": 0}},
        {"curate": {"leaks": "yes"}},
        {"prompt": [{"role": "me"}]},
    ],
)
def test_the_schema_refuses_mistakes(document):
    assert not SCHEMA.is_valid(document)

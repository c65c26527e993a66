"""Refusing a recipe that would publish a secret where it cannot be masked."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from verl_assets.errors import RecipeError
from verl_assets.masking import MASK, find_secret, redact_values
from verl_assets.recipe.model import Recipe
from verl_assets.recipe.paths import named_files, named_functions
from verl_assets.usercode import capture

_ONLY_DESCRIBED = {"description", "source", "replies", "curate", "mix", "refresh"}
"""Their text reaches the manifest and the report, where it is masked, and no row or code."""
_LARGEST_SCANNED = 1 << 20
_NOT_PUBLISHED = "Nothing was published."


def refuse_secrets(recipe: Recipe) -> None:
    for file, text in _published_texts(recipe):
        if found := find_secret(text):
            raise RecipeError(
                f"Line {found[0]} of {file} holds {found[1]}, and that file is published with the "
                "export. Keep the secret in an environment variable, and read it with "
                f'os.environ["NAME"]. {_NOT_PUBLISHED}'
            )
    settings = recipe.model_dump(mode="json", exclude_defaults=True, exclude=_ONLY_DESCRIBED)
    if key := next(_secret_keys(settings, ""), None):
        raise RecipeError(
            f"`{key}` holds a secret, which would be published in the rows or the trainer's code. "
            f"Give it to the trainer in an environment variable instead. {_NOT_PUBLISHED}"
        )


def _published_texts(recipe: Recipe) -> Iterator[tuple[str, str]]:
    for named in named_functions(recipe):
        code = capture(*named)
        yield from ((f"{code.folder}/{module}.py", text) for module, text in code.sources)
    shipped = recipe.model_copy(update=dict.fromkeys(_ONLY_DESCRIBED))
    for file in filter(Path.is_file, named_files(shipped)):
        if os.path.getsize(file) <= _LARGEST_SCANNED:
            yield str(file), file.read_text(encoding="utf-8", errors="replace")


def _secret_keys(value: Any, key: str) -> Iterator[str]:
    if isinstance(value, dict):
        for name, item in value.items():
            yield from _secret_keys(item, f"{key}.{name}".lstrip("."))
    elif isinstance(value, list):
        for item in value:
            yield from _secret_keys(item, key)
    elif isinstance(value, str) and (
        find_secret(value) or redact_values(value, key) == MASK != value
    ):
        yield key

"""Finding recipes by name or path, and applying `extends`."""

import copy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from verl_assets.errors import RecipeError, nearest
from verl_assets.recipe.document import check_size, read_document, validate
from verl_assets.recipe.fields import NAME, NAME_RULE, is_file_reference
from verl_assets.recipe.mix import is_parquet
from verl_assets.recipe.model import Recipe
from verl_assets.recipe.source import ORIGIN_KEYS, ORIGINS
from verl_assets.settings import absolute

BUILT_IN = Path(__file__).parents[1] / "recipes"
_PATH_KEYS = (
    ("transform",),
    ("labels",),
    ("source", "path"),
    ("source", "function"),
    ("source", "image_root"),
    ("reward", "function"),
    ("reward", "checker"),
    ("reward", "database"),
    ("replies", "path"),
    ("curate", "tool_schemas"),
    ("curate", "pass_rate", "replies", "path"),
)


@dataclass(frozen=True)
class RecipeBook:
    """The built-in recipes, and the user's, which shadow those of the same name."""

    folder: Path

    def files(self) -> dict[str, Path]:
        return {**_recipes_in(BUILT_IN), **_recipes_in(self.folder)}

    def find(self, reference: str) -> Path:
        if is_file_reference(reference):
            return Path(absolute(reference))
        files = self.files()
        if reference not in files:
            raise RecipeError(
                f"There is no recipe '{reference}' in {self.folder} or among the built-in ones. "
                f"{nearest(reference, files)}"
            )
        return files[reference]

    def load(self, path: Path, document: dict[str, Any] | None = None) -> Recipe:
        """With a `document`, no file is read, and `path` gives only its name and folder."""
        if not NAME.fullmatch(path.stem):
            raise RecipeError(f"Rename {path}: a recipe's name {NAME_RULE}.")
        if document is not None:
            check_size(document, path)
        resolved = self._resolve(path, (), copy.deepcopy(document))
        if self._kinds(resolved, (path,)) == {"sft"} and "mix" in resolved:
            resolved["mix"]["kind"] = "sft"
        return validate(resolved, path)

    def _kinds(self, document: dict[str, Any], mixes: tuple[Path, ...]) -> set[str]:
        """A recipe's kind, or that of a mix's parts. The last of `mixes` is the document's."""
        parts = _section(document, "mix").get("parts")
        if not isinstance(parts, list):
            return {next((kind for kind in ("sft", "preference") if kind in document), "rl")}
        stated = _section(document, "mix").get("kind")
        kinds = {stated} if isinstance(stated, str) else set()
        for reference in (part.get("recipe") for part in parts if isinstance(part, dict)):
            if isinstance(reference, str):
                if (file := self.find(reference)) in mixes:
                    circle = " -> ".join(each.name for each in (*mixes, file))
                    raise RecipeError(f"Recipes read each other in a circle: {circle}")
                kinds |= self._kinds(self._resolve(file, ()), (*mixes, file))
        if len(kinds) > 1 or "preference" in kinds:
            raise RecipeError(
                f"{mixes[-1]}: a mix's parts must be all RL or all SFT, and these are "
                f"{' and '.join(sorted(map(str, kinds)))}."
            )
        return kinds

    def _resolve(
        self, path: Path, children: tuple[Path, ...], document: dict[str, Any] | None = None
    ) -> dict[str, Any]:
        if path in children:
            circle = " -> ".join(file.name for file in (*children, path))
            raise RecipeError(f"Recipes extend each other in a circle: {circle}")
        document = read_document(path) if document is None else document
        _anchor(document, path.parent)
        reference = document.pop("extends", None)
        if reference is None:
            return _merge({}, document)
        base = self._resolve(self._parent(str(reference), path), (*children, path))
        base.pop("description", None)
        source, inherited = document.get("source"), base.get("source")
        if isinstance(source, dict) and isinstance(inherited, dict):
            moved = any(source.get(key) for key in ORIGINS)
            base["source"] = {
                k: v for k, v in inherited.items() if not moved or k not in ORIGIN_KEYS
            }
        return _merge(base, document)

    def _parent(self, reference: str, child: Path) -> Path:
        if is_file_reference(reference):
            return Path(absolute(reference, child.parent))
        if reference == child.stem and reference in (built_in := _recipes_in(BUILT_IN)):
            return built_in[reference]
        # A built-in recipe keeps its meaning when a user shadows the one that it extends.
        if reference in (siblings := _recipes_in(child.parent)):
            return siblings[reference]
        try:
            return self.find(reference)
        except RecipeError as error:
            raise RecipeError(f"{child}: extends: {error}") from None


def is_built_in(file: Path | None) -> bool:
    return file is not None and file.parent == BUILT_IN


def _recipes_in(folder: Path) -> dict[str, Path]:
    files = sorted(path for path in folder.glob("[!.]*") if is_file_reference(path.name))
    return {path.stem: path for path in files}


def _merge(base: dict[str, Any], override: dict[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in override.items():
        if value is None:
            merged.pop(key, None)
        elif key == "columns" and isinstance(value, dict):  # where null leaves a column out
            merged[key] = {**base.get(key, {}), **value}
        elif isinstance(value, dict):
            merged[key] = _merge(base[key] if isinstance(base.get(key), dict) else {}, value)
        else:
            merged[key] = value
    return merged


def _anchor(document: dict[str, Any], folder: Path) -> None:
    """Make paths absolute, so that an inherited one stays relative to the file that gave it."""
    for *sections, key in _PATH_KEYS:
        section = _section(document, *sections)
        if isinstance(section.get(key), str | Path) and section[key]:
            section[key] = absolute(str(section[key]), folder)
    if is_file_reference(str((source := _section(document, "source")).get("recipe"))):
        source["recipe"] = absolute(str(source["recipe"]), folder)

    def file_or_name(value: Any) -> Any:
        local = isinstance(value, str) and (is_file_reference(value) or (folder / value).exists())
        return absolute(value, folder) if local else value

    if tools := document.get("toolbox"):
        document["toolbox"] = [
            absolute(tool, folder) if isinstance(tool, str) and "." in tool else tool
            for tool in (tools if isinstance(tools, list) else [tools])
        ]
    reward = _section(document, "reward")
    if files := reward.get("files"):
        listed = files if isinstance(files, list) else [files]
        reward["files"] = [absolute(f, folder) if isinstance(f, str) else f for f in listed]
    for term in (_section(reward, "terms", name) for name in _section(reward, "terms")):
        if isinstance(term.get("function"), str):
            term["function"] = absolute(term["function"], folder)
    curate, mix = _section(document, "curate"), _section(document, "mix")
    if isinstance(curate.get("against"), str):
        curate["against"] = [curate["against"]]
    if isinstance(curate.get("against"), list):
        curate["against"] = [file_or_name(item) for item in curate["against"]]
    if "tokenizer" in curate:
        curate["tokenizer"] = file_or_name(curate["tokenizer"])
    if isinstance(mix.get("parts"), list):
        mix["parts"] = [_anchored_part(part, folder) for part in mix["parts"]]


def _anchored_part(part: Any, folder: Path) -> Any:
    part = {"recipe": part} if isinstance(part, str) else part
    if not isinstance(part, dict):
        return part
    part = {
        "path" if key == "recipe" and is_parquet(value) else key: value
        for key, value in part.items()
    }
    files = [
        "path",
        "function",
        *(["recipe"] if is_file_reference(str(part.get("recipe"))) else []),
    ]
    return part | {
        key: absolute(part[key], folder) for key in files if isinstance(part.get(key), str)
    }


def _section(document: dict[str, Any], *keys: str) -> dict[str, Any]:
    for key in keys:
        document = document[key] if isinstance(document.get(key), dict) else {}
    return document

"""From a recipe's `toolbox` to tools.py, which needs neither this package nor the user's files."""

import json
import pprint
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import yaml

from verl_assets.errors import RecipeError, nearest
from verl_assets.manifest.model import TOOLS, Manifest
from verl_assets.recipe.model import Recipe
from verl_assets.rewards.routing import part_folder
from verl_assets.rewards.side_files import side_files
from verl_assets.shipped.packing import shipped
from verl_assets.shipped.reach import syntax_tree
from verl_assets.storage.store import open_store
from verl_assets.trainer.tools.schemas import schema_of
from verl_assets.usercode import UserCode, capture, constant_in, declared_needs

_CHECKERS = ("calc_geo3k_reward", "calc_gsm8k_reward")
BUILT_IN = (*_CHECKERS, "code_interpreter", "search")
_SHIPPED = "verl_assets.trainer.tools.shipped"


@dataclass(frozen=True)
class Tool:
    schema: dict[str, Any]
    module: str
    attribute: str
    sources: dict[str, str]
    config: dict[str, Any] | None = None
    """What a subclass of verl's BaseTool is made with. None for a function."""
    variables: dict[str, str] = field(default_factory=dict)
    """The environment variables that it reads, and what each is."""
    libraries: list[str] = field(default_factory=list)
    folder: str = field(default="", compare=False)
    """Where its files are, from the version's folder."""
    code: UserCode | None = field(default=None, compare=False)
    """The user's files that it was read from. It is not written into tools.py."""

    @property
    def name(self) -> str:
        return str(self.schema["function"]["name"])


@dataclass(frozen=True)
class Toolbox:
    tools: tuple[Tool, ...] = ()
    files: dict[str, Path] = field(default_factory=dict)
    """Those of `reward.files`, by the names under which the tools look for them."""

    @classmethod
    def for_recipe(cls, recipe: Recipe) -> "Toolbox":
        """Reads the files, and runs none."""
        references = recipe.toolbox if recipe.kind == "rl" else []
        own = cls.of(tool for reference in references for tool in _tools(reference))
        named = recipe.tools if isinstance(recipe.tools, dict) else {}
        implied = [n for n in named if n not in own.names and _is_built_in(n, named[n])]
        whole = cls.of([*own.tools, *(tool for name in implied for tool in _tools(name))])
        listed = recipe.reward.files if recipe.reward and whole.codes else []
        return replace(whole, files=side_files(listed, [code.folder for code in whole.codes]))

    @classmethod
    def shipped_with(cls, exports: Iterable[Manifest]) -> "Toolbox":
        """The tools of a mix's parts. Their files come with the parts' rewards."""
        return cls.of(tool for export in exports if TOOLS in export.files for tool in _of(export))

    @classmethod
    def of(cls, tools: Iterable[Tool]) -> "Toolbox":
        by_name: dict[str, Tool] = {}
        for tool in tools:
            if by_name.setdefault(tool.name, tool) != tool:
                raise RecipeError(f"Two different tools are named '{tool.name}'. Rename one.")
        return cls(tuple(by_name[name] for name in sorted(by_name)))

    @property
    def names(self) -> list[str]:
        return [tool.name for tool in self.tools]

    @property
    def codes(self) -> list[UserCode]:
        return [tool.code for tool in self.tools if tool.code]

    @property
    def variables(self) -> dict[str, str]:
        return {name: why for tool in self.tools for name, why in tool.variables.items()}

    @property
    def libraries(self) -> list[str]:
        return sorted({name for tool in self.tools for name in tool.libraries} - {"verl"})

    @property
    def source(self) -> str:
        """Empty where there are no tools."""
        if not self.tools:
            return ""
        entries = [asdict(replace(tool, code=None)) for tool in self.tools]
        table = pprint.pformat(entries, width=100, sort_dicts=False)
        return f"{shipped(f'{_SHIPPED}.registry')}\n\nTOOLS = {table}\n\nregister(TOOLS)\n"


def _of(export: Manifest) -> Iterator[Tool]:
    source = b"".join(open_store(export.path).read(TOOLS)).decode()
    for tool in (Tool(**entry) for entry in constant_in(source, "TOOLS", TOOLS)):
        folder = f"{part_folder(export.name)}/{tool.folder}".rstrip("/")
        yield replace(tool, folder=folder) if export.side_files else tool


def _is_built_in(name: str, settings: dict[str, Any]) -> bool:
    """A checker that is given no ground truth must be another tool of the same name."""
    given = settings.get("create_kwargs")
    has_truth = isinstance(given, dict) and "ground_truth" in given
    return has_truth if name in _CHECKERS else name in BUILT_IN


def _tools(reference: str) -> Iterable[Tool]:
    if reference.lower().endswith((".yaml", ".yml")):
        return _configured(Path(reference))
    if ".py:" in reference:
        code = capture(reference, "toolbox")
        tool = _function(dict(code.sources), code.module, code.name, list(code.libraries))
        return [replace(tool, code=code)]
    if reference not in BUILT_IN:
        raise RecipeError(
            f"toolbox: '{reference}' is no built-in tool, file.py:function or .yaml file. "
            f"{nearest(reference, BUILT_IN)}"
        )
    source = shipped(f"{_SHIPPED}.{reference}")
    return [_function({reference: source}, reference, reference, [])]


def _function(sources: dict[str, str], module: str, name: str, libraries: list[str]) -> Tool:
    tree, file = syntax_tree(sources[module]), f"{module}.py"
    variables = declared_needs(sources[module], file)
    return Tool(schema_of(tree, name, file), module, name, sources, None, variables, libraries)


def _configured(path: Path) -> Iterator[Tool]:
    """The classes of one of verl's own tool configuration files."""
    try:
        listed = json.loads(json.dumps(yaml.safe_load(path.read_bytes())["tools"], default=str))
        entries = [_entry(tool) for tool in listed]
    except (OSError, yaml.YAMLError, LookupError, TypeError, ValueError, AttributeError) as error:
        raise RecipeError(
            f"toolbox: {path} needs `tools`, each with a `class_name` such as module.Class and a "
            f"`tool_schema`: {error!r}"
        ) from error
    for module, name, schema, config in entries:
        if "${" in json.dumps(config):
            raise RecipeError(
                f"toolbox: {name} in {path} has a ${{...}} in its config, which only verl's own "
                "loader fills in. Read the environment in the class."
            )
        if (file := path.with_name(f"{module.rpartition('.')[2]}.py")).is_file():
            code = capture(f"{file}:{name}", "toolbox")
            sources, libraries = dict(code.sources), list(code.libraries)
            yield Tool(
                schema, code.module, name, sources, config, code.variables, libraries, code=code
            )
        else:
            sources = {"installed": f"from {module} import {name}\n"}
            yield Tool(schema, "installed", name, sources, config, {}, [module.partition(".")[0]])


def _entry(tool: dict[str, Any]) -> tuple[str, str, dict[str, Any], dict[str, Any]]:
    module, name = tool["class_name"].rsplit(".", 1)
    if not all(part.isidentifier() for part in tool["class_name"].split(".")):
        raise ValueError(tool["class_name"])
    if missing := {"name", "description"} - tool["tool_schema"]["function"].keys():
        raise KeyError(*missing)
    return module, name, {"type": "function", **tool["tool_schema"]}, dict(tool.get("config") or {})

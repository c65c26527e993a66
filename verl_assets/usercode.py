"""A user's `file.py:function`, captured as text so that it can be versioned and sent to workers."""

import ast
import functools
import sys
import threading
import tokenize
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from verl_assets.errors import RecipeError, nearest
from verl_assets.shipped.embedded import load_module

_LOADING = threading.RLock()


@dataclass(frozen=True)
class UserCode:
    folder: str
    module: str
    name: str
    sources: tuple[tuple[str, str], ...]
    """The file, and the files beside it that it imports."""
    libraries: tuple[str, ...]
    """Its other imports, less the standard library."""

    @property
    def identity(self) -> tuple[object, ...]:
        return self.module, self.name, self.sources

    def may_read(self, name: str, position: int) -> bool:
        """False only if the function plainly ignores the argument of that name or position."""
        tree = ast.parse(dict(self.sources)[self.module])
        found = [n for n in tree.body if isinstance(n, ast.FunctionDef) and n.name == self.name]
        if len(found) != 1 or found[0].decorator_list:
            return True
        arguments = found[0].args
        positional = [*arguments.posonlyargs, *arguments.args][position:]
        carriers = [*positional, arguments.vararg, arguments.kwarg]
        names = {name, "locals", "vars", *(carrier.arg for carrier in carriers if carrier)}
        return any(isinstance(n, ast.Name) and n.id in names for n in ast.walk(found[0]))

    def load(self) -> Callable[..., Any]:
        with _LOADING:
            return _load(self)


def capture(reference: str, key: str) -> UserCode:
    """Read, but do not run, the code that the recipe's `key` names."""
    file, _, name = reference.rpartition(":")
    path = Path(file)
    sources: dict[str, str] = {}
    libraries: set[str] = set()
    pending = [path]
    while pending:
        current = pending.pop()
        try:
            with tokenize.open(current) as stream:
                sources[current.stem] = stream.read()
            tree = ast.parse(sources[current.stem], str(current))
        except (OSError, SyntaxError, ValueError) as error:
            raise RecipeError(f"{key}: cannot read {current}: {error}") from error
        for module in _imports(tree) - sources.keys():
            if (sibling := path.with_name(f"{module}.py")).is_file():
                pending.append(sibling)
            elif (path.with_name(module) / "__init__.py").is_file():
                raise RecipeError(
                    f"{key}: {current.name} imports the folder '{module}'. Only single .py files "
                    "beside it can go with it: move the code into one."
                )
            elif module not in sys.stdlib_module_names:
                libraries.add(module)
    ordered = tuple(sorted(sources.items()))
    return UserCode(str(path.parent), path.stem, name, ordered, tuple(sorted(libraries)))


def _imports(tree: ast.AST) -> set[str]:
    names: list[str] = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module:
            names.append(node.module)
    return {name.partition(".")[0] for name in names}


@functools.cache
def _load(code: UserCode) -> Callable[..., Any]:
    try:
        module = load_module(dict(code.sources), code.module, code.folder)
    except (Exception, SystemExit) as error:
        raise RecipeError(f"{code.module}.py failed on import: {error!r}") from error
    functions = {name: value for name, value in vars(module).items() if callable(value)}
    if code.name not in functions:
        raise RecipeError(
            f"{code.module}.py has no function '{code.name}'. {nearest(code.name, functions)}"
        )
    return functions[code.name]

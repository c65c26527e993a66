"""A user's `file.py:function`, captured as text so that it can be versioned and sent to workers."""

import ast
import functools
import sys
import threading
import tokenize
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from verl_assets.errors import RecipeError, nearest
from verl_assets.shipped.embedded import load_module
from verl_assets.shipped.reach import reached, syntax_tree

_LOADING = threading.RLock()


@dataclass(frozen=True)
class UserCode:
    folder: str
    module: str
    name: str
    sources: tuple[tuple[str, str], ...]
    """The file and the user's files that it imports, each by its path from `folder`, less `.py`."""
    libraries: tuple[str, ...]
    """Its other imports, less the standard library."""

    @property
    def identity(self) -> tuple[object, ...]:
        return self.module, self.name, self.sources

    @property
    def strings(self) -> list[str]:
        """The string literals of the function and of what it uses, less docstrings."""
        texts = {**dict(self.sources)}
        texts[self.module] = reached(texts[self.module], [self.name])
        nodes = [node for text in texts.values() for node in ast.walk(syntax_tree(text))]
        docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
        constants = [n for n in nodes if isinstance(n, ast.Constant) and n not in docstrings]
        return [node.value for node in constants if isinstance(node.value, str)]

    @property
    def variables(self) -> dict[str, str]:
        """The environment variables that the file declares in `NEEDS`, each with what it is."""
        return declared_needs(dict(self.sources)[self.module], f"{self.module}.py")

    def may_read(self, name: str, position: int) -> bool:
        """False only if the function plainly ignores the argument of that name or position."""
        tree = syntax_tree(dict(self.sources)[self.module])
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
        if (module := current.relative_to(path.parent).with_suffix("").as_posix()) in sources:
            continue
        try:
            with tokenize.open(current) as stream:
                sources[module] = stream.read()
            tree = syntax_tree(sources[module])
        except SyntaxError as error:
            raise RecipeError(
                f"{key}: cannot read {current}, line {error.lineno}: {error.msg}"
            ) from error
        except (OSError, ValueError) as error:
            raise RecipeError(f"{key}: cannot read {current}: {error}") from error
        for choices in _imports(tree, module, key):
            own = [file for parts in choices for file in _files_of(parts, path.parent)]
            pending += own
            if not own and choices[0] and choices[0][0] not in sys.stdlib_module_names:
                libraries.add(choices[0][0])
    ordered = tuple(sorted(sources.items()))
    return UserCode(str(path.parent), path.stem, name, ordered, tuple(sorted(libraries)))


def declared_needs(source: str, file: str) -> dict[str, str]:
    needs = constant_in(source, "NEEDS", file) or {}
    if not isinstance(needs, dict):
        raise RecipeError(f"NEEDS in {file} must map each environment variable to what it is.")
    return needs


def constant_in(source: str, name: str, file: str) -> Any:
    """The literal that a file assigns to a name, without running the file. None if it has none."""
    for node in syntax_tree(source).body:
        if not (isinstance(node, ast.Assign | ast.AnnAssign) and node.value):
            continue
        target = node.targets[0] if isinstance(node, ast.Assign) else node.target
        if ast.unparse(target) == name:
            try:
                return ast.literal_eval(node.value)
            except ValueError:
                raise RecipeError(f"{name} in {file} must be a plain literal.") from None
    return None


def _imports(tree: ast.AST, module: str, key: str) -> Iterator[list[list[str]]]:
    """For each import, the modules that it may name, each as its path from the code's folder."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ([alias.name.split(".")] for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            if node.level > module.count("/") + 1:
                raise RecipeError(
                    f"{key}: {module}.py imports from above the function's folder. Only that "
                    "folder and those below it can go with the function: move the code there."
                )
            origin = module.split("/")[: -node.level] if node.level else []
            origin += node.module.split(".") if node.module else []
            yield [origin, *([*origin, alias.name] for alias in node.names)]


def _files_of(parts: list[str], folder: Path) -> list[Path]:
    """The user's files that importing a module runs. A package need have no `__init__.py`."""
    steps = [folder.joinpath(*parts[: depth + 1]) for depth in range(len(parts))]
    files = (file for step in steps for file in (step / "__init__.py", Path(f"{step}.py")))
    return [file for file in files if file.is_file()]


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

"""Packing a module of ours, with those that it imports, into text that runs on its own."""

import ast
import functools
import re
from collections.abc import Iterator
from importlib.machinery import ModuleSpec
from importlib.util import find_spec, resolve_name
from pathlib import Path

from verl_assets.errors import RecipeError
from verl_assets.shipped.reach import reached, syntax_tree

_LOADER = "verl_assets.shipped.embedded"
_SCORERS = "verl_assets.scorers"
_PROGRAM = re.compile(r'\bshipped\("([\w.]+)"\)')
_OWN_IMPORT = f"from {__name__} import shipped\n"
_FUTURE = re.compile(r"^from __future__ import .*\n", re.MULTILINE)
_DOCSTRING = re.compile(r'\A""".*?"""\n+', re.DOTALL)


@functools.cache
def shipped(module: str) -> str:
    """A module's text as one file that needs neither this package nor the module's own.

    A reward that starts a program of its own calls `shipped("module")`, which packing replaces.
    """
    return packed(_read(module), module)


@functools.lru_cache(maxsize=64)
def packed(text: str, module: str) -> str:
    """`text`, as if it were `module`, with whatever it imports from that package or from ours.

    Each imported module keeps a namespace of its own.
    """
    packages = {"verl_assets", module.partition(".")[0]}
    imports = list(_imports(text, module, packages))
    if not imports:
        return text
    lines = text.split("\n")
    for node, origin in sorted(imports, key=lambda found: -found[0].lineno):
        bindings = [" " * node.col_offset + _binding(origin, alias) for alias in node.names]
        lines[node.lineno - 1 : node.end_lineno] = bindings * (origin != _LOADER)
    body = "\n".join(lines)
    head = "".join([*_DOCSTRING.findall(body), *_FUTURE.findall(body)])
    loader = _DOCSTRING.sub("", _read(_LOADER))
    table = literal(_sources([each for each in imports if each[1] != _LOADER], packages))
    return f"{head}{loader}\n\n_SHIPPED = {table}\n\n{_FUTURE.sub('', _DOCSTRING.sub('', body))}"


def literal(sources: dict[str, str]) -> str:
    """Python for a mapping of texts, which keeps each of their lines on a line."""
    entries = (f"    {name!r}: {_quoted(text, '    ')},\n" for name, text in sources.items())
    return "".join(["{\n", *entries, "}"])


def _quoted(text: str, indent: str = "") -> str:
    lines = text.splitlines(keepends=True) or [""]
    return "".join(["(\n", *(f"{indent}    {line!r}\n" for line in lines), f"{indent})"])


def _imports(text: str, module: str, packages: set[str]) -> Iterator[tuple[ast.ImportFrom, str]]:
    """Each import from one of `packages`, with the full name of the module that it reads."""
    for node in _statements(syntax_tree(text)):
        if isinstance(node, ast.ImportFrom):
            relative = "." * node.level + (node.module or "")
            origin = resolve_name(relative, module.rpartition(".")[0])
            if origin.partition(".")[0] in packages:
                yield node, origin


def _statements(node: ast.AST) -> Iterator[ast.AST]:
    """At any depth. `ast.walk` would visit every expression too, which is far slower."""
    for block in ("body", "orelse", "handlers", "finalbody", "cases"):
        for statement in getattr(node, block, ()):
            yield statement
            yield from _statements(statement)


def _binding(origin: str, alias: ast.alias) -> str:
    module, name = _target(origin, alias)
    loaded = f"load_module(_SHIPPED, {module.replace('.', '/')!r})"
    return f"{alias.asname or alias.name} = {loaded}{f'.{name}' if name else ''}"


def _target(origin: str, alias: ast.alias) -> tuple[str, str | None]:
    """The module that an imported name stands for, or else the module and the name in it."""
    is_package = _spec(origin).submodule_search_locations is not None
    return (f"{origin}.{alias.name}", None) if is_package else (origin, alias.name)


def _sources(imports: list[tuple[ast.ImportFrom, str]], packages: set[str]) -> dict[str, str]:
    texts: dict[str, str] = {}
    wanted: dict[str, set[str | None]] = {}
    while imports:
        node, origin = imports.pop()
        for module, name in (_target(origin, alias) for alias in node.names):
            if name in (names := wanted.setdefault(module, set())):
                continue
            names.add(name)
            text = _read(module)
            # A scorer's module also holds its class, which only a build has any use for.
            if _SCORERS in module + text and None not in names:
                text = reached(text, map(str, names))
            if texts.get(module) != text:
                texts[module] = text
                imports += _imports(text, module, packages)
    return {module.replace(".", "/"): texts[module] for module in sorted(texts)}


def _spec(module: str) -> ModuleSpec:
    """Without importing the module, since its libraries may be installed only for the trainer."""
    try:
        spec = find_spec(module)
    except ModuleNotFoundError:
        spec = None
    if spec is None:
        raise RecipeError(
            f"{module} cannot go into reward.py: there is no such module. A shipped function "
            "imports its own code as `from package.module import name`."
        )
    return spec


def _read(module: str) -> str:
    text = Path(str(_spec(module).origin)).read_text(encoding="utf-8").replace(_OWN_IMPORT, "")
    return _PROGRAM.sub(lambda match: _quoted(shipped(match[1])), text)

"""Cutting a module down to the definitions that some of its names use."""

import ast
import copy
import functools
import gc
import threading
from collections.abc import Iterable

_IMPORTS = ast.Import | ast.ImportFrom
_DEFINITIONS = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
_NEVER_TRUE = ("__name__ == '__main__'", "TYPE_CHECKING")
_PARSING = threading.Lock()


@functools.lru_cache(maxsize=512)
def syntax_tree(text: str) -> ast.Module:
    """Callers share it, and must not change it.

    Before Python 3.11.8, a parse fails if a garbage collection lets another one run meanwhile.
    """
    with _PARSING:
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            return ast.parse(text)
        finally:
            if was_collecting:
                gc.enable()


def reached(text: str, names: Iterable[str]) -> str:
    """The module's text, less the top-level definitions and imports that `names` do not need."""
    body = syntax_tree(text).body
    wanted, kept = set(names), set[ast.stmt]()
    while more := [node for node in body if node not in kept and _is_needed(node, wanted)]:
        kept.update(more)
        wanted |= {n.id for node in more for n in ast.walk(node) if isinstance(n, ast.Name)}
    lines, pieces, end = text.split("\n"), [], 0
    for node in body:
        start, end = end, node.end_lineno or node.lineno
        if node in kept and isinstance(node, _IMPORTS):
            narrowed = copy.copy(node)
            narrowed.names = [a for a in node.names if _bound(a) in wanted] or node.names
            pieces.append(ast.unparse(narrowed))
        elif node in kept:
            pieces += lines[start:end]
    return "\n".join([*pieces, ""])


def _is_needed(node: ast.stmt, wanted: set[str]) -> bool:
    """A statement that defines nothing is there for its effect, so it is needed by all."""
    if isinstance(node, _DEFINITIONS):
        return node.name in wanted
    if isinstance(node, _IMPORTS):
        is_future = getattr(node, "module", "") == "__future__"
        return is_future or any(_bound(alias) in {"*", *wanted} for alias in node.names)
    if isinstance(node, ast.If) and ast.unparse(node.test) in _NEVER_TRUE:
        return bool(node.orelse)
    names = [n for n in ast.walk(node) if isinstance(n, ast.Name)]
    defined = {name.id for name in names if isinstance(name.ctx, ast.Store)}
    is_assignment = isinstance(node, ast.Assign | ast.AnnAssign) and bool(defined)
    return not is_assignment or bool(defined & wanted)


def _bound(alias: ast.alias) -> str:
    return alias.asname or alias.name.partition(".")[0]

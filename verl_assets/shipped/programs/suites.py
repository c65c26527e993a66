"""Tests as they are written for a script, for pytest or for unittest."""

import ast
import symtable
import sys
import types
from typing import Any

MODULES = {name: name for name in (*sys.stdlib_module_names, "numpy")} | {"np": "numpy"}
"""Those that tests may use without an import, by the name that they use."""


def runnable(source: str) -> ast.Module:
    """With what stands under `if __name__ == "__main__"` brought out, less any test runner."""
    tests = ast.parse(source)
    body = [inner for node in tests.body for inner in (_main_block(node) or [node])]
    tests.body = [node for node in body if not (_starts_runner(node) or _imports_all(node))]
    return tests


def _main_block(node: ast.stmt) -> list[ast.stmt]:
    if isinstance(node, ast.If) and ast.unparse(node.test) == "__name__ == '__main__'":
        return node.body
    return []


def _starts_runner(node: ast.stmt) -> bool:
    runners = ("unittest.main(", "pytest.main(")
    return isinstance(node, ast.Expr) and any(runner in ast.unparse(node) for runner in runners)


def _imports_all(node: ast.stmt) -> bool:
    """That would let the program replace the tests' own names."""
    return isinstance(node, ast.ImportFrom) and ast.unparse(node) == "from solution import *"


def used_names(source: ast.Module) -> set[str]:
    return {node.id for node in ast.walk(source) if isinstance(node, ast.Name)}


def dotted_names(*sources: ast.Module) -> set[str]:
    """The names that stand before a dot, as a module's does."""
    nodes = (node for source in sources for node in ast.walk(source))
    owners = (node.value for node in nodes if isinstance(node, ast.Attribute))
    return {owner.id for owner in owners if isinstance(owner, ast.Name)}


def undefined_names(*sources: ast.Module) -> set[str]:
    """The global names that the sources read and none of them binds, Python's own among them."""
    tables = [symtable.symtable(ast.unparse(source), "tests.py", "exec") for source in sources]
    for table in tables:
        tables += table.get_children()
    symbols = [symbol for table in tables for symbol in table.get_symbols() if symbol.is_global()]
    bound = {s.get_name() for s in symbols if s.is_local() or s.is_assigned() or s.is_imported()}
    return {symbol.get_name() for symbol in symbols} - bound


def unimported_modules(*sources: ast.Module) -> set[str]:
    """Tests were often run after their reference solution, and rely on what that imported."""
    return undefined_names(*sources) & dotted_names(*sources) & MODULES.keys()


def stubs(setup: ast.Module, tests: ast.Module) -> set[str]:
    """The names in the tests that `setup` only declares, and leaves for the program to write."""
    used = used_names(tests)
    last = {n.name: n for n in setup.body if isinstance(n, (ast.FunctionDef, ast.ClassDef))}
    return {name for name, node in last.items() if name in used and _is_stub(node)}


def _is_stub(node: ast.FunctionDef | ast.ClassDef) -> bool:
    if isinstance(node, ast.FunctionDef):
        return all(map(_is_placeholder, node.body))
    methods = [n for n in node.body if isinstance(n, ast.FunctionDef) and n.name != "__init__"]
    return bool(methods) and all(map(_is_stub, methods))


def _is_placeholder(node: ast.stmt) -> bool:
    if isinstance(node, ast.Expr):
        return isinstance(node.value, ast.Constant)  # a docstring, or `...`
    return isinstance(node, ast.Pass) or ast.unparse(node).startswith("raise NotImplementedError")


def collected(tests: ast.Module) -> list[str]:
    """unittest's cases, and pytest's functions and classes unless the file runs them itself."""
    used = used_names(tests)
    return [
        node.name
        for node in tests.body
        if isinstance(node, (ast.FunctionDef, ast.ClassDef))
        and (_is_test_case(node) or (_is_named_test(node) and node.name not in used))
    ]


def _is_test_case(node: ast.FunctionDef | ast.ClassDef) -> bool:
    bases = node.bases if isinstance(node, ast.ClassDef) else []
    return any(ast.unparse(base).endswith("TestCase") for base in bases)


def _is_named_test(node: ast.FunctionDef | ast.ClassDef) -> bool:
    if isinstance(node, ast.ClassDef):
        return node.name.startswith("Test")
    return node.name.startswith("test") and not node.args.args


def passes(test: Any) -> bool:
    """Run one that was collected. Unless it is unittest's, it fails by raising."""
    if isinstance(test, types.FunctionType):
        test()
    elif hasattr(test, "assertEqual"):
        import unittest

        result = unittest.TestResult()
        unittest.defaultTestLoader.loadTestsFromTestCase(test).run(result)
        return result.wasSuccessful()
    else:
        names = dict.fromkeys(name for base in reversed(test.__mro__) for name in vars(base))
        for method in (name for name in names if name.startswith("test")):
            getattr(test(), method)()
    return True

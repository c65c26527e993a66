"""Tests as they are written for a script, for pytest or for unittest."""

import ast
import types
from typing import Any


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


def stubs(setup: ast.Module, tests: ast.Module) -> set[str]:
    """The names in the tests that `setup` only declares, and leaves for the program to write."""
    used = {node.id for node in ast.walk(tests) if isinstance(node, ast.Name)}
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
    used = {node.id for node in ast.walk(tests) if isinstance(node, ast.Name)}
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

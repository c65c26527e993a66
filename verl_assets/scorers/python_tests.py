"""Python tests, as asserts, test functions or `check(candidate)`, shipped as reward.py."""

import ast
import re
import warnings
from collections.abc import Mapping
from typing import Any, ClassVar

from verl_assets.records.values import parsed, to_json, to_text
from verl_assets.scorers.base import Scorer
from verl_assets.scorers.literals import structure
from verl_assets.shipped.programs.suites import collected, runnable

_KEYS = {
    "tests": ("tests", "test", "test_list", "asserts", "test_code", "program"),
    "setup": ("setup", "imports", "test_imports", "test_setup_code", "prompt"),
    "entry_point": ("entry_point",),
}
_CALLED = re.compile(r"^check\((\w+)\)\s*$", re.MULTILINE)


class PythonTests(Scorer):
    name = "python_tests"
    summary = (
        "A Python block, run against asserts, `test_` functions or a `TestCase`. As a mapping, "
        "the answer has `tests`, and may have `setup` (imports, or a function's beginning) "
        "and `entry_point`, for tests that define `check(candidate)`."
    )
    shipped = True
    ability = "code"
    instruction = "Write the solution in Python, inside one ```python block."
    reply_formats = ("```python\n{answer}\n```",)
    runs_code = True
    plain_answers = False
    timeout = 180.0
    example: ClassVar[Mapping[str, Any]] = {
        "answer": ["assert double(3) == 6"],
        "solution": "def double(n):\n    return 2 * n",
    }

    def clean(self, answer: Any) -> str:
        answer = structure(answer)
        given = answer if isinstance(answer, dict) else {"tests": answer}
        truth = {
            key: "\n".join(filter(None, (_program(given.get(name)) for name in names)))
            for key, names in _KEYS.items()
        }
        if called := _CALLED.search(truth["tests"]):
            truth["entry_point"] = truth["entry_point"] or called[1]
            truth["tests"] = _CALLED.sub("", truth["tests"])
        return to_json({key: text for key, text in truth.items() if text}) if truth["tests"] else ""

    def fault(self, ground_truth: Any) -> str | None:
        truth = parsed(ground_truth)
        if not (isinstance(truth, dict) and isinstance(truth.get("tests"), str)):
            return "holds no `tests`"
        try:
            with warnings.catch_warnings(action="ignore"):
                tests = runnable(truth["tests"])
                ast.parse(truth.get("setup", ""))
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            return f"is not Python: {error}"
        checks = ast.Assert | ast.Raise
        if not any(isinstance(node, checks) or _is_assertion(node) for node in ast.walk(tests)):
            return "asserts nothing, so any program would pass"
        defined = [node.name for node in tests.body if isinstance(node, ast.FunctionDef)]
        idle = ast.FunctionDef | ast.ClassDef | ast.Import | ast.ImportFrom | ast.Assign
        is_checked = ("check" in defined and truth.get("entry_point")) or collected(tests)
        if not is_checked and all(isinstance(node, idle) for node in tests.body):
            return "only defines its tests; give `entry_point`, the function for `check` to call"
        return None

    def right_answer(self, ground_truth: Any) -> None:
        return None

    def wrong_answer(self, ground_truth: Any) -> str:
        return "raise SystemExit(0)"


def _is_assertion(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and "assert" in ast.unparse(node.func)


def _program(value: Any) -> str:
    value = structure(value)
    lines = value if isinstance(value, list) else [value]
    return "\n".join(to_text(line) for line in lines if line is not None).strip("\n")


SCORER = PythonTests()

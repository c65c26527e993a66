"""Python tests, as asserts, test functions or `check(candidate)`."""

import ast
import builtins
import json
import re
import warnings
from collections.abc import Mapping
from typing import Any, ClassVar

from verl_assets.records.values import parsed, to_json, to_text
from verl_assets.scorers.literals import structure
from verl_assets.scorers.programs import ProgramScorer
from verl_assets.shipped.attempt import Attempt
from verl_assets.shipped.programs.blocks import python_program
from verl_assets.shipped.programs.runner import run_judge
from verl_assets.shipped.programs.suites import (
    MODULES,
    collected,
    runnable,
    stubs,
    undefined_names,
    unimported_modules,
    used_names,
)

_KEYS = {
    "tests": ("tests", "test", "test_list", "asserts", "test_code", "program"),
    "setup": ("setup", "imports", "test_imports", "test_setup_code", "prompt"),
    "entry_point": ("entry_point",),
}
_CALLED = re.compile(r"^check\(([^\W\d]\w*)\)\s*$", re.MULTILINE)
_Function = ast.FunctionDef | ast.AsyncFunctionDef


def grade(attempt: Attempt, *, unconfined: bool = False) -> float:
    truth = json.loads(attempt.truth)
    code = python_program(attempt.reply, called_by=truth.get("entry_point") or truth["tests"])
    if not code.strip():
        return 0.0
    setup = truth.get("setup", "")
    # A reply may be only the body of the function that `setup` begins.
    first_line = re.search(r"^[ \t]*[^\s#]", code, re.MULTILINE)
    is_body = first_line and first_line[0][0].isspace()
    job = {
        "kind": "tests",
        "code": f"{setup.rstrip()}\n{code}" if is_body else code,
        "setup": setup,
        "tests": truth["tests"],
        "entry_point": truth.get("entry_point", ""),
    }
    return float(run_judge(job, attempt.settings, unconfined=unconfined))


class PythonTests(ProgramScorer):
    name = "python_tests"
    summary = (
        "A Python block, run against asserts, `test_` functions or a `TestCase`. As a mapping, "
        "the answer has `tests`, and may have `setup` (imports, or a function's beginning) "
        "and `entry_point`, for tests that define `check(candidate)`."
    )
    grade = staticmethod(grade)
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
        # One function to check is the entry point. Other calls of `check` are tests, and stay.
        if len(called := set(_CALLED.findall(truth["tests"]))) == 1:
            truth["entry_point"] = truth["entry_point"] or called.pop()
            truth["tests"] = _CALLED.sub("", truth["tests"])
        return to_json({key: text for key, text in truth.items() if text}) if truth["tests"] else ""

    def fault(self, ground_truth: Any) -> str | None:
        truth = parsed(ground_truth)
        if not (isinstance(truth, dict) and isinstance(truth.get("tests"), str)):
            return "holds no `tests`"
        try:
            with warnings.catch_warnings(action="ignore"):
                tests = runnable(truth["tests"])
                setup = ast.parse(truth.get("setup", ""))
                undefined = undefined_names(setup, tests) - unimported_modules(setup, tests)
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            return f"is not Python: {error}"
        checks = ast.Assert | ast.Raise
        if not any(isinstance(node, checks) or _is_assertion(node) for node in ast.walk(tests)):
            return "asserts nothing, so any program would pass"
        if skipped := _never_run(tests):
            return f"would never run {skipped[0]}, since it is async, yields or takes arguments"
        defined = [node.name for node in tests.body if isinstance(node, ast.FunctionDef)]
        idle = ast.FunctionDef | ast.ClassDef | ast.Import | ast.ImportFrom | ast.Assign
        is_checked = ("check" in defined and truth.get("entry_point")) or collected(tests)
        if not is_checked and all(isinstance(node, idle) for node in tests.body):
            return "only defines its tests; give `entry_point`, the function for `check` to call"
        if _has_star_import(tests, setup):
            return None
        called, used = self.called_names(ground_truth), used_names(tests)
        # Beside an entry point, the program gives the tests only what `setup` declares.
        lacking = sorted(undefined & used - called - vars(builtins).keys())
        if lacking and truth.get("entry_point"):
            return f"uses {lacking[0]}, which nothing defines; import or declare it in `setup`"
        if not called:
            written = (n.name for n in setup.body if isinstance(n, ast.FunctionDef | ast.ClassDef))
            if own := [name for name in written if name in used]:
                return (
                    f"tests the {own[-1]} of `setup`, and not the program's; "
                    "give `entry_point`, the function that the program must write"
                )
        return None

    def called_names(self, ground_truth: Any) -> set[str]:
        truth = parsed(ground_truth)
        if entry := truth.get("entry_point"):
            return set(re.findall(r"\w+", entry))
        with warnings.catch_warnings(action="ignore"):
            tests, setup = runnable(truth["tests"]), ast.parse(truth.get("setup", ""))
            free = undefined_names(setup, tests)
        if _has_star_import(tests, setup):
            return set()  # any name may come from there
        known = {*vars(builtins), *MODULES, "solution", "__file__"}
        nodes = (node for source in (tests, setup) for node in ast.walk(source))
        taken = {name for node in nodes for name in _taken_from_solution(node)}
        return free - known | taken | stubs(setup, tests)

    def wrong_answer(self, ground_truth: Any) -> str:
        return "raise SystemExit(0)"

    def cheats(self, ground_truth: Any, question: str) -> dict[str, str]:
        names = sorted(self.called_names(ground_truth))
        return {
            f"a function that always returns {value}": self.as_reply(
                "\n".join(f"def {name}(*_, **__):\n    return {value}" for name in names)
            )
            for value in ((None, True) if names else ())
        }


def _never_run(tests: ast.Module) -> list[str]:
    """The tests whose bodies the runner does not reach, and that the tests do not call either."""
    named = used_names(tests)
    attributes = {node.attr for node in ast.walk(tests) if isinstance(node, ast.Attribute)}
    run = collected(tests)
    skipped = [
        function.name
        for function in _functions(tests)
        if function.name not in named
        and (
            (function.name.startswith("test") and function.name not in run)
            or (function.name in (*run, "check") and _is_deferred(function))
        )
    ]
    return skipped + [
        method.name
        for node in tests.body
        if isinstance(node, ast.ClassDef) and (node.name in run or node.name in named)
        for method in _functions(node)
        if method.name.startswith("test") and method.name not in attributes
        if _is_deferred(method) and not _awaits_its_tests(node)
    ]


def _functions(parent: ast.Module | ast.ClassDef) -> list[_Function]:
    return [node for node in parent.body if isinstance(node, _Function)]


def _is_deferred(function: _Function) -> bool:
    """Whether calling it only makes a coroutine or a generator."""
    return isinstance(function, ast.AsyncFunctionDef) or any(map(_yields, function.body))


def _yields(node: ast.AST) -> bool:
    if isinstance(node, _Function | ast.Lambda):
        return False
    return isinstance(node, ast.Yield | ast.YieldFrom) or any(
        map(_yields, ast.iter_child_nodes(node))
    )


def _awaits_its_tests(case: ast.ClassDef) -> bool:
    return any(ast.unparse(base).endswith("IsolatedAsyncioTestCase") for base in case.bases)


def _has_star_import(*sources: ast.Module) -> bool:
    nodes = (node for source in sources for node in ast.walk(source))
    return any(isinstance(node, ast.alias) and node.name == "*" for node in nodes)


def _taken_from_solution(node: ast.AST) -> list[str]:
    if isinstance(node, ast.ImportFrom) and node.module == "solution":
        return [alias.name for alias in node.names]
    if isinstance(node, ast.Attribute) and getattr(node.value, "id", "") == "solution":
        return [node.attr]
    return []


def _is_assertion(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and "assert" in ast.unparse(node.func)


def _program(value: Any) -> str:
    value = structure(value)
    lines = value if isinstance(value, list) else [value]
    return "\n".join(to_text(line) for line in lines if line is not None).strip("\n")


SCORER = PythonTests()

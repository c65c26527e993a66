"""Programming problems with tests: asserts, a test program, or inputs with their outputs."""

import ast
import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from verl_assets.drafting import names, shapes
from verl_assets.drafting.ambiguity import require_whole_prompt
from verl_assets.drafting.draft import Draft, UnsureError, Wanted, listed
from verl_assets.drafting.fields import Field, Fields, text_of
from verl_assets.drafting.grading import ending
from verl_assets.drafting.question import Question, find_question, repeats
from verl_assets.records.values import parsed

_SOLUTIONS = ("canonical_solution", "code", "solution", "reference_solution")
_SETUP = ("test_setup_code", "test_imports")
_SHOWN_IN_PROBLEMS = re.compile("public|example|sample")
_BEYOND_VALUES = ["mock", "pytest", "capsys", "pandas", "matplotlib", "torch"]
"""Signs of tests that do more than pass plain values to a program."""
_STDIN = "Read from standard input, and write to standard output."


@dataclass
class Tests:
    scorer: str
    answer: Any
    fields: list[Field]
    request: str = ""
    """The template of what a reply has to know about how it is called."""
    keys: dict[str, str] = field(default_factory=dict)


def programs(fields: Fields, wanted: Wanted) -> Draft | None:
    candidates = [f for f in wanted.answers or fields.every if f.filled]
    candidates = [f for f in candidates if wanted.answer or _may_hold_tests(f)]
    others = fields.without(*candidates, *fields.all_named([*_SOLUTIONS, *names.SOLUTIONS]))
    question = find_question(others, wanted, "description", "text") if candidates else None
    if question is None:
        return None
    for read in _READERS:
        if tests := read(candidates, fields, question):
            return _draft(tests, others, question)
    return None


def _may_hold_tests(field: Field) -> bool:
    return bool(re.search(r"test|assert|input_output|ground_truth", field.key))


def _draft(tests: Tests, others: Fields, question: Question) -> Draft:
    draft = Draft("programming problems with tests")
    request = "" if question.is_given else tests.request
    question.add_to(
        draft, (request and "\n\n" + request) + ending(tests.scorer, question, gap="\n")
    )
    draft.keys["reward"] = {"scorer": tests.scorer, "answer": tests.answer, **tests.keys}
    if len(tests.fields) == 1 or tests.scorer == "python_tests":
        draft.require("tests", tests.fields[0])
    if tests.scorer == "python_tests" and tests.fields[0].holds(shapes.is_text):
        _keep_plain_tests(draft, tests.fields[0])
    draft.used += tests.fields
    draft.reasons.append(f"scorer: {tests.scorer}, which runs the reply against the tests")
    # Tests in their other forms, a signature and notes on the task add nothing to the problem.
    asked = [f for f in others.every if f.key in (*names.PASSAGES, "starter_code", "code_context")]
    require_whole_prompt(draft, Fields(asked, others.size), question)
    return draft


def is_paired_tests(value: Any) -> bool:
    return shapes.has_keys(parsed(value), "inputs", "outputs")


def _paired(candidates: list[Field], fields: Fields, question: Question) -> Tests | None:
    """APPS and TACO, whose layout is the scorer's own."""
    tests = next((field for field in candidates if field.share(is_paired_tests) >= 0.8), None)
    if tests is None:
        return None
    request = _STDIN
    if tests.share(lambda value: isinstance(value, dict) and value.get("fn_name")):
        name = f"{tests.expression}.fn_name"
        request = f"{{% if {name} %}}Write the function `{{{{ {name} }}}}`.{{% else %}}{request}"
        request += "{% endif %}"
    if starter := fields.named("starter_code"):
        begun = f"Complete this code:\n```python\n{starter.placeholder}\n```"
        has_one = f"{starter.stored} | default('') | trim"
        request = f"{{% if {has_one} %}}{begun}{{% else %}}{request}{{% endif %}}"
        question.fields.append(starter)
    return Tests("code", tests.reference, [tests], request)


def _cases(candidates: list[Field], fields: Fields, question: Question) -> Tests | None:
    """CodeContests has a list of inputs and one of outputs; most others a list of cases."""
    found = {field: sides for field in candidates if (sides := _inputs_and_outputs(field))}
    if not found:
        return None
    is_called = any(f.share(lambda v: "'functional'" in str(v)) for f in found)
    is_called = is_called or bool(fields.named("fn_name", "func_name", "starter_code"))
    is_shown = all(_SHOWN_IN_PROBLEMS.search(field.key) for field in found)
    if is_called or (is_shown and len(candidates) > len(found)):
        doubt = "call a function" if is_called else "are the only readable ones, and are public"
        raise UnsureError(
            f"The tests in {listed(found)} {doubt}.",
            "Write a recipe whose `transform` gives {inputs, outputs, fn_name} for the scorer "
            "`code`.",
        )
    inputs, outputs = (" + ".join(side) for side in zip(*found.values(), strict=True))
    answer = {"inputs": f"{{{{ {inputs} }}}}", "outputs": f"{{{{ {outputs} }}}}"}
    return Tests("code", answer, list(found), _STDIN)


def _inputs_and_outputs(field: Field) -> list[str] | None:
    keys = ("input", "output")
    if field.holds(
        lambda v: shapes.has_keys(v, *keys) and all(shapes.is_texts(v[k]) for k in keys)
    ):
        return [f"({field.expression}.{key} or [])" for key in keys]
    if field.holds(lambda v: shapes.is_list_of(v, *keys) and shapes.is_text(v[0]["input"])):
        return [f"({field.expression} or []) | map(attribute='{key}') | list" for key in keys]
    return None


def _asserts(candidates: list[Field], fields: Fields, question: Question) -> Tests | None:
    """MBPP. Its problems do not name the function, so the prompt shows the first assert."""
    found = [f for f in candidates if f.holds(lambda v: shapes.is_texts(v) and _is_test(v[0]))]
    tests = max(found, key=lambda field: len(field.filled), default=None)
    if tests is None:
        return None
    setup = [field for field in fields.every if field.key in _SETUP][:1]
    answer = {"tests": tests.typed, "setup": setup[0].typed} if setup else tests.reference
    first = tests.first_item()
    shown = f"Your code should pass this test:\n{first.placeholder}"
    request = "" if repeats(first, question.texts) else shown
    return Tests("python_tests", answer, [tests, *setup], request, _solution(fields))


def _program(candidates: list[Field], fields: Fields, question: Question) -> Tests | None:
    """HumanEval, whose prompt is the start of the function; and unit tests of a named one."""
    tests = next((field for field in candidates if field.share(_is_test) >= 0.9), None)
    if tests is None:
        return None
    entry = fields.named("entry_point", test=shapes.is_text)
    if entry is None:
        return _asserts(candidates, fields, question) or _imported(tests, fields)
    answer, request = {"tests": tests.typed, "entry_point": entry.typed}, ""
    asking = question.fields[0]
    if asking.holds(lambda text: _is_python(text) and re.search(r"(?m)^def ", text)):
        answer["starter"] = asking.typed
        if not question.is_given:
            question.text = f"Complete this function:\n```python\n{question.text}\n```"
    elif not repeats(entry, question.texts):
        request = f"Name the function `{entry.placeholder}`."
    return Tests("python_tests", answer, [tests, entry], request, _solution(fields))


def _imported(tests: Field, fields: Fields) -> Tests:
    """KodCode's tests import what they call, and `test_info` declares it."""
    info = fields.named("test_info", test=lambda v: shapes.is_list_of(v, "function_declaration"))
    if info is None:
        raise UnsureError(
            f"`{tests.name}` holds tests, but no `entry_point` field names what they call.",
            "Give --kind sft to train on the solutions, or write a recipe with the scorer "
            "`python_tests`.",
        )
    lines = f"{info.expression} | map(attribute='function_declaration') | join('\\n')"
    request = f"Define:\n```python\n{{{{ {lines} }}}}\n```"
    return Tests("python_tests", tests.reference, [tests, info], request, _solution(fields))


def _keep_plain_tests(draft: Draft, tests: Field) -> None:
    share = tests.share(lambda text: not any(sign in text_of(text) for sign in _BEYOND_VALUES))
    if share < 0.7:
        raise UnsureError(
            f"Tests in `{tests.name}` use mocks, fixtures or other libraries' objects, which "
            "`python_tests` cannot pass to a program.",
            "Give --kind sft to train on the solutions, or write a recipe with `reward.function`.",
        )
    condition = f"not {_BEYOND_VALUES} | select('in', {tests.stored} | default('')) | list"
    draft.keep(condition, share, "need mocks, fixtures or other libraries", always=True)


def _solution(fields: Fields) -> dict[str, str]:
    found = fields.named(*_SOLUTIONS, test=shapes.is_text)
    return {"solution": found.reference} if found else {}


def _is_test(value: Any) -> bool:
    return shapes.is_text(value) and "assert" in value and _is_python(value)


def _is_python(value: Any) -> bool:
    try:
        with warnings.catch_warnings(action="ignore"):
            ast.parse(text_of(value))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    return True


_READERS: tuple[Callable[[list[Field], Fields, Question], Tests | None], ...] = (
    _paired,
    _cases,
    _program,
    _asserts,
)

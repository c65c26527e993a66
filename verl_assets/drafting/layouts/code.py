"""Programming problems with tests: asserts, a test program, or inputs with their outputs."""

import ast
import builtins
import re
import warnings
from dataclasses import dataclass, field
from typing import Any

from verl_assets.drafting import names, shapes
from verl_assets.drafting.draft import Draft, UnsureError, Wanted, listed
from verl_assets.drafting.fields import Field, Fields, key_of, text_of
from verl_assets.drafting.grading import ending
from verl_assets.drafting.question import QuestionFields, find_question, repeats
from verl_assets.errors import RowError
from verl_assets.records.values import parsed
from verl_assets.scorers import scorer_named
from verl_assets.templates.template import template

_SOLUTIONS = ("canonical_solution", "code", "solution", "reference_solution")
_SETUP = ("test_setup_code", "test_imports")
_SHOWN_IN_PROBLEMS = re.compile("public|example|sample")
_BEYOND_VALUES = ["mock", "pytest", "capsys", "pandas", "matplotlib", "torch"]
"""Signs of tests that do more than pass plain values to a program."""
_TESTS = re.compile(r"(?:^|_)(?:unit)?(?:tests?(?:_?(?:cases?|code|list|program))?|asserts?)$")
_NOT_ON_STDIN = ("input_file", "output_file", "interaction_format")
_COLUMNS = ("inputs", "outputs")
_TRIED = 50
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
    language = fields.named("language", "lang", test=shapes.is_text)
    is_python = not language or language.share(lambda name: "py" in name.lower()) >= 0.5
    for read in (_paired, _cases, *((_program, _asserts) if is_python else ())):
        if tests := read(candidates, fields, question):
            return _draft(tests, fields, question)
    unread = [f for f in candidates if _TESTS.search(f.key) and not f.holds(shapes.is_number)]
    has_reply = fields.named(*names.ANSWERS, *names.SOLUTIONS, *names.REPLIES, *names.DIALOGUES)
    if unread and (wanted.answer or not has_reply):
        raise UnsureError(
            f"`{unread[0].name}` holds tests in a language or form that no scorer runs.",
            "Give --reward function for the skeleton of a function that runs them. To teach a "
            "model to write such tests, give --kind sft.",
        )
    return None


def _may_hold_tests(field: Field) -> bool:
    if field.key in _COLUMNS and len(field.path) == 1:
        return field.holds(shapes.is_texts)
    return bool(re.search(r"(?<!con)test|assert|input_output|ground_truth", field.key))


def _draft(tests: Tests, fields: Fields, question: QuestionFields) -> Draft:
    draft = Draft("programming problems with tests")
    # The user's own prompt is completed only where it lacks all that the request would show.
    shown = {str(path[0]) for path in template(tests.request).fields if path}
    is_lacking = shown and shown.isdisjoint(field.path[0] for field in question.fields)
    request = (
        f"\n\n{tests.request}" if tests.request and (is_lacking or not question.is_given) else ""
    )
    question.add_to(draft, request + ending(tests.scorer, question, gap="\n"))
    draft.keys["reward"] = {"scorer": tests.scorer, "answer": tests.answer, **tests.keys}
    if isinstance(tests.answer, str) or tests.scorer == "python_tests":
        draft.require("tests", tests.fields[0])
    else:
        draft.use("tests", *tests.fields)
    if tests.scorer == "python_tests" and tests.fields[0].holds(shapes.is_text):
        _keep_plain_tests(draft, tests.fields[0])
    for other in fields.all_named(_NOT_ON_STDIN):
        share = 1 - len(other.filled) / fields.size
        draft.keep(f"not ({other.presence})", share, f"have an {other.name}", always=True)
    draft.used += [*tests.fields, *(field for field in fields.top if field.name in shown)]
    draft.reasons.append(f"scorer: {tests.scorer}, which runs the reply against the tests")
    # Tests in their other forms, a signature and notes on the task add nothing to the problem.
    draft.spare_all_but(fields, *names.PASSAGES, "starter_code", "code_context")
    return draft


def is_paired_tests(value: Any) -> bool:
    return shapes.has_keys(parsed(value), "inputs", "outputs")


def _paired(candidates: list[Field], fields: Fields, question: QuestionFields) -> Tests | None:
    """APPS and TACO, whose layout is the scorer's own."""
    tests = next((field for field in candidates if field.share(is_paired_tests) >= 0.8), None)
    if tests is None:
        return None
    is_called = tests.share(lambda value: isinstance(value, dict) and value.get("fn_name"))
    name = tests.child("fn_name") if is_called else None
    return Tests("code", tests.reference, [tests], _how_called(fields, name))


def _cases(candidates: list[Field], fields: Fields, question: QuestionFields) -> Tests | None:
    """CodeContests and LiveCodeBench, which keep their tests in several groups."""
    columns = [field for field in candidates if field.key in _COLUMNS]
    groups = columns if columns[1:] else [field for field in candidates if _holds_cases(field)]
    if not groups:
        return None
    name = fields.named("fn_name", "func_name", test=shapes.is_text)
    is_called = fields.named("starter_code") or any(
        group.share(lambda cases: cases[0].get("testtype") == "functional") for group in groups
    )
    is_shown = all(_SHOWN_IN_PROBLEMS.search(field.key) for field in groups)
    if (is_called and not name) or (is_shown and len(candidates) > len(groups)):
        doubt = (
            "are the only readable ones, and are public"
            if is_shown
            else "call a function that no field names"
        )
        raise UnsureError(
            f"The tests in {listed(groups)} {doubt}.",
            "Write a recipe whose `transform` gives {inputs, outputs, fn_name} for the scorer "
            "`code`.",
        )
    # By the whole name, since `public.tests` and `hidden.tests` have one key.
    entries = {key_of(group.name): group for group in groups} | ({"fn_name": name} if name else {})
    answer = {key: f"{{{{ {field.stored} | default('') }}}}" for key, field in entries.items()}
    return Tests("code", answer, list(entries.values()), _how_called(fields, name))


def _holds_cases(field: Field) -> bool:
    """A group that is empty in the sampled rows may have tests in others."""

    def is_readable(value: Any) -> bool:
        try:
            return bool(scorer_named("code").normalise(value))
        except RowError:
            return False

    is_group = field.holds(lambda value: shapes.has_keys(value, "input", "output"))
    return is_group or any(map(is_readable, field.filled[:_TRIED]))


def _how_called(fields: Fields, name: Field | None) -> str:
    """A template that tells the model whether to read standard input, or what to define."""

    def if_filled(field: Field, text: str, otherwise: str) -> str:
        is_filled = f"{field.stored} | default('') | trim"
        return f"{{% if {is_filled} %}}{text}{{% else %}}{otherwise}{{% endif %}}"

    request = (
        if_filled(name, f"Write the function `{name.placeholder}`.", _STDIN) if name else _STDIN
    )
    if starter := fields.named("starter_code"):
        begun = f"Complete this code:\n```python\n{starter.placeholder}\n```"
        return if_filled(starter, begun, request)
    return request


def _asserts(candidates: list[Field], fields: Fields, question: QuestionFields) -> Tests | None:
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


def _program(candidates: list[Field], fields: Fields, question: QuestionFields) -> Tests | None:
    """HumanEval, whose prompt is the start of the function; and unit tests of a named one."""
    tests = next((field for field in candidates if field.share(_is_test) >= 0.9), None)
    if tests is None:
        return None
    entry = fields.named("entry_point", test=shapes.is_text)
    if entry is None:
        return _asserts(candidates, fields, question) or _without_entry(tests, fields, question)
    answer, request = {"tests": tests.typed, "entry_point": entry.typed}, ""
    asking = question.fields[0]
    if asking.holds(lambda text: _is_python(text) and re.search(r"(?m)^def ", text)):
        answer["setup"] = asking.typed
        if not question.is_given:
            question.text = f"Complete this function:\n```python\n{question.text}\n```"
    elif not repeats(entry, question.texts):
        request = f"Name the function `{entry.placeholder}`."
    return Tests("python_tests", answer, [tests, entry], request, _solution(fields))


def _without_entry(tests: Field, fields: Fields, question: QuestionFields) -> Tests:
    """Tests that call functions by their names, which the prompt therefore has to give."""
    info = fields.named("test_info", test=lambda v: shapes.is_list_of(v, "function_declaration"))
    if info:  # KodCode
        lines = f"{info.expression} | map(attribute='function_declaration') | join('\\n')"
        request = f"Define:\n```python\n{{{{ {lines} }}}}\n```"
        return Tests("python_tests", tests.reference, [tests, info], request, _solution(fields))
    rows = zip(map(_called_names, tests.values), question.texts, strict=True)
    named = [
        all(re.search(rf"\b{name}\b", text) for name in names) for names, text in rows if names
    ]
    if len(named) >= 0.9 * len(tests.filled) and all(named):
        request = ""
    elif tests.holds(lambda text: re.match(r"assert\b", text) and _is_python(text.splitlines()[0])):
        request = f"Your code should pass this test:\n{{{{ {tests.stored}.splitlines()[0] }}}}"
    else:
        raise UnsureError(
            f"`{tests.name}` holds tests, but neither the prompt nor an `entry_point` field names "
            "what they call.",
            "Give a --prompt that names it, or --kind sft to train on the solutions.",
        )
    return Tests("python_tests", tests.reference, [tests], request, _solution(fields))


def _called_names(tests: Any) -> set[str]:
    """The functions that tests call and that only a reply can define."""
    nodes = list(ast.walk(tree)) if (tree := _tree(tests)) else []
    imports = [n for n in nodes if isinstance(n, ast.ImportFrom) and n.module != "solution"]
    own = {
        *dir(builtins),
        *(alias.asname or alias.name for node in imports for alias in node.names),
        *(node.name for node in nodes if isinstance(node, ast.FunctionDef | ast.ClassDef)),
        *(node.arg for node in nodes if isinstance(node, ast.arg)),
        *(n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)),
    }
    called = (node.func for node in nodes if isinstance(node, ast.Call))
    return {function.id for function in called if isinstance(function, ast.Name)} - own


def _keep_plain_tests(draft: Draft, tests: Field) -> None:
    share = tests.share(lambda text: not any(sign in text_of(text) for sign in _BEYOND_VALUES))
    if share < 0.7:
        raise UnsureError(
            f"Tests in `{tests.name}` use mocks, fixtures or other libraries' objects, which "
            "`python_tests` cannot pass to a program.",
            "Give --kind sft to train on the solutions, or --reward function to run them yourself.",
        )
    condition = f"not {_BEYOND_VALUES} | select('in', {tests.stored} | default('')) | list"
    draft.keep(condition, share, "need mocks, fixtures or other libraries", always=True)


def _solution(fields: Fields) -> dict[str, str]:
    found = fields.named(*_SOLUTIONS, test=shapes.is_text)
    return {"solution": found.reference} if found else {}


def _is_test(value: Any) -> bool:
    return shapes.is_text(value) and "assert" in value and _is_python(value)


def _is_python(value: Any) -> bool:
    return _tree(value) is not None


def _tree(value: Any) -> ast.Module | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text_of(value))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None

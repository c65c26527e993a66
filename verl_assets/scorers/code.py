"""Programs that are tested by their input and output: on standard input, or through a function."""

import json
import re
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

from verl_assets.records.values import from_json, parsed, to_json
from verl_assets.scorers.program_tests import apps_layout
from verl_assets.scorers.programs import ProgramParameters, ProgramScorer
from verl_assets.scorers.statements import PromptFault, sentence_allowing_other_outputs
from verl_assets.shipped.attempt import Attempt
from verl_assets.shipped.programs.blocks import python_program
from verl_assets.shipped.programs.runner import run_judge
from verl_assets.templates.keys import Function

_ANY_CASE = re.compile(
    r"\b(?:print|output)\b[^.]{0,60}\bin (?:any|either|arbitrary) (?:case\b|register)",
    re.IGNORECASE,
)

Checker = Callable[[str, str, str], Any]


def grade(attempt: Attempt, *, unconfined: bool = False, checker: Checker | None = None) -> float:
    tests = json.loads(attempt.truth) if isinstance(attempt.truth, str) else attempt.truth
    function = tests.get("fn_name")
    code = python_program(attempt.reply, called_by=function or "")
    if not code.strip():
        return 0.0
    job = {
        "kind": "calls" if function else "stdin",
        "code": code,
        "function": function,
        "inputs": list(tests["inputs"]),
        "outputs": None if checker else list(tests["outputs"]),
        "ignores_case": bool(_ANY_CASE.search(attempt.question)),
    }
    verdict = run_judge(job, attempt.settings, unconfined=unconfined)
    if not (checker and verdict):
        return float(verdict)
    cases = zip(tests["inputs"], tests["outputs"], verdict, strict=True)
    return float(all(_accepts(checker, *case) for case in cases))


def _accepts(checker: Checker, given: str, expected: str, output: str) -> bool:
    """An output that the checker fails on is malformed, unless it fails on the expected one too."""
    try:
        return bool(checker(given, expected, output))
    except (OSError, MemoryError):
        raise
    except Exception:
        checker(given, expected, expected)
        return False


class CodeParameters(ProgramParameters):
    checker: Function | None = None
    """For `code`, where several outputs are right: your function, as `file.py:name`. It gets a
    test's input, the expected output and the program's output, and says whether that is right."""


class Code(ProgramScorer):
    name = "code"
    summary = "A Python block, run against `inputs` and `outputs`: on stdin, or through `fn_name`."
    parameters: CodeParameters = CodeParameters.model_construct()
    grade = staticmethod(grade)
    data_sources = ("apps", "codecontests", "codeforces", "taco")
    reads_question = True
    example: ClassVar[Mapping[str, Any]] = {
        "answer": {"inputs": ["3\n", "4\n"], "outputs": ["6\n", "8\n"]},
        "solution": "print(2 * int(input()))",
    }

    def functions(self) -> dict[str, str]:
        return {"checker": self.parameters.checker} if self.parameters.checker else {}

    def clean(self, answer: Any) -> str:
        if isinstance(answer, str) and not answer.strip():
            return ""
        return to_json(apps_layout(answer))

    def fault(self, ground_truth: Any) -> str | None:
        tests = parsed(ground_truth)
        inputs, outputs = (
            tests.get(key) if isinstance(tests, dict) else None for key in ("inputs", "outputs")
        )
        are_lists = isinstance(inputs, list) and isinstance(outputs, list)
        if not (are_lists and inputs and outputs and len(inputs) == len(outputs)):
            return "holds no tests: it needs lists `inputs` and `outputs` of one length"
        if not all(isinstance(text, str) for text in (*inputs, *outputs)):
            return "has a test that is not text, which the scorer fails whatever the reply"
        if tests.get("fn_name"):
            lines = [line for text in inputs for line in text.split("\n") if line.strip()]
            if not all(map(_is_json, [*lines, *outputs])):
                return "has a call whose arguments or result are not JSON"
        elif not any(map(str.strip, outputs)):
            return "expects no output at all, so a program that does nothing would pass"
        return None

    def prompt_faults(self, ground_truth: Any, prompt: str) -> list[PromptFault]:
        faults = super().prompt_faults(ground_truth, prompt)
        if self.parameters.checker or not (sentence := sentence_allowing_other_outputs(prompt)):
            return faults
        many = PromptFault(
            "many_right_outputs",
            "the problem allows several outputs, and its tests accept one",
            "A right program with another output would get nothing, so the row is set aside.",
            "Give `reward.checker`, a function that says whether an output is right.",
            sentence[:200],
            rejects=True,
        )
        return [many, *faults]

    def called_names(self, ground_truth: Any) -> set[str]:
        name = parsed(ground_truth).get("fn_name")
        return {name} if name else set()

    def wrong_answer(self, ground_truth: Any) -> str:
        return "raise ValueError('not a solution')"

    def cheats(self, ground_truth: Any, question: str) -> dict[str, str]:
        tests = parsed(ground_truth)
        first = tests["outputs"][0]
        if name := tests.get("fn_name"):
            program = f"import json\ndef {name}(*_):\n    return json.loads({first!r})"
        else:
            program = f"print({first!r})"
        return {"a program that always gives the first test's output": self.as_reply(program)}


def _is_json(text: str) -> bool:
    try:
        from_json(text)
    except (ValueError, RecursionError):
        return False
    return True


SCORER = Code()

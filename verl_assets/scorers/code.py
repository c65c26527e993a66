"""verl's code scorer, which runs a reply against tests in the APPS layout.

It reads every input and output as text. For a call-based test that is one line of JSON per
argument, so tests that hold real lists are rewritten: as they are, no program passes them.
"""

from collections.abc import Mapping
from typing import Any, ClassVar

from verl_assets.errors import RowError
from verl_assets.records.values import from_json, to_json, to_text
from verl_assets.scorers.base import Scorer


class Code(Scorer):
    name = "code"
    summary = "A Python block, run against `inputs` and `outputs`: on stdin, or through `fn_name`."
    data_sources = ("apps", "codecontests", "codeforces", "taco")
    ability = "code"
    instruction = "Write the solution in Python, inside one ```python block."
    reply_formats = ("```python\n{answer}\n```",)
    runs_code = True
    plain_answers = False
    timeout = 180.0
    example: ClassVar[Mapping[str, Any]] = {
        "answer": {"inputs": ["3\n"], "outputs": ["6\n"]},
        "solution": "print(2 * int(input()))",
    }

    def clean(self, answer: Any) -> str:
        if isinstance(answer, str) and not answer.strip():
            return ""
        tests = _parse(answer)
        if tests is None:
            raise RowError("no_tests", "the tests need lists `inputs` and `outputs` of one length")
        pairs = list(zip(tests["inputs"], tests["outputs"], strict=True))
        if tests.get("fn_name"):
            pairs = [_call(given, wanted) for given, wanted in pairs]
        else:
            pairs = [(_lines(given), _lines(wanted)) for given, wanted in pairs]
        name = {"fn_name": tests["fn_name"]} if tests.get("fn_name") else {}
        return to_json({**name, "inputs": [p[0] for p in pairs], "outputs": [p[1] for p in pairs]})

    def fault(self, ground_truth: Any) -> str | None:
        tests = _parse(ground_truth)
        if tests is None:
            return "holds no tests: it needs lists `inputs` and `outputs` of one length"
        texts = [*tests["inputs"], *tests["outputs"]]
        if not all(isinstance(text, str) for text in texts):
            return "has a test that is not text, which the scorer fails whatever the reply"
        if tests.get("fn_name") is not None:
            lines = [line for text in tests["inputs"] for line in text.split("\n")]
            if not all(map(_is_json, [*lines, *tests["outputs"]])):
                return "has a call whose arguments or result are not JSON"
        return None

    def right_answer(self, ground_truth: Any) -> None:
        return None

    def wrong_answer(self, ground_truth: Any) -> str:
        return "raise ValueError('not a solution')"


def _parse(value: Any) -> dict[str, Any] | None:
    tests = from_json(value) if isinstance(value, str) and _is_json(value) else value
    if not isinstance(tests, dict):
        return None
    inputs, outputs = tests.get("inputs"), tests.get("outputs")
    both = isinstance(inputs, list) and isinstance(outputs, list) and len(inputs) == len(outputs)
    return tests if both and inputs else None


def _is_json(text: str) -> bool:
    try:
        from_json(text)
    except (ValueError, RecursionError):
        return False
    return True


def _call(given: Any, wanted: Any) -> tuple[Any, Any]:
    if isinstance(given, list):
        return "\n".join(map(to_json, given)), to_json(wanted)
    return given, wanted


def _lines(value: Any) -> str:
    return "\n".join(map(to_text, value)) if isinstance(value, list) else to_text(value)


SCORER = Code()

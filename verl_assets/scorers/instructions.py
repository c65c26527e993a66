"""IFEval's constraints, shipped as reward.py."""

import inspect
from collections.abc import Mapping
from typing import Any, ClassVar

from verl_assets.errors import RowError
from verl_assets.records.values import parsed, to_json
from verl_assets.scorers.base import Scorer
from verl_assets.scorers.literals import structure
from verl_assets.shipped.constraints import CONSTRAINTS, RELATIONS

_NAMES = ("instruction_id_list", "instruction_id", "instructions", "ids")


class Instructions(Scorer):
    name = "instructions"
    summary = (
        "All of a row's IFEval constraints. The answer is a mapping with `instruction_id_list` "
        "and `kwargs`."
    )
    shipped = True
    requires = ("langdetect",)
    ability = "instruction_following"
    reply_formats = ("{answer}",)
    plain_answers = False
    example: ClassVar[Mapping[str, Any]] = {
        "answer": {"instruction_id_list": ["punctuation:no_comma"], "kwargs": [{}]},
        "solution": "None at all.",
    }

    def clean(self, answer: Any) -> str:
        answer = structure(answer)
        if isinstance(answer, list) and len(answer) == 1 and isinstance(answer[0], dict):
            answer = answer[0]
        given = answer if isinstance(answer, dict) else {_NAMES[0]: answer}
        names = next((structure(given[key]) for key in _NAMES if key in given), None)
        names = [names] if isinstance(names, str) else names
        arguments = structure(given.get("kwargs")) or [{} for _ in names or ()]
        if not (names and isinstance(names, list) and isinstance(arguments, list)):
            raise RowError("unmatchable_answer", "the answer has no `instruction_id_list`")
        if unknown := [str(name) for name in names if str(name) not in CONSTRAINTS]:
            raise RowError(
                "unknown_constraint", f"`instructions` does not know {', '.join(unknown)}"
            )
        return to_json({_NAMES[0]: names, "kwargs": list(map(_tidied, arguments))})

    def fault(self, ground_truth: Any) -> str | None:
        truth = parsed(ground_truth)
        names, arguments = (
            truth.get(k) if isinstance(truth, dict) else None for k in (_NAMES[0], "kwargs")
        )
        if not (names and isinstance(arguments, list) and len(names) == len(arguments)):
            return "needs `instruction_id_list` and `kwargs` of one length"
        return next(filter(None, map(_fault, names, arguments)), None)

    def right_answer(self, ground_truth: Any) -> None:
        return None

    def wrong_answer(self, ground_truth: Any) -> None:
        return None


def _tidied(given: Any) -> Any:
    """A table pads each constraint's arguments with nulls, which also makes its integers floats."""
    given = structure(given) or {}
    if not isinstance(given, dict):
        return given
    present = {key: value for key, value in given.items() if value is not None}
    return {k: int(v) if isinstance(v, float) and v.is_integer() else v for k, v in present.items()}


def _fault(name: str, given: Any) -> str | None:
    if name not in CONSTRAINTS:
        return f"has the unknown constraint {name}"
    _, *wanted = inspect.signature(CONSTRAINTS[name]).parameters.values()
    if not isinstance(given, dict) or given.keys() != {each.name for each in wanted}:
        return f"must give {name} exactly: {', '.join(each.name for each in wanted) or 'nothing'}"
    for each in wanted:
        value, kind = given[each.name], getattr(each.annotation, "__origin__", each.annotation)
        is_typed = isinstance(value, kind) and (kind is not list or set(map(type, value)) <= {str})
        if not is_typed or (each.name.endswith("relation") and value not in RELATIONS):
            return f"gives {name} the unusable {each.name} {value!r:.40}"
    return None


SCORER = Instructions()

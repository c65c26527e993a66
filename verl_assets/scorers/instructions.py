"""Instructions that a program can verify, as in IFEval, IFTrain, Nemotron and IFBench."""

import inspect
import json
from collections.abc import Mapping
from typing import Any, ClassVar

import msgspec

from verl_assets.errors import RowError
from verl_assets.records.values import parsed, to_json
from verl_assets.scorers.base import Scorer
from verl_assets.scorers.literals import structure
from verl_assets.shipped.attempt import Attempt
from verl_assets.shipped.constraints import CONSTRAINTS
from verl_assets.templates.keys import Section

_IDS = "instruction_id_list"
_OTHER_NAMES_FOR_IDS = ("instruction_id", "instructions", "ids")
_MODE = "grading_mode"
_MAX_CHARACTERS = 1_000_000
"""Every check takes time linear in the reply, so this bounds the time for one."""


class InstructionsParameters(Section):
    partial: bool = False
    """For `instructions`: pays the share of a row's constraints that a reply follows, in place of
    all or nothing."""


def grade(attempt: Attempt, *, partial: bool = False) -> float:
    reply, truth = attempt.reply.strip(), json.loads(attempt.truth)
    if not 0 < len(reply) <= _MAX_CHARACTERS:
        return 0.0
    constraints = zip(truth[_IDS], truth["kwargs"], strict=True)
    followed = [CONSTRAINTS[name](reply, **arguments or {}) for name, arguments in constraints]
    if partial or truth.get(_MODE) == "fraction":
        return sum(followed) / len(followed)
    return float(all(followed))


class Instructions(Scorer):
    name = "instructions"
    summary = (
        "A row's constraints, from IFEval, IFTrain, Nemotron or IFBench. The answer is a mapping "
        "with `instruction_id_list` and `kwargs`."
    )
    parameters: InstructionsParameters = InstructionsParameters()
    grade = staticmethod(grade)
    requires = ("langdetect",)
    ability = "instruction_following"
    reply_formats = ("{answer}",)
    plain_answers = False
    example: ClassVar[Mapping[str, Any]] = {
        "answer": {_IDS: ["startend:quotation"], "kwargs": [{}]},
        "solution": '"None at all."',
    }

    def arguments(self) -> dict[str, Any]:
        return {"partial": self.parameters.partial}

    def clean(self, answer: Any) -> str:
        answer = structure(answer)
        if isinstance(answer, list) and len(answer) == 1 and isinstance(answer[0], dict):
            answer = answer[0]
        given = answer if isinstance(answer, dict) else {_IDS: answer}
        keys = [key for key in (_IDS, *_OTHER_NAMES_FOR_IDS) if key in given]
        names = structure(given[keys[0]]) if keys else None
        names = [names] if isinstance(names, str) else names
        if not (names and isinstance(names, list)):
            raise RowError("unmatchable_answer", f"the answer has no `{_IDS}`")
        if unknown := [str(name) for name in names if str(name) not in CONSTRAINTS]:
            raise RowError(
                "unknown_constraint", f"`instructions` does not know {', '.join(unknown)}"
            )
        arguments = structure(given.get("kwargs")) or [{}] * len(names)
        if isinstance(arguments, list):
            arguments = list(map(_tidied, arguments))
        mode = {} if given.get(_MODE) in (None, "", "binary") else {_MODE: given[_MODE]}
        return to_json({_IDS: names, "kwargs": arguments, **mode})

    def fault(self, ground_truth: Any) -> str | None:
        truth = parsed(ground_truth)
        truth = truth if isinstance(truth, dict) else {}
        names, arguments = truth.get(_IDS), truth.get("kwargs")
        if not (names and isinstance(arguments, list) and len(names) == len(arguments)):
            return f"needs `{_IDS}` and `kwargs` of one length"
        if truth.get(_MODE) not in (None, "binary", "fraction"):
            return f"has a `{_MODE}` that is neither binary nor fraction"
        return next(filter(None, map(_fault, names, arguments)), None)

    def right_answer(self, ground_truth: Any) -> None:
        return None

    def wrong_answer(self, ground_truth: Any) -> None:
        return None


def _tidied(arguments: Any) -> Any:
    """A table pads each constraint's arguments with nulls, which also makes its integers floats."""
    arguments = structure(arguments)
    if not isinstance(arguments, dict):
        return arguments
    return {name: _plain(name, value) for name, value in arguments.items() if value is not None}


def _plain(name: str, value: Any) -> Any:
    if isinstance(value, float) and value.is_integer():
        return int(value)
    is_one_word = isinstance(value, list) and len(value) == 1 and not name.endswith("words")
    return value[0] if is_one_word else value


def _fault(name: str, arguments: Any) -> str | None:
    if name not in CONSTRAINTS:
        return f"has the unknown constraint {name}"
    signature, arguments = inspect.signature(CONSTRAINTS[name]), arguments or {}
    try:
        signature.bind("", **arguments)
    except TypeError:
        return f"must give {name} exactly: {', '.join([*signature.parameters][1:]) or 'nothing'}"
    for key, value in arguments.items():
        if not _is_usable(value, signature.parameters[key].annotation):
            return f"gives {name} the unusable {key} {value!r:.40}"
    return None


def _is_usable(value: Any, kind: Any) -> bool:
    try:
        msgspec.convert(value, kind)
    except msgspec.ValidationError:
        return False
    if isinstance(value, str):
        return bool(value.strip())
    return isinstance(value, list) or value >= 0


SCORER = Instructions()

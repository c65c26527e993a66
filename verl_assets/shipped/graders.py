"""The three kinds of function that judge a reply, behind one signature: from a call to a result."""

import importlib.metadata
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from verl_assets.shipped.adapter import waited, with_verls_signature
from verl_assets.shipped.attempt import Attempt, UnscoredError
from verl_assets.shipped.results import flat_result, score_of
from verl_assets.shipped.turns import Rollout

_RETRIES = 3
_LONGEST_PAUSE = 30


@dataclass(frozen=True)
class Call:
    """One call of a reward by the trainer."""

    data_source: str
    text: str
    """`solution_str`, as it came."""
    rollout: Rollout
    truth: Any
    info: Any
    settings: Mapping[str, Any]

    def passed_to(self, compute_score: Callable[..., Any], text: str) -> Any:
        return compute_score(self.data_source, text, self.truth, self.info, **self.settings)


Grading = Callable[[Call], Any]


def by_scorer(
    grade: Callable[..., Any],
    arguments: dict[str, Any],
    *,
    lowest: float = 0.0,
    requires: Iterable[str] = (),
    folder: str = ".",
) -> Grading:
    """A scorer's `grade`. The result is a number where the score is the share that is right."""
    for library in requires:
        importlib.metadata.distribution(library)  # its absence must not wait for the first reply
    place = Path(folder)

    def result(call: Call) -> Any:
        rollout, info = call.rollout, call.info or {}
        question = info.get("question")
        attempt = Attempt(
            rollout.final,
            call.truth,
            question if isinstance(question, str) else "",
            info,
            call.settings,
            place,
            rollout.has_thought,
        )
        found = _retried(lambda: waited(grade(attempt, **arguments)), call.settings)
        if isinstance(found, Mapping):
            graded = {key: float(value) for key, value in found.items()}
        elif lowest:
            graded = {"score": lowest + float(found) * (1 - lowest), "acc": float(found)}
        else:
            return float(found) if rollout.is_answered else 0.0
        return graded if rollout.is_answered else {**graded, "score": lowest, "acc": 0.0}

    return result


def by_function(function: Callable[..., Any], reads: str = "final") -> Grading:
    """A function that takes verl's arguments. `reads` is the part of the rollout that it gets."""
    call_function = with_verls_signature(function)

    def result(call: Call) -> Any:
        # With no reply to judge, its result for an empty one has the right keys and low score.
        text = getattr(call.rollout, reads) if call.rollout.is_answered else ""
        found = flat_result(call.passed_to(call_function, text))
        if call.rollout.is_answered:
            return found
        score = min(score_of(found), 0.0)
        if not isinstance(found, dict):
            return score
        return {**found, "score": score, **({"acc": 0.0} if "acc" in found else {})}

    return result


def term_by_function(function: Callable[..., Any], reads: str = "final") -> Callable[[Call], float]:
    call_function = with_verls_signature(function)
    return lambda call: score_of(call.passed_to(call_function, getattr(call.rollout, reads)))


def _retried(grade: Callable[[], Any], settings: Mapping[str, Any]) -> Any:
    for failures in range(int(settings.get("retries", _RETRIES))):
        try:
            return grade()
        except UnscoredError:
            time.sleep(min(0.5 * 4**failures, _LONGEST_PAUSE))
    return grade()

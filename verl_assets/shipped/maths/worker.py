"""The process that compares answers: a line of JSON in, and `1` or `0` out."""

import json
import logging
import resource
import signal
import sys
from typing import Any

from verl_assets.shipped.maths.equivalence import equivalent

_CPU_SECONDS = 5
_MEMORY_BYTES = 2 * 2**30


class _OutOfTime(BaseException):
    """Not an Exception, which SymPy and the parser would catch."""


def _interrupt(*_: Any) -> None:
    raise _OutOfTime


def _wins(truths: list[str], answers: list[str]) -> bool:
    """Each answer is right by itself, or together they are a ground truth that lists several."""
    if all(equivalent(truths[0], answer) for answer in answers):
        return True
    return any(equivalent(truth, " , ".join(answers)) for truth in truths[len(answers) == 1 :])


def _serve() -> None:
    logging.disable()
    equivalent(r"\frac{x}{2}", "0.5x")  # the parser loads its tables on first use
    signal.signal(signal.SIGPROF, _interrupt)
    if sys.platform == "linux" and resource.getrlimit(resource.RLIMIT_DATA)[1] < 0:
        resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY_BYTES, _MEMORY_BYTES))
    print("ready", flush=True)
    for line in sys.stdin:
        # CPU time, so that a verdict does not depend on how busy the machine is.
        signal.setitimer(signal.ITIMER_PROF, _CPU_SECONDS)
        try:
            verdict = _wins(*json.loads(line))
            signal.setitimer(signal.ITIMER_PROF, 0)
        except (Exception, _OutOfTime):  # whatever cannot be worked out is not shown to be right
            signal.setitimer(signal.ITIMER_PROF, 0)
            verdict = False
        print(int(verdict), flush=True)


if __name__ == "__main__":
    _serve()

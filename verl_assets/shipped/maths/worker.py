"""The process that compares answers with SymPy: a line of JSON in, and `1` or `0` out."""

import json
import logging
import resource
import signal
import sys

from verl_assets.shipped.maths.equivalence import equivalent
from verl_assets.shipped.maths.question import Question

_MEMORY_BYTES = 2 * 2**30


def _serve() -> None:
    logging.disable()
    equivalent(r"\frac{x}{2}", "0.5x", Question(""))  # the parser loads its tables on first use
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    if sys.platform == "linux" and resource.getrlimit(resource.RLIMIT_DATA)[1] < 0:
        resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY_BYTES, _MEMORY_BYTES))
    print("ready", flush=True)
    for line in sys.stdin:
        truth, answer, question, seconds = json.loads(line)
        # The signal ends this process even inside one long multiplication. It counts processor
        # time, so that a verdict does not depend on how busy the machine is.
        signal.setitimer(signal.ITIMER_PROF, seconds)
        try:
            verdict = equivalent(truth, answer, Question(question))
        except Exception:  # whatever cannot be worked out is not shown to be right
            verdict = False
        signal.setitimer(signal.ITIMER_PROF, 0)
        print(int(verdict), flush=True)


if __name__ == "__main__":
    _serve()

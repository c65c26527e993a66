"""The process that calls a reply's function with each test's arguments, and prints the results.

It never sees the expected results.
"""

import json
import os
import re
import sys
import types
from typing import Any

# LeetCode's starter code, and the solutions written for it, use these without importing them.
_PROVIDED = """
import bisect, collections, functools, heapq, itertools, math, operator, re, string, sys
from typing import *
from bisect import *
from collections import *
from functools import *
from heapq import *
from itertools import *
from math import ceil, comb, factorial, floor, gcd, inf, isqrt, lcm, log, log2, sqrt
"""


def _argument(line: str) -> Any:
    """JSON has turned a mapping's whole-number keys into text."""
    value = json.loads(line)
    if isinstance(value, dict) and all(re.fullmatch(r"0|-?[1-9][0-9]*", key) for key in value):
        return {int(key): item for key, item in value.items()}
    return value


def _call_each() -> None:
    (name, calls), results = json.load(sys.stdin), os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    module = sys.modules["solution"] = types.ModuleType("solution")
    exec(_PROVIDED, vars(module))
    with open("solution.py", "rb") as source:
        exec(compile(source.read(), "solution.py", "exec"), vars(module))
    is_method = hasattr(getattr(module, "Solution", None), name)
    for call in calls:
        function = getattr(module.Solution() if is_method else module, name)
        result = function(*map(_argument, filter(str.strip, call.split("\n"))))
        print(json.dumps(result, default=lambda array: array.tolist()), file=results)
    results.close()


if __name__ == "__main__":
    _call_each()

"""Finding the final answer in a worked solution."""

import re
from collections.abc import Callable

from verl_assets.errors import RowError
from verl_assets.shipped.replies import last_box

NAMED = ("boxed", "hash_number")


def hash_number(solution: str) -> str:
    _, marker, answer = solution.rpartition("####")
    if not marker:
        raise RowError("no_answer_marker", "the solution has no '####' before its answer")
    return answer.strip()


def boxed(solution: str) -> str:
    """The content of the last box, which may have no braces, as in `$\\boxed 7$`."""
    if (box := last_box(solution)) is None:
        raise RowError("no_box", r"the solution has no \boxed{}")
    if box.end > len(solution):
        raise RowError("unclosed_box", r"the last \boxed{ is never closed")
    return box.text


def extractor(name_or_pattern: str) -> Callable[[str], str]:
    """A named extractor, or one that takes a pattern's last match: its first group, if any."""
    if name_or_pattern in NAMED:
        return boxed if name_or_pattern == "boxed" else hash_number
    pattern = re.compile(name_or_pattern)

    def last_match(solution: str) -> str:
        matches = list(pattern.finditer(solution))
        if not matches:
            raise RowError("no_match", f"the solution does not match {pattern.pattern}")
        groups = matches[-1].groups() or (matches[-1][0],)
        return next((group for group in groups if group is not None), "")

    return last_match

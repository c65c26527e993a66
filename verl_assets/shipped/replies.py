"""Finding the final answer in a model's reply."""

import re

_MARKER = re.compile(r"<answer>|\\boxed\s*\{|####|\banswer(?: is\b:?|\**\s*:\**)", re.IGNORECASE)
RETRACTION = re.compile(
    r"\b(?:wait|oops|mistake|wrong|incorrect|error|correction|recheck|misread|miscalculated)\b",
    re.IGNORECASE,
)
"""Between two answers, it makes the second a correction and not a hedge."""


def final_answer(reply: str) -> str:
    """What the last marker points at, or else the last line. Reasoning in think tags is ignored."""
    reply = reply.rpartition("</think>")[2]
    head, closed, _ = reply.rpartition("</answer>")
    if closed and "<answer>" in head:
        return head.rpartition("<answer>")[2].strip()
    markers = list(_MARKER.finditer(reply))
    if not markers:
        return reply.strip().rpartition("\n")[2].strip()
    rest = reply[markers[-1].end() :]
    if not markers[-1][0].endswith("{"):
        return rest.strip().partition("\n")[0].strip()
    depth = 1
    for position, character in enumerate(rest):
        depth += {"{": 1, "}": -1}.get(character, 0)
        if depth == 0:
            return rest[:position].strip()
    return ""

"""The scorers, one module each, and the list of them.

Another package adds one with an entry point in the group `verl_assets.scorers`.
"""

import functools
from importlib import metadata

from verl_assets.errors import nearest
from verl_assets.scorers import (
    choice,
    code,
    exact,
    external,
    geo3k,
    gsm8k,
    instructions,
    judge,
    math,
    math_dapo,
    math_verify,
    model,
    prime_math,
    python_tests,
    reasoning_gym,
    search_qa,
    sql,
    tool_calls,
)
from verl_assets.scorers.base import Scorer

ENTRY_POINTS = "verl_assets.scorers"
_MODULES = (
    choice,
    code,
    exact,
    external,
    geo3k,
    gsm8k,
    instructions,
    judge,
    math,
    math_dapo,
    math_verify,
    model,
    prime_math,
    python_tests,
    reasoning_gym,
    search_qa,
    sql,
    tool_calls,
)
BUILT_IN: dict[str, Scorer] = {module.SCORER.name: module.SCORER for module in _MODULES}


@functools.cache
def _installed() -> dict[str, Scorer | str]:
    """Each entry point's scorer, or why there is none, which matters only to its own recipes."""
    found: dict[str, Scorer | str] = {}
    for entry in metadata.entry_points(group=ENTRY_POINTS):
        try:
            found[entry.name] = _load(entry)
        except Exception as error:
            found[entry.name] = f"the scorer '{entry.name}' ({entry.value}) does not load: {error}"
    return found


def _load(entry: metadata.EntryPoint) -> Scorer:
    loaded = entry.load()
    scorer = loaded() if isinstance(loaded, type) else loaded
    if not isinstance(scorer, Scorer) or scorer.name != entry.name:
        raise TypeError(f"it must be a Scorer whose name is '{entry.name}'")
    return scorer


def scorers() -> dict[str, Scorer]:
    """By name. Another package cannot replace a built-in one."""
    added = {n: s for n, s in _installed().items() if isinstance(s, Scorer) and n not in BUILT_IN}
    return BUILT_IN | added


def scorer_named(name: str) -> Scorer:
    """Raises ValueError."""
    found = BUILT_IN.get(name) or _installed().get(name)
    if not isinstance(found, Scorer):
        raise ValueError(found or f"there is no scorer '{name}'. {nearest(name, scorers())}")
    return found


def routed_scorer(data_source: str) -> Scorer | None:
    """The scorer that verl itself picks for a `data_source`."""
    return next((scorer for scorer in BUILT_IN.values() if scorer.routes(data_source)), None)

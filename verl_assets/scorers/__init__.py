"""One module per scorer. A module that defines `SCORER` is found by being in this folder.

Another package adds one with an entry point in the group `verl_assets.scorers`.
"""

import functools
import importlib
import pkgutil
from importlib import metadata

from verl_assets.errors import nearest
from verl_assets.scorers.base import Scorer

ENTRY_POINTS = "verl_assets.scorers"


@functools.cache
def _built_in() -> dict[str, Scorer]:
    names = [m.name for m in pkgutil.iter_modules(__path__) if not m.name.endswith("_reward")]
    modules = [importlib.import_module(f"{__name__}.{name}") for name in names]
    return {module.SCORER.name: module.SCORER for module in modules if hasattr(module, "SCORER")}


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
    built_in = _built_in()
    added = {n: s for n, s in _installed().items() if isinstance(s, Scorer) and n not in built_in}
    return built_in | added


def scorer_named(name: str) -> Scorer:
    """Raises ValueError."""
    found = _built_in().get(name) or _installed().get(name)
    if not isinstance(found, Scorer):
        raise ValueError(found or f"there is no scorer '{name}'. {nearest(name, scorers())}")
    return found


def routed_scorer(data_source: str) -> Scorer | None:
    """The scorer that verl itself picks for a `data_source`."""
    return next((scorer for scorer in _built_in().values() if scorer.routes(data_source)), None)

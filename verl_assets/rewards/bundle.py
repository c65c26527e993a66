"""Writing reward.py: one file that needs neither this package nor the user's original."""

import pprint
from typing import Any

from verl_assets.shipped.packing import shipped
from verl_assets.usercode import UserCode

_ADAPTER = "verl_assets.shipped.adapter"
_DELEGATE = "verl_assets.shipped.delegate"
_ROUTER = "verl_assets.shipped.router"


def delegating(data_source: str) -> str:
    """For one of verl's own scorers under a `data_source` that verl would not route to it."""
    imported = "from verl.utils.reward_score import default_compute_score"
    ending = f"compute_score = delegate(default_compute_score, {data_source!r})"
    return f"{shipped(_DELEGATE)}\n\n{imported}\n\n{ending}\n"


def embedding(code: UserCode, *, flat: bool = True) -> str:
    """Without `flat`, results stay as the function gives them."""
    function = f"FUNCTION = embedded(SOURCES, {code.module!r}, {code.name!r})"
    ending = f"compute_score = {'adapt' if flat else 'with_verls_signature'}(FUNCTION)"
    return f"{shipped(_ADAPTER)}\n\n{_sources(dict(code.sources))}\n{function}\n{ending}\n"


def routing(sources: dict[str, str], routes: dict[str, dict[str, Any]]) -> str:
    table = f"ROUTES = {pprint.pformat(routes, width=100)}\n"
    ending = "compute_score = router(SOURCES, ROUTES)\n"
    return f"{shipped(_ROUTER)}\n\n{_sources(sources)}\n{table}\n{ending}"


def _sources(sources: dict[str, str]) -> str:
    lines = ["SOURCES = {"]
    for name, text in sources.items():
        body = [f"        {line!r}" for line in text.splitlines(keepends=True) or [""]]
        lines += [f"    {name!r}: (", *body, "    ),"]
    return "\n".join([*lines, "}", ""])

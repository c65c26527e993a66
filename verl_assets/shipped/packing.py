"""Packing a module of ours, with those that it imports, into text that runs on its own."""

import re
from importlib.util import find_spec, resolve_name
from pathlib import Path

from verl_assets.errors import RecipeError

_OWN_LINE = re.compile(
    r"^from (?P<imported>[\w.]+) import (?P<names>\([^)]*\)|.*)$"
    r'|^(?P<name>\w+) = shipped\("(?P<program>[\w.]+)"\)$',
    re.MULTILINE,
)


_ALIAS = re.compile(r"(\w+) as (\w+)")


_FUTURE = re.compile(r"^from __future__ import .*\n", re.MULTILINE)


_DOCSTRING = re.compile(r'\A""".*?"""\n+', re.DOTALL)


def shipped(module: str) -> str:
    """A module's text, with each module that it imports from its package or ours written in once.

    A reward that starts a program of its own says `NAME = shipped("module")`, and gets its text.
    """
    written = {__name__}
    packages = {"verl_assets", module.partition(".")[0]}

    def text_of(module: str) -> str:
        written.add(module)
        package = module.rpartition(".")[0]
        return _OWN_LINE.sub(lambda match: replacement(match, package), _read(module))

    def replacement(match: re.Match[str], package: str) -> str:
        if match["program"]:
            lines = shipped(match["program"]).splitlines(keepends=True)
            return "\n".join([f"{match['name']} = (", *(f"    {line!r}" for line in lines), ")"])
        imported = resolve_name(match["imported"], package)
        if imported.partition(".")[0] not in packages:
            return match[0]
        body = "" if imported in written else _DOCSTRING.sub("", text_of(imported))
        return body + "".join(f"\n{new} = {old}" for old, new in _ALIAS.findall(match["names"]))

    text = text_of(module)
    return "".join(dict.fromkeys(_FUTURE.findall(text))) + _FUTURE.sub("", text)


def _read(module: str) -> str:
    """Without importing it, since its libraries may be installed only for the trainer."""
    spec = find_spec(module)
    if spec is None or spec.origin is None or spec.submodule_search_locations is not None:
        raise RecipeError(
            f"{module} cannot go into reward.py: it is missing, or is a package. A shipped "
            "function imports its own code as `from package.module import name`."
        )
    return Path(spec.origin).read_text(encoding="utf-8")

"""verl's settings as they are typed on its command line."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import yaml

from verl_assets.errors import RecipeError
from verl_assets.manifest.model import Need

OVERRIDE = re.compile(r"(?s)(~|\+{0,2}(?=.*=))(\w[\w.@/-]*)(?:=(.*))?")
"""A sign, a key and a value. Only `~`, which removes a key, needs no value."""
_NOT_TEXT = re.compile(r"(?i)true|false|null|[+-]?(inf|nan|[\d_.]+(e[+-]?\d+)?)")


@dataclass(frozen=True)
class Override:
    """A setting that the user typed."""

    sign: str
    """Hydra's `+` adds a key, `++` adds or replaces one, and `~` removes one."""
    key: str
    text: str | None

    @classmethod
    def parse(cls, typed: str) -> Self:
        if not (found := OVERRIDE.fullmatch(typed)):
            raise RecipeError(f"'{typed}' is not a setting. Write it as KEY=VALUE.")
        return cls(*found.groups())

    @property
    def value(self) -> Any:
        """The text as a number, a boolean, a list or a string, much as Hydra reads it."""
        try:
            value = yaml.safe_load(self.text or "")
        except (yaml.YAMLError, ValueError):
            return self.text
        return value if isinstance(value, int | float | str | list | dict | None) else self.text

    def __str__(self) -> str:
        return self.sign + self.key + ("" if self.text is None else f"={self.text}")


def overrides(settings: dict[str, Any]) -> list[str]:
    """Return each setting as KEY=VALUE, quoted for Hydra and then for the shell."""
    return [shlex.quote(override) for override in hydra_overrides(settings)]


def hydra_overrides(settings: dict[str, Any]) -> list[str]:
    return [f"{key}={_hydra(value)}" for key, value in settings.items()]


def _hydra(value: Any) -> str:
    if isinstance(value, list):
        return f"[{','.join(map(_hydra, value))}]"
    if not isinstance(value, str):
        return "null" if value is None else str(value)
    if re.fullmatch(r"[\w./:+-]+", value, re.ASCII) and not _NOT_TEXT.fullmatch(value):
        return value
    # Hydra reads backslashes as escapes only where they come before a quote.
    return '"' + re.sub(r'(\\*)("|\Z)', lambda m: 2 * m[1] + (m[2] and '\\"'), value) + '"'


def job_lines(settings: dict[str, Any], needs: Sequence[Need]) -> list[str]:
    """The needs come first, so that all that follows the heading can be pasted into a command."""
    lines = ["", "Only you can give these:"] if needs else []
    lines += [f"  {need.setting}=...\n    {need.why}" for need in needs]
    return [*lines, "", "verl settings:", "  " + " \\\n  ".join(overrides(settings)), ""]

"""verl's settings as they are typed on its command line."""

import re
import shlex
from collections.abc import Sequence
from typing import Any

from verl_assets.manifest.model import Need


def overrides(settings: dict[str, Any]) -> list[str]:
    """Quoted for Hydra, and then for the shell."""
    return [shlex.quote(override) for override in hydra_overrides(settings)]


def hydra_overrides(settings: dict[str, Any]) -> list[str]:
    return [f"{key}={_hydra(value)}" for key, value in settings.items()]


def _hydra(value: Any) -> str:
    if isinstance(value, list):
        return f"[{','.join(map(_hydra, value))}]"
    text = "null" if value is None else str(value)
    if re.fullmatch(r"[\w./:+-]+", text, re.ASCII):
        return text
    # Hydra reads backslashes as escapes only where they come before a quote.
    return '"' + re.sub(r'(\\*)("|\Z)', lambda m: 2 * m[1] + (m[2] and '\\"'), text) + '"'


def job_lines(settings: dict[str, Any], needs: Sequence[Need]) -> list[str]:
    """The needs come first, so that all that follows the heading can be pasted into a command."""
    lines = ["", "Only you can give these:"] if needs else []
    lines += [f"  {need.setting}=...\n    {need.why}" for need in needs]
    return [*lines, "", "verl settings:", "  " + " \\\n  ".join(overrides(settings)), ""]

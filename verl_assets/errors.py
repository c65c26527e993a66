"""The failures that a user can act on. Anything else is a bug and keeps its traceback."""

import difflib
from collections.abc import Iterable

from verl_assets.masking import redact


def nearest(word: str, choices: Iterable[str]) -> str:
    """A sentence that names the closest choice, or else lists them."""
    known = sorted(choices)
    if close := difflib.get_close_matches(word, known, n=1):
        return f"Did you mean '{close[0]}'?"
    return f"Choose from: {', '.join(known[:40]) or '(none)'}."


class UserError(Exception):
    """Shown as a message, with no traceback."""

    exit_code = 1

    def __init__(self, message: str) -> None:
        super().__init__(redact(message))


class DataError(UserError):
    """The data or a service failed."""


class OutageError(DataError):
    """A service did not answer. The same build may well succeed later."""


class RecipeError(UserError):
    """The call or the recipe is wrong."""

    exit_code = 2


class RowError(Exception):
    """One row cannot be used. It is set aside under `reason`, and the build goes on."""

    def __init__(self, reason: str, detail: str, matched: dict[str, object] | None = None) -> None:
        super().__init__(reason, detail, matched)
        self.matched = matched
        self.reason = reason
        self.detail = detail


def missing_extra(extra: str, purpose: str) -> RecipeError:
    """The error for a feature whose optional dependencies are not installed."""
    return RecipeError(
        f"{purpose} needs the '{extra}' extra. Install this package again with it, "
        f"for example: pip install '.[{extra}]'"
    )

"""Showing a user's error in Dagster as a message, not as a crash."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import dagster as dg

from verl_assets.errors import OutageError, UserError

_FLAG = re.compile(r"(?<![\w-])(pass )?--(source|limit|out|model|engine|force|recompute)\b")


def without_flags(text: str) -> str:
    """Advice for the command line, as it applies in the UI."""
    return _FLAG.sub(lambda m: f"{'set ' if m[1] else ''}`{m[2]}` (in the launchpad)", text)


class BuildFailure(dg.Failure):
    def __init__(self, error: UserError) -> None:
        super().__init__(without_flags(str(error)), allow_retries=isinstance(error, OutageError))
        self.error = error


@contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except UserError as error:
        # Without its cause, whose text has not been cleared of tokens.
        raise BuildFailure(error) from None

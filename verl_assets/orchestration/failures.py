"""Showing a user's error in Dagster as a message, not as a crash."""

from collections.abc import Iterator
from contextlib import contextmanager

import dagster as dg

from verl_assets.errors import UserError


class BuildFailure(dg.Failure):
    def __init__(self, error: UserError) -> None:
        super().__init__(str(error), allow_retries=error.exit_code == 1)
        self.error = error


@contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except UserError as error:
        # Without its cause, whose text has not been cleared of tokens.
        raise BuildFailure(error) from None

"""A command line with its environment: to print, to hand to a scheduler, or to run."""

import os
import shlex
import signal
import subprocess
from collections.abc import Mapping, Sequence
from typing import Any


class Command(dict[str, Any]):
    """The dict that `launch --json` prints. `str` gives the text to paste."""

    def __init__(
        self,
        program: Sequence[str],
        arguments: Sequence[str],
        env: Mapping[str, str],
        notes: Sequence[str] = (),
        warnings: Sequence[str] = (),
    ) -> None:
        super().__init__(command=[*program, *arguments], env=dict(env))
        self._program_words = len(program)
        self.notes = list(notes)
        """What to know or to do before running it."""
        self.warnings = list(warnings)
        """What may be wrong with it."""

    @property
    def command(self) -> list[str]:
        return list(self["command"])

    @property
    def env(self) -> dict[str, str]:
        return dict(self["env"])

    @property
    def arguments(self) -> list[str]:
        """The settings that follow the trainer's module."""
        return self.command[self._program_words :]

    def __str__(self) -> str:
        variables = [f"{name}={shlex.quote(value)}" for name, value in self.env.items()]
        first = " ".join([*variables, shlex.join(self.command[: self._program_words])])
        return " \\\n  ".join([first, *map(shlex.quote, self.arguments)])


def run(command: Command) -> int:
    """Run it to its end, and return the exit status as a shell reports it."""
    with subprocess.Popen(command.command, env={**os.environ, **command.env}) as process:
        # A terminal sends Ctrl-C to the trainer as well. A scheduler signals this process alone.
        interrupt = signal.signal(signal.SIGINT, lambda *_: None)
        terminate = signal.signal(signal.SIGTERM, lambda *_: process.terminate())
        try:
            status = process.wait()
        finally:
            signal.signal(signal.SIGINT, interrupt)
            signal.signal(signal.SIGTERM, terminate)
    return status if status >= 0 else 128 - status

"""`launch`: printing the command that trains on exports, or running it."""

import json
import os
from collections.abc import Sequence
from typing import Any

from verl_assets.cli.terminal import say
from verl_assets.errors import RecipeError
from verl_assets.manifest.published import PublishedVersion
from verl_assets.settings import Settings
from verl_assets.trainer.command import Command, run
from verl_assets.trainer.launch import LaunchRequest, launch_command
from verl_assets.trainer.overrides import OVERRIDE


def exports_and_overrides(words: Sequence[str]) -> tuple[list[str], list[str]]:
    """Sort the words of a command line. A folder's name may look like a setting."""
    overrides = [word for word in words if OVERRIDE.fullmatch(word) and not os.path.exists(word)]
    if not (exports := [word for word in words if word not in overrides]):
        raise RecipeError("Name an export: its folder, or its recipe.")
    return exports, overrides


def launch_exports(
    words: Sequence[str], settings: Settings, as_json: bool, runs: bool, **choices: Any
) -> int:
    """Return the exit status, which is the trainer's if it was run."""
    references, overrides = exports_and_overrides(words)
    request = LaunchRequest(settings.model, overrides, **choices)
    if runs and not settings.trainer_python:
        raise RecipeError(
            "--run needs the Python that verl is installed in. "
            "Pass --trainer-python, or set VERL_ASSETS_TRAINER_PYTHON."
        )
    manifests = [PublishedVersion.named(reference, settings).manifest for reference in references]
    command = launch_command(manifests, request, settings)
    show_remarks(command, as_json)
    say(json.dumps(command) if as_json else str(command))
    return run(command) if runs else 0


def show_remarks(command: Command, as_json: bool = False) -> None:
    """Print notes and warnings as comments, so that all that a terminal shows can be pasted."""
    for note in [] if as_json else command.notes:
        say(f"# {note}", err=True)
    for warning in command.warnings:
        say(f"# Warning: {warning}", err=True)

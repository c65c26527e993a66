"""The `verl-assets` command: its subcommands, and how their errors are shown."""

import gc
import os
import platform
import sys
from typing import Any

import click

from verl_assets.cli.commands import building, checking, drafting, rows, training, versions
from verl_assets.cli.terminal import say
from verl_assets.errors import UserError


class _Commands(click.Group):
    def invoke(self, context: click.Context) -> Any:
        try:
            return super().invoke(context)
        except UserError as error:
            say(f"Error: {error}", err=True)
            context.exit(error.exit_code)
        except KeyboardInterrupt:
            say("Stopped. Every published file is whole.", err=True)
            context.exit(130)


@click.group(
    cls=_Commands,
    commands=[
        command
        for area in (building, drafting, checking, training, rows, versions)
        for command in vars(area).values()
        if isinstance(command, click.Command)
    ],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="verl-assets")
def cli() -> None:
    """Turn raw datasets into checked parquet files for verl.

    A RECIPE is a built-in name, the name of a recipe in ./recipes, or a YAML file.
    """


def main() -> None:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    if (sys.platform, platform.machine()) == ("linux", "x86_64"):  # where Arrow's wheels have it
        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "jemalloc")  # a sixth less at the peak
    # Importing Dagster and pandas makes a million objects that are never garbage.
    gc.set_threshold(100_000)
    try:
        cli(prog_name="verl-assets")
    finally:
        gc.freeze()

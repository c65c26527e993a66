"""Commands that take an export to the trainer."""

import sys
from typing import Any

import click

from verl_assets.cli.commands.options import MODEL, OUT, settings_for


@click.command()
@click.argument("words", nargs=-1, required=True, metavar="EXPORT... [SETTING=VALUE]...")
@MODEL
@OUT
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
@click.option("--trainer-python", metavar="PATH", help="The interpreter that verl trains in.")
@click.option("--dump", metavar="DIR", help="Keep verl's dumps of the rollouts in this folder.")
@click.option(
    "--timeout",
    type=click.FloatRange(0, min_open=True),
    metavar="SECONDS",
    help="How long a reward or a tool may take. By default 60, or more for a slow scorer.",
)
def rehearse(
    words: tuple[str, ...], as_json: bool, dump: str, timeout: float, **given: Any
) -> None:
    """Run a sample of exports through verl's training code, on a CPU.

    An EXPORT is a folder or a recipe's name. Settings are added to the printed ones.
    """
    from verl_assets.cli.rehearse import rehearse_exports

    is_sound = rehearse_exports(words, settings_for(**given), as_json, dump=dump, timeout=timeout)
    sys.exit(0 if is_sound else 1)


COMMANDS = [rehearse]

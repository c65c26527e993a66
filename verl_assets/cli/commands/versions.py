"""Commands that list, compare and remove the versions of an export."""

from typing import Any

import click

from verl_assets.cli.commands.options import FOLDER, OUT, settings_for


@click.command()
@click.argument("old", metavar="VERSION")
@click.argument("new", metavar="VERSION")
@OUT
@click.option("--json", "as_json", is_flag=True, help="Print the differences as JSON.")
def diff(old: str, new: str, out: str | None, as_json: bool) -> None:
    """Compare the rows, recipes and sources of two versions.

    A VERSION is a folder, a version's name, or a recipe's name for its current version.
    """
    from verl_assets.cli.diff import show_diff

    show_diff(old, new, settings_for(out), as_json)


@click.command()
@click.argument("name")
@OUT
@FOLDER
def versions(name: str, out: str | None, folder: str | None) -> None:
    """List an export's versions."""
    from verl_assets.cli.listing import show_versions

    show_versions(name, settings_for(out), folder)


@click.command()
@click.argument("names", nargs=-1, metavar="[NAME]...")
@OUT
@FOLDER
@click.option(
    "--keep",
    type=click.IntRange(1),
    default=3,
    help="Versions to keep, counting the current one.",
    show_default=True,
)
@click.option("--dry-run", is_flag=True, help="Only say what would be removed.")
def prune(names: tuple[str, ...], out: str | None, **options: Any) -> None:
    """Remove old versions and stale stages, of all exports or the named ones."""
    from verl_assets.cli.prune import prune_exports

    prune_exports(names, settings_for(out), **options)


COMMANDS = [diff, versions, prune]

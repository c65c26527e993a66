"""Commands that list, compare, rebuild and remove the versions of an export."""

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

    A VERSION is a folder, a version's name, a recipe's name for its current version, or a
    parquet file.
    """
    from verl_assets.cli.diff import show_diff

    show_diff(old, new, settings_for(out), as_json)


@click.command()
@click.argument("version")
@click.option("--out", metavar="FOLDER", help="An export root for the result [the version's own].")
def rebuild(version: str, out: str | None) -> None:
    """Build a version again, to the same bytes, from what it was made of.

    A VERSION is a folder, a version's name, or a recipe's name for its current version.
    """
    from verl_assets.cli.build import rebuild_version

    rebuild_version(version, settings_for(), out)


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
    help="Full versions to keep: those that were current last.",
    show_default=True,
)
@click.option("--dry-run", is_flag=True, help="Only say what would be removed.")
@click.option("--yes", "-y", is_flag=True, help="Remove without asking.")
def prune(names: tuple[str, ...], out: str | None, **options: Any) -> None:
    """Remove old versions and stale stages, of all exports or the named ones."""
    from verl_assets.cli.prune import prune_exports

    prune_exports(names, settings_for(out), **options)

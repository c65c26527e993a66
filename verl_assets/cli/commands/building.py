"""Commands that build a recipe, or show what it would give."""

from typing import Any

import click

from verl_assets.cli.commands.options import FOLDER, MODEL, OUT, SOURCE, settings_for


@click.command()
@click.argument("recipes", nargs=-1, required=True, metavar="RECIPE...")
@SOURCE
@OUT
@FOLDER
@click.option("--hdfs_dir", "also", metavar="URL", help="Publish to this very folder as well.")
@click.option(
    "--limit",
    type=click.IntRange(1),
    help="A trial: the first rows of each split, which replace no full export.",
)
@click.option(
    "--engine", type=click.Choice(["local", "ray"]), default="local", help="Where to run."
)
@click.option("--force", is_flag=True, help="Replace files that verl-assets did not write.")
@click.option("--recompute", is_flag=True, help="Compute every stage again, ignoring the cache.")
@click.option(
    "--resample", is_flag=True, help="Ask replies.endpoint again, as for a new checkpoint."
)
@MODEL
def build(recipes: tuple[str, ...], out: str | None, model: str | None, **options: Any) -> None:
    """Build, check and publish recipes."""
    from verl_assets.cli.build import build_recipes

    build_recipes(recipes, settings_for(out, model=model), **options)


@click.command()
@click.argument("recipe")
@SOURCE
@click.option("-n", "rows", type=click.IntRange(1), default=3, help="How many rows to show.")
def preview(recipe: str, source: str | None, rows: int) -> None:
    """Show a recipe's first rows, and publish nothing."""
    from verl_assets.cli.preview import show_preview
    from verl_assets.stages.build import Build

    show_preview(Build.load(recipe, settings_for()), rows, source)


@click.command("list")
def list_() -> None:
    """List the built-in recipes and your own."""
    from verl_assets.cli.listing import show_recipes

    show_recipes(settings_for())

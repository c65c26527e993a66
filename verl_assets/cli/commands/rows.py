"""Commands that look at rows and their replies."""

from typing import Any

import click

from verl_assets.cli.commands.options import SOURCE, settings_for


@click.command()
@click.argument("recipe")
@SOURCE
@click.option("--replies", "path", metavar="PATH", help="verl's dumps, or any file of replies.")
@click.option("--match", metavar="FIELD", help="The field that a row and its replies share.")
@click.option("--reply", metavar="FIELD", multiple=True, help="The field that holds replies.")
@click.option("--label", metavar="FIELD", help="The field that says whether a reply is right.")
@click.option("--json", "as_json", is_flag=True, help="Print each row's counts as JSON.")
def review(recipe: str, source: str | None, as_json: bool, **given: Any) -> None:
    """Grade a model's replies: pass rates, missed rewards and suspect ground truths."""
    from verl_assets.cli.review import review_replies
    from verl_assets.stages.build import Build

    review_replies(Build.load(recipe, settings_for()), recipe, source, as_json, **given)


COMMANDS = [review]

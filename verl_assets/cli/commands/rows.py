"""Commands that look at rows and their replies."""

import json
from typing import Any

import click

from verl_assets.cli.commands.options import OUT, SOURCE, settings_for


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


@click.command()
@click.argument("recipe")
@click.argument("rows", metavar="SPLIT:INDEX...", nargs=-1, required=True)
@SOURCE
@OUT
@click.option(
    "--json", "as_json", is_flag=True, help="Print a JSON list, with one item for each row."
)
def show(
    recipe: str, rows: tuple[str, ...], source: str | None, out: str | None, as_json: bool
) -> None:
    """Tell a row's story: its source, prompt, audit and replies, and where it went."""
    from verl_assets.cli.show import show_story
    from verl_assets.cli.terminal import say
    from verl_assets.execution.story import plain_stories, stories
    from verl_assets.stages.build import Build

    build = Build.load(recipe, settings_for(out))
    if as_json:
        say(json.dumps(plain_stories(build, rows, source)))
    else:
        for story in stories(build, rows, source):
            show_story(story)
            say()


@click.command()
@click.argument("recipe")
@click.argument("row", metavar="SPLIT:INDEX")
@click.option("--answer", metavar="TEXT", help="The right answer, in place of the source's.")
@click.option("--keep", is_flag=True, help="The row is right: it is no suspect and no rewording.")
@click.option("--drop", is_flag=True, help="Leave the row out.")
@click.option("--why", metavar="TEXT", default="", help="The reason, for whoever reads it later.")
@SOURCE
@OUT
def label(recipe: str, row: str, source: str | None, out: str | None, **decision: Any) -> None:
    """Record a decision about a row, which every later build applies."""
    from verl_assets.cli.show import show_labelled
    from verl_assets.execution.labelling import label_row
    from verl_assets.stages.build import Build

    show_labelled(label_row(Build.load(recipe, settings_for(out)), row, source, **decision))

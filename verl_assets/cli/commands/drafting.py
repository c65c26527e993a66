"""The command that starts a recipe."""

from typing import Any

import click

from verl_assets.cli.commands.options import settings_for


@click.command()
@click.argument("name")
@click.option("--from", "origin", required=True, metavar="PATH_OR_HUB_ID", help="The data.")
@click.option("--config", help="The Hub dataset's configuration.")
@click.option("--encoding", help="The encoding of text files, if it is not UTF-8.")
@click.option("--sheet", help="The worksheet, if a workbook has several.")
@click.option("--format", help="The files' format, if their names do not say.")
@click.option("--header-row", type=click.IntRange(0), help="The row with the names; 0 for none.")
@click.option("--quoted/--no-quoted", default=None, help="Whether quotes enclose a table's cells.")
@click.option("--kind", type=click.Choice(["rl", "sft", "preference"]), help="What to export.")
@click.option("--prompt", metavar="TEMPLATE", help="The prompt, such as '{{ question }}'.")
@click.option(
    "--answer",
    "answers",
    metavar="FIELD",
    multiple=True,
    help="The answer or reply. For a pair, twice: the better reply first.",
)
@click.option(
    "--leave-out",
    "left_out",
    metavar="FIELD",
    multiple=True,
    help="A field that the model is not to see, though the answer seems to depend on it.",
)
@click.option(
    "--reward",
    type=click.Choice(["judge", "function", "model"]),
    help="What grades the replies in place of a rule.",
)
@click.option("--classes", metavar="A,B,...", help="The names of numbered classes, from 0.")
@click.option(
    "--databases",
    type=click.Path(exists=True, file_okay=False),
    help="The folder of SQLite files, if they are not beside the data.",
)
@click.option("--first-choice", type=click.IntRange(0, 1), help="The number of the first option.")
def new(name: str, origin: str, **given: Any) -> None:
    """Start a recipe from a look at the data."""
    from verl_assets.cli.new import start_recipe

    reading = ("config", "encoding", "sheet", "format", "header_row", "quoted")
    options = {key: value for key in reading if (value := given.pop(key)) is not None}
    start_recipe(name, origin, settings_for(), options, **given)

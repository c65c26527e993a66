"""The options that several commands share."""

from dataclasses import replace
from typing import Any

import click

from verl_assets.settings import Settings

SOURCE = click.option(
    "--source",
    "--local_dataset_path",
    metavar="PATH",
    help="Read this file, folder, glob or URL in place of the recipe's source.",
)


OUT = click.option("--out", metavar="DIR_OR_URL", help="The export root [VERL_ASSETS_OUT, ./data].")


FOLDER = click.option(
    "--local_save_dir",
    "--local_dir",
    "folder",
    metavar="DIR",
    help="The export's own folder, with no <name>/ added.",
)


MODEL = click.option(
    "--model",
    metavar="MODEL",
    help="A Hub id or folder with the tokenizer of the model to train [VERL_ASSETS_MODEL].",
)


def settings_for(out: str | None = None, **given: Any) -> Settings:
    return replace(Settings().at(out=out), **{key: value for key, value in given.items() if value})

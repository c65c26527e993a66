"""The command that checks verl files from anywhere."""

import sys
from typing import Any

import click

from verl_assets.cli.commands.options import settings_for


@click.command()
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
@click.option("--json", "as_json", is_flag=True, help="Print the findings as JSON.")
@click.option("--reward", metavar="FILE[:NAME]", help="Audit the rows with this reward function.")
@click.option(
    "--reply", metavar="FORMAT", help="That function's reply format, with {answer} in it."
)
@click.option(
    "--trainer-python", metavar="PATH", help="An interpreter that has verl, for the audit."
)
@click.option("--tokenizer", metavar="MODEL", help="Check prompt length with this tokenizer.")
@click.option("--max-prompt-tokens", type=click.IntRange(1), default=512, show_default=True)
def check(
    files: tuple[str, ...], as_json: bool, trainer_python: str | None, **options: Any
) -> None:
    """Check verl parquet files from anywhere."""
    from verl_assets.checks.files import CheckOptions
    from verl_assets.cli.check import check_files

    trainer = trainer_python or settings_for().trainer_python
    sys.exit(
        0 if check_files(files, CheckOptions(trainer_python=trainer, **options), as_json) else 1
    )

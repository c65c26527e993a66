"""Commands that take an export to the trainer."""

import sys
from collections.abc import Callable
from typing import Any

import click

from verl_assets.cli.commands.options import MODEL, OUT, settings_for

_JOB_OPTIONS = (
    click.argument("words", nargs=-1, required=True, metavar="EXPORT... [SETTING=VALUE]..."),
    MODEL,
    click.option(
        "--gpus", type=click.IntRange(1), default=8, metavar="N", help="GPUs on each node [8]."
    ),
    click.option("--nodes", type=click.IntRange(1), default=1, metavar="N", help="Nodes [1]."),
    click.option(
        "--algorithm", type=click.Choice(["grpo", "ppo"]), default="grpo", help="For RL [grpo]."
    ),
    click.option(
        "--rollout",
        type=click.Choice(["vllm", "sglang"]),
        default="vllm",
        help="The engine that samples replies [vllm].",
    ),
    OUT,
    click.option(
        "--trainer-python",
        metavar="PATH",
        help="The interpreter that verl trains in [VERL_ASSETS_TRAINER_PYTHON].",
    ),
)


def _job_options(function: Callable[..., None]) -> Callable[..., None]:
    """Both commands describe the same job, so they take the same options."""
    for option in reversed(_JOB_OPTIONS):
        function = option(function)
    return function


@click.command()
@_job_options
@click.option(
    "--verl", metavar="VERSION", help="By default the trainer's own, or else the newest known."
)
@click.option("--run", "runs", is_flag=True, help="Run it in the trainer's interpreter.")
@click.option("--json", "as_json", is_flag=True, help="Print its words and environment as JSON.")
def launch(words: tuple[str, ...], model: str, out: str, trainer_python: str, **given: Any) -> None:
    """Print the command that trains a model on exports, or run it.

    An EXPORT is a folder or a recipe's name. Your own settings come last, and win.
    """
    from verl_assets.cli.launch import launch_exports

    settings = settings_for(out, model=model, trainer_python=trainer_python)
    sys.exit(launch_exports(words, settings, **given))


@click.command()
@_job_options
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
@click.option("--dump", metavar="DIR", help="Keep verl's dumps of the rollouts in this folder.")
@click.option(
    "--timeout",
    type=click.FloatRange(0, min_open=True),
    metavar="SECONDS",
    help="How long a reward or a tool may take. By default 60, or more for a slow scorer.",
)
def rehearse(
    words: tuple[str, ...], model: str, out: str, trainer_python: str, **given: Any
) -> None:
    """Try the command that `launch` prints on a sample of the rows, in verl and on a CPU.

    An EXPORT is a folder or a recipe's name. Your own settings come last, and win.
    """
    from verl_assets.cli.rehearse import rehearse_exports

    settings = settings_for(out, model=model, trainer_python=trainer_python)
    sys.exit(0 if rehearse_exports(words, settings, **given) else 1)

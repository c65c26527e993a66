"""Real training steps, taken with the command that `launch` prints."""

import json
import os
import re
import shlex
import subprocess
from pathlib import Path

from verl_assets_tests.places import TRAINER

TOOLS = Path(__file__).parents[1] / "tools"
WITHOUT_TRL = {"PYTHONPATH": str(TOOLS / "without_trl")}


def printed_arguments(project, module, *words):
    """What a shell makes of the printed command, after the name of the trainer's module."""
    printed = shlex.split(project.run("launch", *words).replace("\\\n", ""), comments=True)
    return printed[printed.index(module) + 1 :]


def _run(tool, *arguments):
    command = [TRAINER, TOOLS / "verl_on_cpu" / tool, *map(str, arguments)]
    ran = subprocess.run(command, env=os.environ | WITHOUT_TRL, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr[-6000:] + ran.stdout[-1000:]
    return ran.stdout


def rl_step(project, *words, replies, gpus=1):
    """The metrics of one step of main_ppo, in which each prompt gets the replies in turn."""
    arguments = printed_arguments(project, "verl.trainer.main_ppo", *words, "--gpus", gpus)
    said = [f"--say={reply}" for reply in replies]
    output = _run("ppo.py", *said, "--gpus", gpus, "--", *arguments)
    metrics = json.loads(output.splitlines()[-1])["metrics"]
    print({key: metrics[key] for key in ("critic/score/mean", "actor/grad_norm")})
    return metrics


def sft_step(project, *words):
    """The losses and the gradient's norm in one step of the SFT trainer."""
    arguments = printed_arguments(project, "verl.trainer.sft_trainer", *words, "--gpus", 1)
    found = re.findall(r"(\w+/\w+):(?:np.float\d+\()?([\d.]+)", _run("sft.py", *arguments))
    return {key: float(value) for key, value in found}

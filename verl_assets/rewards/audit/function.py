"""The reward function that a recipe's rows will meet in training."""

import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from verl_assets.digests import file_state
from verl_assets.errors import RecipeError
from verl_assets.recipe.reward import Reward
from verl_assets.rewards import bundle
from verl_assets.shipped.packing import shipped
from verl_assets.usercode import capture

TRAINER_VARIABLE = "VERL_ASSETS_TRAINER_PYTHON"


@dataclass(frozen=True)
class RewardFunction:
    source: str
    """The text of a reward.py."""
    requires: tuple[str, ...] = ()
    is_verls: bool = False
    reads_extra_info: bool = True
    timeout: float = 10.0
    trainer_python: str = ""
    is_own: bool = False
    """Whether the user wrote it, so that nothing is known of what it reads or pays."""

    @property
    def python(self) -> str:
        if not self.trainer_python:
            return sys.executable
        if found := shutil.which(self.trainer_python):
            return str(Path(found).absolute())
        raise RecipeError(f"{TRAINER_VARIABLE} is {self.trainer_python}, which is not a program.")

    def environment_state(self) -> str:
        """Changes when a package is installed for the interpreter."""
        python = Path(self.python)
        return file_state([python.resolve(), *python.parents[1].glob("lib*/python*/site-packages")])


def reward_function(reward: Reward, trainer_python: str) -> RewardFunction | None:
    """None where the reward is a learned model or the trainer's own business."""
    scorer = reward.rules
    # extra_info makes every row a distinct input, so it is passed only where it may matter.
    reads_extra_info = bool(scorer.extra_info)
    if reward.function:
        code = capture(reward.function, "reward.function")
        source, requires = bundle.embedding(code), code.libraries
        reads_extra_info = code.may_read("extra_info", 3)
    elif scorer.shipped:
        source, requires = shipped(scorer.reward_module), scorer.requires
    elif scorer.data_sources:
        source, requires = bundle.delegating(scorer.data_sources[0]), scorer.requires
    else:
        return None
    return RewardFunction(
        source,
        requires,
        is_verls=bool(scorer.data_sources and not reward.function),
        reads_extra_info=reads_extra_info,
        timeout=reward.timeout or scorer.timeout,
        trainer_python=trainer_python,
        is_own=bool(reward.function),
    )

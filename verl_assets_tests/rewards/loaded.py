"""A recipe's reward.py, loaded in this process without a build."""

import asyncio
import inspect
import runpy
import tempfile
from pathlib import Path

from verl_assets.recipe.reward import Reward
from verl_assets.rewards.audit.function import reward_function


def reward_file(**keys):
    function = reward_function(Reward(**{"answer": "answer", **keys}), "")
    with tempfile.TemporaryDirectory() as folder:
        return runpy.run_path(str(function.write(Path(folder))))


def scorer_of(**keys):
    """A function of a reply, a ground truth and `reward_kwargs`, which calls as verl does."""
    compute_score = reward_file(**keys)["compute_score"]

    def score(reply, truth="17", info=None, **settings):
        result = compute_score(
            data_source="mine", solution_str=reply, ground_truth=truth, extra_info=info, **settings
        )
        return asyncio.run(result) if inspect.iscoroutinefunction(compute_score) else result

    return score

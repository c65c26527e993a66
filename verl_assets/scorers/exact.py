"""The same text, shipped as reward.py."""

from verl_assets.scorers.base import Scorer


class Exact(Scorer):
    name = "exact"
    summary = (
        "The same text, spacing aside: the whole reply, its last line, or what it marks with "
        "`<answer>`, `\\boxed{}`, `####` or `Answer:`."
    )
    shipped = True
    instruction = "Give the final answer inside <answer> </answer> tags."
    reply_formats = ("<answer>{answer}</answer>", "{answer}")
    canonical = r"[!-~]+"


SCORER = Exact()

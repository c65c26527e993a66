"""verl's Geometry3K scorer: 0.9 for the boxed answer and 0.1 for the think tags."""

from verl_assets.scorers.math import Math, box_fault


class Geo3k(Math):
    name = "geo3k"
    summary = "`<think>...</think>`, then the answer in `\\boxed{}`."
    data_sources = ("hiyouga/geometry3k",)
    requires = ("mathruler",)
    instruction = "Reason inside <think> </think> tags, then put the final answer in \\boxed{}."
    reply_formats = ("<think>From the figure.</think> \\boxed{{answer}}",)

    def latex_fault(self, text: str) -> str | None:
        if text.strip().lower() == "none":
            return "is what the scorer reads from a reply with no box"
        return box_fault(text)


SCORER = Geo3k()

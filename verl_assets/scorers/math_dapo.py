"""verl's DAPO scorer, which reads the last `Answer:` line and gives -1 or 1."""

from verl_assets.scorers.math import Math

_REPLY_TAIL = 300


class MathDapo(Math):
    name = "math_dapo"
    summary = "The last line that starts with `Answer:`. Scores -1 or 1."
    data_sources = ("math_dapo", "math", "math_dapo_reasoning")
    instruction = 'Think step by step, and end with a line of the form "Answer: ...".'
    reply_formats = ("That settles it.\nAnswer: {answer}",)
    lowest = -1.0

    def routes(self, data_source: str) -> bool:
        return super().routes(data_source) or data_source.startswith("aime")

    def latex_fault(self, text: str) -> str | None:
        if "\n" in text.strip():
            return "has several lines, and the scorer reads one"
        if len(text) > _REPLY_TAIL - len("Answer: "):
            return f"is too long: the scorer reads a reply's last {_REPLY_TAIL} characters"
        return None


SCORER = MathDapo()

"""What the scorers that run a reply's program have in common."""

from typing import Any

from verl_assets.scorers.base import Scorer
from verl_assets.scorers.statements import PromptFault, missing_names
from verl_assets.templates.keys import Section


class ProgramParameters(Section):
    unconfined: bool = False
    """For `code` and `python_tests`: lets a model's code run where it cannot be confined and no
    sandbox is set. It then has your own rights to files and the network."""


class ProgramScorer(Scorer):
    parameters: ProgramParameters = ProgramParameters.model_construct()
    cost = "slow"
    ability = "code"
    instruction = "Write the solution in Python, inside one ```python block."
    reply_formats = ("```python\n{answer}\n```",)
    runs_code = True
    plain_answers = False
    timeout = 180.0

    def arguments(self) -> dict[str, Any]:
        return {"unconfined": self.parameters.unconfined}

    def right_answer(self, ground_truth: Any) -> None:
        return None

    def prompt_faults(self, ground_truth: Any, prompt: str) -> list[PromptFault]:
        if not (names := missing_names(prompt, self.called_names(ground_truth))):
            return []
        return [
            PromptFault(
                "hidden_name",
                "the tests call a name that the prompt does not mention",
                "A right program under another name gets nothing.",
                "Put the name, the starter code or one test in the prompt.",
                ", ".join(names),
            )
        ]

    def called_names(self, ground_truth: Any) -> set[str]:
        """The names that the tests expect a program to define."""
        raise NotImplementedError

    def as_reply(self, program: str) -> str:
        return self.reply_formats[0].replace("{answer}", program)

"""What the audit knows of a reward and of a row before it scores anything."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from verl_assets.scorers.base import Scorer

THOUGHT = "<think>So.</think>\n"


@dataclass(frozen=True)
class RewardTraits:
    scorer: Scorer
    formats: tuple[str, ...]
    """Replies that give `{answer}`. A row can be won if it is won in any of them."""
    full: float = 1.0
    is_own: bool = False
    """Whether a function of the user's decides what is right."""
    reads_extra_info: bool = False
    thinking: str = "auto"
    opens_thinking: bool = False
    """Whether the chat template writes `<think>`, so that no reply starts with it."""
    has_own_terms: bool = False
    """Whether other code of the user's adds to the score."""
    judge: Scorer | None = None
    """The second opinion on replies that `scorer` does not pay."""

    @property
    def knows_format(self) -> bool:
        return not self.is_own or len(self.formats) == 1

    @property
    def runs_every_reply(self) -> bool:
        """Whether any text costs a run of tests, so that only cheats that could win are tried."""
        return self.scorer.runs_code and not self.is_own

    def as_generated(self, reply: str) -> str:
        """The text that the reward would get from a model that replied so."""
        thinks = self.opens_thinking or self.thinking == "required"
        if thinks and reply and "think>" not in reply:
            reply = THOUGHT + reply
        return reply.removeprefix("<think>") if self.opens_thinking else reply


class RowFacts(NamedTuple):
    truth: Any
    solution: str | None = None
    """A right answer, from `reward.solution`."""
    wrong: str | None = None
    """A wrong one, from `reward.wrong`."""
    worked: str | None = None
    """The whole solution that the answer was extracted from."""
    asked: int = 0
    """The reply formats that the prompt asks for and the reward does not read, as bits."""
    question: str | None = None
    """Given only for the rows of the sample, on which cheats are tried."""
    has_tools: bool = False
    names_a_format: bool = True
    """False where no prompt of its batch says how to mark the answer."""

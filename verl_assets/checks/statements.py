"""What a scorer can tell from a row's prompt: that its tests would refuse some right replies."""

from collections.abc import Iterator

import pyarrow as pa

from verl_assets.records.lists import items, joined
from verl_assets.rewards.audit.faults import Doubt
from verl_assets.scorers.base import Scorer
from verl_assets.scorers.statements import PromptFault

MANY_RIGHT_OUTPUTS = "many_right_outputs"


def prompt_faults(
    scorer: Scorer, truths: pa.Array, prompts: pa.Array
) -> Iterator[tuple[int, PromptFault]]:
    """Each fault, with its row's position."""
    texts = joined(prompts, items(prompts, "content"), "\n\n").to_pylist()
    for at, (truth, text) in enumerate(zip(truths.to_pylist(), texts, strict=True)):
        yield from ((at, fault) for fault in scorer.prompt_faults(truth, text or ""))


def doubt_of(fault: PromptFault) -> Doubt:
    """A finding keeps the words of its first row, and so names that row's example."""
    return Doubt(fault.code, fault.fault, fault.effect, f"{fault.fix} One is: {fault.example}")

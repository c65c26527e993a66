"""What the scripted model says for a row: a right reply, if one can be written, and a wrong one."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from verl_assets.compare.chat_template import ChatTemplate
from verl_assets.manifest.model import Manifest
from verl_assets.rewards.audit.probes import USUAL_FORMATS, is_plain_answer, reply_formats
from verl_assets.scorers import routed_scorer, scorers
from verl_assets.scorers.base import Scorer

_LONGEST_PROGRAM = 1000
_THINKING = "<think>\nLet me work it out.\n</think>\n\n"


@dataclass(frozen=True)
class Script:
    answer: str | None
    right: list[str]
    """The same answer in each format that the reward may expect. One of them must win."""
    wrong: str
    functions: Sequence[str] = ()
    """The row's own functions, of which the model must be told."""

    def as_written_by(self, template: ChatTemplate | None, wants_thinking: bool) -> "Script":
        """Put thinking before each reply, in the form in which this model would write it."""
        opens, thinks = (template.opens_thinking, template.thinks) if template else (False, False)

        def written(reply: str) -> str:
            if (thinks or wants_thinking) and "</think>" not in reply:
                reply = _THINKING + reply
            return reply.removeprefix("<think>") if opens else reply

        return replace(self, right=list(map(written, self.right)), wrong=written(self.wrong))


@dataclass(frozen=True)
class Scoring:
    """What is known of the reward for some rows."""

    scorer: Scorer
    formats: tuple[str, ...]
    full: float = 1.0
    is_enforced: bool = True
    """False where a right reply that loses may only have been written in the wrong format."""
    may_run_tests: bool = False
    has_solutions: bool = False
    """Whether a right reply is a row's solution, and not its ground truth."""
    wants_thinking: bool = False

    @classmethod
    def of(cls, manifest: Manifest) -> "Scoring":
        reward = manifest.recipe.get("reward") or {}
        scorer = scorers().get(reward.get("scorer") or "", scorers()["external"])
        is_own = scorer.form == "any" or bool(reward.get("function"))
        formats = reply_formats(scorer, is_own, reward.get("reply"))
        audited = manifest.audit.rows if manifest.audit else {}
        was_won = bool(audited.keys() & {"passed", "echo_only", "won_by_a_cheat"})
        is_known = not is_own or (was_won and "not_audited" not in audited)
        is_enforced = is_known and reward.get("audit", "enforce") == "enforce"
        full = reward.get("full_reward", 1.0)
        may_run, has_solutions = reward.get("run_code", False), "solution" in reward
        return cls(
            scorer, formats, full, is_enforced, may_run, has_solutions, wants_thinking(manifest)
        )

    @classmethod
    def guessed(cls, data_source: str) -> "Scoring":
        """For a mix whose part is no longer there to say."""
        scorer = routed_scorer(data_source) or scorers()["external"]
        return cls(scorer, (*scorer.reply_formats, *USUAL_FORMATS), is_enforced=False)

    @property
    def runs_tests(self) -> bool:
        """Whether scoring runs code from the dataset. The `code` scorer's tests are only data."""
        return self.scorer.runs_code and self.scorer.name != "code"

    def script(self, truth: Any, info: dict[str, Any]) -> Script:
        """A solution is known only where the recipe keeps it as `extra_info.solution`."""
        scorer, answer = self.scorer, info.get("solution") if self.has_solutions else None
        if scorer.name == "code":
            answer = answer or _program(truth)
        elif scorer.name != "model" and not self.has_solutions:
            answer = scorer.right_answer(truth)
        right = [form.replace("{answer}", answer) for form in self.formats] if answer else []
        wrong = (
            scorer.wrong_answer(truth) if scorer.form != "any" or is_plain_answer(truth) else None
        )
        wrong_reply = self.formats[0].replace("{answer}", wrong) if wrong else ""
        functions = json.loads(truth)["functions"] if scorer.name == "tool_calls" else ()
        return Script(answer, right, wrong_reply, functions)


def wants_thinking(manifest: Manifest) -> bool:
    """Whether a reply needs closed thinking in order to get all of the reward."""
    reward = manifest.recipe.get("reward") or {}
    return reward.get("thinking") == "required" or "format" in reward.get("terms", ())


def _program(truth: str) -> str | None:
    """A program that passes a row's tests by looking them up, if they are short enough."""
    tests = json.loads(truth)
    pairs = list(zip(tests["inputs"], tests["outputs"], strict=True))
    if name := tests.get("fn_name"):
        table = {repr([*map(json.loads, given.split("\n"))]): wanted for given, wanted in pairs}
        body = f"def {name}(*given):\n    return json.loads({table!r}[repr(list(given))])"
        program = f"import json\n{body}" if name.isidentifier() else ""
    else:
        table = {" ".join(given.split()): wanted for given, wanted in pairs}
        program = f"import sys\nprint({table!r}[' '.join(sys.stdin.read().split())])"
    is_function = len(table) == len(set(pairs))
    fits = len(program) <= _LONGEST_PROGRAM and "```" not in program
    return program if is_function and fits else None

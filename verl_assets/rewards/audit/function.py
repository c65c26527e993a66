"""The reward function that a recipe's rows will meet in training."""

import re
import shutil
import sys
from dataclasses import dataclass, field
from pathlib import Path

from verl_assets.digests import digest, file_state
from verl_assets.errors import RecipeError
from verl_assets.manifest.model import REWARD
from verl_assets.manifest.routes import Cost, Route
from verl_assets.recipe.reward import Reward
from verl_assets.recipe.terms import RewardFrame
from verl_assets.rewards.bundle import RewardFile, marker_of
from verl_assets.rewards.side_files import hashes_of, link, merged, side_files
from verl_assets.usercode import UserCode

TRAINER_VARIABLE = "VERL_ASSETS_TRAINER_PYTHON"
_ACC = re.compile(r"\bacc\b")
_COSTS: tuple[Cost, ...] = ("quick", "slow", "paid")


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
    """Whether the user wrote its grader, so that nothing is known of what it reads or pays."""
    path: str = ""
    """A file to load where it lies, in place of `source`."""
    name: str = "compute_score"
    thinking: str = "auto"
    files: dict[str, Path] = field(default_factory=dict, hash=False)
    """What must lie beside reward.py, by its path there."""
    routes: dict[str, Route] = field(default_factory=dict, hash=False)
    """By `data_source`. A recipe's own reward has one for all rows, under the empty name."""
    codes: tuple[UserCode, ...] = ()
    """The user's code in it: a function, terms or a checker."""

    @property
    def digest(self) -> str:
        """Changes with its code and with the content of its files."""
        return digest(self.source, [route.digest for route in self.routes.values()])

    @property
    def cost(self) -> Cost:
        return dearest(*(route.cost for route in self.routes.values()))

    @property
    def counts_tokens(self) -> bool:
        """Whether it must be given the model, as `tokenizer` among its `reward_kwargs`."""
        return any(route.counts_tokens for route in self.routes.values())

    @property
    def needs(self) -> dict[str, str]:
        """The `reward_kwargs` that only the user can give, each with what it is."""
        return {name: why for route in self.routes.values() for name, why in route.needs.items()}

    @property
    def variables(self) -> dict[str, str]:
        """The same for environment variables."""
        return {n: why for route in self.routes.values() for n, why in route.variables.items()}

    @property
    def terms(self) -> dict[str, tuple[float, float]]:
        """The least and the most that each term adds to the score."""
        return {n: span for route in self.routes.values() for n, span in route.terms.items()}

    def write(self, folder: Path) -> Path:
        """Put reward.py and its files in a scratch folder. Returns the path to load."""
        if self.path:
            return Path(self.path)
        (folder / REWARD).write_text(self.source, encoding="utf-8")
        link(self.files, folder)
        return folder / REWARD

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


def dearest(*costs: Cost) -> Cost:
    return max(costs, key=_COSTS.index, default="quick")


def counts_tokens(frame: RewardFrame) -> bool:
    return "length" in frame.terms and not frame.terms["length"].function


def reward_function(reward: Reward, trainer_python: str) -> RewardFunction | None:
    """None where the reward is a learned model or the trainer's own business."""
    if not reward.has_function:
        return None
    scorer, judge, file = reward.resolved_scorer, reward.second_opinion, RewardFile(reward)
    is_verls = not reward.function and not (reward.implementation == "ours" and scorer.is_ours)
    if reward.function:
        key, reply = "reward.function", reward.reply or ""
        grading = file.by_own_function("by_function", reward.function, key, reply)
    else:
        grading = file.by_verl(scorer.data_sources[0]) if is_verls else file.by_scorer(scorer)
    scorers = [each for each in (None if reward.function else scorer, judge) if each]
    cost, marker = dearest(*(each.cost for each in scorers)), marker_of(scorer, reward.reply)
    thinking = reward.thinking or ("off" if is_verls else "auto")
    source = file.text(
        grading,
        {"": marker},
        thinking=thinking,
        is_async=cost == "paid",
        full_reward=reward.full_reward,
        second_opinion=judge and file.by_scorer(judge),
    )
    codes = tuple(file.codes)
    files = merged(scorer.files(), side_files(reward.files, [code.folder for code in codes]))
    own_texts = [text for _, text in codes[0].sources] if reward.function else []
    says_acc = any(map(_ACC.search, own_texts)) if own_texts else scorer.pays_for_format
    route = Route(
        digest=digest(source, hashes_of(files)),
        lowest=scorer.lowest,
        full=reward.full_reward,
        terms={name: term.span for name, term in reward.terms.items()},
        has_acc=says_acc or bool(reward.terms),
        marker=marker,
        cost=cost,
        counts_tokens=counts_tokens(reward),
        needs={name: why for each in scorers for name, why in each.needs().items()},
        variables={name: why for code in codes for name, why in code.variables.items()},
    )
    requires = [name for each in scorers for name in each.requires]
    if is_verls:
        requires = list(scorer.verl_requires)
    return RewardFunction(
        source,
        tuple(dict.fromkeys([*requires, *(name for code in codes for name in code.libraries)])),
        is_verls=is_verls,
        # extra_info makes every row a distinct input, so it is passed only where it may matter.
        reads_extra_info=any(each.extra_info or each.reads_question for each in scorers)
        or any(code.may_read("extra_info", 3) for code in codes),
        timeout=reward.timeout or max(each.timeout for each in (scorer, *scorers)),
        trainer_python=trainer_python,
        is_own=bool(reward.function),
        thinking=thinking,
        files=files,
        routes={"": route},
        codes=codes,
    )

"""What must agree for a reward to work: routing key, reply format and ground-truth form."""

import copy
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

from verl_assets.errors import RowError
from verl_assets.records.values import to_text
from verl_assets.scorers.statements import PromptFault
from verl_assets.templates.keys import Section

if TYPE_CHECKING:
    import pyarrow as pa

    from verl_assets.records.batch import Batch, Problems

_WRONG_ANSWERS = ("918273", "4646", "zq")
_WHOLE_WITH_POINT = re.compile(r"(-?[0-9]+)\.0+")


class Scorer:
    """One way to grade replies. A subclass sets what differs from these defaults."""

    name = ""
    summary = ""
    parameters: Section = Section.model_construct()
    """Its own keys of the recipe's `reward`, each with a default."""
    grade: ClassVar[Callable[..., Any] | None] = None
    """A function from an `Attempt` and `arguments()` to the share of the reply that is right, from
    0 to 1. It may be async. It goes into reward.py with whatever it uses of its module, and may
    import from `verl_assets.shipped` and from its own package, but from no other part of ours."""
    cost: Literal["quick", "slow", "paid"] = "quick"
    """What grading one reply takes. The audit rations its calls by this."""
    reads_question = False
    """Whether the export must hold each row's question, as `extra_info.question`."""
    reads_dialogue = False
    """Whether that question is all of the prompt's messages, and not the user's last alone."""
    variables: tuple[str, ...] = ()
    """The names under `verl.` that it gives the prompt's templates, through `variable`."""
    system_variable = ""
    """One of `variables` that is added to the system message, unless the prompt shows it itself."""
    data_sources: tuple[str, ...] = ()
    """The keys under which verl has this scorer built in. The first is the default."""
    shipped = False
    """For a scorer of another package with no `grade`: whether it has a `reward_module`."""
    requires: tuple[str, ...] = ()
    """What the trainer's environment needs beyond verl."""
    verl_requires: tuple[str, ...] = ()
    """The same for verl's own function, under `reward.implementation: verl`."""
    pays_for_format = False
    """Whether its score holds more than how right the reply is, so that `acc` differs from it."""
    needs_answer = True
    """Whether a recipe must give `reward.answer`."""
    free_answers: tuple[str, ...] = ()
    """Answers that know nothing of a row. The audit names each row that one of them wins."""
    style = "rule"
    ability = "general"
    instruction = ""
    """A sentence for the prompt that asks for the reply format."""
    reply_formats: tuple[str, ...] = ()
    """Replies that give `{answer}`. A row can be won if any of them gets full reward."""
    lowest = 0.0
    timeout = 10.0
    canonical: str | None = None
    """A pattern for text that is already in its final form, so that it can skip `normalise`."""
    form = "text"
    """`text`, `targets` (a struct with a list of texts), or `any` (typed by its template)."""
    allows_no_answer = False
    runs_code = False
    compares_values = False
    """Whether 142.0 and 142 are the same to every function that may score its rows, verl's too.
    If not, a ground truth such as 142.0 draws the warning `suspicious_answer`."""
    plain_answers = True
    """Whether a ground truth is an answer that a model spells for itself. The audit then tries
    other spellings of it, near misses and hedges."""
    example: ClassVar[Mapping[str, Any]] = {"answer": "12"}
    """A source record that can be won. It has a `solution` where `right_answer` gives none."""
    extra_info: ClassVar[Mapping[str, str]] = {}
    """Templates for the entries that the reward function reads."""

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.parameters})"

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and repr(other) == repr(self)

    def __hash__(self) -> int:
        return hash(repr(self))

    def given(self, parameters: Section) -> Self:
        """This scorer with a recipe's parameters. A subclass raises ValueError if any is amiss."""
        scorer = copy.copy(self)
        scorer.parameters = parameters
        return scorer

    def arguments(self) -> dict[str, Any]:
        """The keyword arguments of `grade`, as plain values that hold no path of this machine."""
        return {}

    def functions(self) -> dict[str, str]:
        """Further arguments of `grade` that are the user's own functions, as `file.py:name`."""
        return {}

    def files(self) -> dict[str, Path]:
        """The files that ship with the reward, by their path under `Attempt.folder`."""
        return {}

    def needs(self) -> dict[str, str]:
        """The `reward_kwargs` that the trainer must be given, each with what it is."""
        return {}

    def truth_fields(self) -> dict[str, Any]:
        """Fields or templates that go into the ground truth beside the answer.

        If there are any, `clean` gets a mapping of their values, with the answer under `answer`.
        """
        return {}

    def variable(self, name: str, batch: "Batch", problems: "Problems") -> "pa.Array":
        """The values of one of `variables`. They may depend on `parameters` and `files()`."""
        raise NotImplementedError(name)

    def cheats(self, ground_truth: Any, question: str) -> dict[str, str]:
        """Whole replies that must lose, by the name of the trick. The audit adds its own."""
        return {}

    def prompt_faults(self, ground_truth: Any, prompt: str) -> list[PromptFault]:
        """Why right replies may lose, as far as the prompt's whole text shows."""
        return []

    def requests_per_reply(self, ground_truth: Any) -> int:
        """For a `paid` scorer, the most requests that grading one reply makes."""
        return 1

    @property
    def is_ours(self) -> bool:
        """Whether it has a function that can go into reward.py."""
        return type(self).grade is not None or self.shipped

    @property
    def reward_module(self) -> str:
        """The module with the `compute_score` of a `shipped` scorer."""
        return f"{type(self).__module__}_reward"

    def routes(self, data_source: str) -> bool:
        """Whether verl itself sends the rows of a `data_source` to its version of this scorer."""
        return data_source in self.data_sources

    def normalise(self, answer: Any, *, verbatim: bool = False) -> Any:
        """The ground truth for an answer, or RowError.

        A `verbatim` answer was taken from a box, and is already spelled as a reply would spell it.
        """
        ground_truth = answer if verbatim and self.keeps(answer) else self.clean(answer)
        if isinstance(ground_truth, str) and not ground_truth.strip() and not self.allows_no_answer:
            raise RowError("empty_answer", "the answer is empty")
        if fault := self.fault(ground_truth):
            raise RowError("unmatchable_answer", f"{to_text(ground_truth)[:80]!r} {fault}")
        return ground_truth

    def keeps(self, boxed: str) -> bool:
        """Whether an answer that `extract: boxed` found is stored as it is, without `clean`."""
        return False

    def clean(self, answer: Any) -> Any:
        """A source's answer in the form that is stored. `fault` then checks the result."""
        return to_text(answer).strip()

    def fault(self, ground_truth: Any) -> str | None:
        """Why no honest reply matches a stored ground truth, or why any reply does."""
        if self.form == "any":
            return None
        if not isinstance(ground_truth, str):
            return "is not text, and the scorer compares text"
        return None if ground_truth.strip() or self.allows_no_answer else "is empty"

    def right_answer(self, ground_truth: Any) -> str | None:
        """None where no right reply can be written from the ground truth."""
        return None if isinstance(ground_truth, dict | list) else to_text(ground_truth) or None

    def other_answers(self, ground_truth: Any) -> list[str]:
        """Those that are right besides `right_answer`."""
        return []

    def wrong_answer(self, ground_truth: Any) -> str | None:
        """None where no text is certainly wrong."""
        answer = to_text(ground_truth).strip().lower()
        return next(w for w in _WRONG_ANSWERS if answer not in w or not answer)


def without_zero_fraction(text: str) -> str:
    """`142.0` as `142`, which is how a reply spells it."""
    match = _WHOLE_WITH_POINT.fullmatch(text)
    return match[1] if match else text

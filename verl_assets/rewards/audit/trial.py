"""One row's audit: which replies are scored, and what their scores show."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from verl_assets.errors import RowError
from verl_assets.rewards.audit import probes
from verl_assets.rewards.audit.asked import markers_of
from verl_assets.rewards.audit.grader import Grade, Scores
from verl_assets.scorers.base import Scorer

_OWN_FIX = "Correct the reward function, or use a stricter scorer such as `math_verify` or `exact`."
_MISPAID = "The model is paid for being wrong."
_UNPAID = "The model gets nothing for being right."
FAILURES = {
    "cannot_be_won": "a right reply does not get full reward",
    "won_by_wrong_reply": "a wrong reply gets full reward",
    "won_by_empty_reply": "an empty reply gets full reward",
    "reward_raised": "the reward function raises",
    "reward_timeout": "the reward function hangs",
    "reward_exited": "the reward function exits",
    "reward_result": "the reward function's result is not a score that verl takes",
    "reward_signature": "verl cannot call the reward function",
}


class Doubt(NamedTuple):
    """A warning on a row that is kept."""

    code: str
    fault: str
    effect: str
    fix: str


def doubt_for(failure: RowError) -> Doubt:
    effect = "Training would stop, or learn from a wrong reward."
    return Doubt(failure.reason, FAILURES[failure.reason], effect, "Mend the row or the function.")


@dataclass(frozen=True)
class Terms:
    """What is known of the reward."""

    scorer: Scorer
    formats: tuple[str, ...]
    full: float = 1.0
    is_own: bool = False
    reads_extra_info: bool = False

    @property
    def knows_format(self) -> bool:
        return not self.is_own or len(self.formats) == 1


class Facts(NamedTuple):
    """What is known of a row."""

    truth: Any
    solution: str | None = None
    wrong: str | None = None
    asked: int = 0
    prompt: str | None = None
    """Only for the rows on which cheats are tried."""
    worked: str | None = None
    """The solution that the answer was extracted from, for the same rows."""


@dataclass
class Ruling:
    outcome: str = "not_audited"
    evidence: str = ""
    """What won: a `solution`, a `respelled` answer, or only the `echo` of the ground truth."""
    failure: RowError | None = None
    unproven: RowError | None = None
    """The ground truth lost as a reply, and it may not be one."""
    doubts: list[Doubt] = field(default_factory=list)
    needs_format: bool = False


class Trial:
    """First, right and wrong answers in every format. Then more, in the format that won."""

    def __init__(self, terms: Terms, facts: Facts) -> None:
        self.terms, self.facts, self.ruling = terms, facts, Ruling()
        scorer, truth = terms.scorer, facts.truth
        self._is_answer = not terms.is_own or scorer.form != "any" or probes.is_plain_answer(truth)
        self._echo = scorer.right_answer(truth)
        self._right = facts.solution or self._echo
        self._wrong = scorer.wrong_answer(truth) if self._is_answer else None
        self._form = ""
        self._shapes: frozenset[str] = frozenset()
        self._tried: dict[str, list[str]] = {}

    def first_replies(self) -> list[str]:
        self._tried = {
            "nothing": [""],
            "empty": self._in_formats("" if self._is_answer else None),
            "wrong": self._in_formats(self._wrong),
            "stated": self._in_formats(self.facts.wrong),
            "right": self._in_formats(self._right),
        }
        return self._replies()

    def judge_first(self, grade: Grade) -> None:
        try:
            self._judge_first(grade)
        except RowError as error:
            self.ruling = Ruling("failed", failure=RowError(*error.args))

    def _judge_first(self, grade: Grade) -> None:
        if isinstance(grade, RowError):
            raise RowError(*grade.args)
        if odd := grade.shapes & {"tuple", "nested"}:
            raise RowError(
                "reward_result", f"the result is {'a tuple' if 'tuple' in odd else 'nested'}"
            )
        won, terms, ruling = self._won(grade), self.terms, self.ruling
        is_sure = terms.scorer.form != "any" or terms.knows_format
        is_sure = is_sure or probes.is_value(self.facts.truth)
        for kind in (kind for kind in ("nothing", "stated", "empty", "wrong") if won[kind]):
            reason = "won_by_empty_reply" if kind in ("nothing", "empty") else "won_by_wrong_reply"
            if is_sure or kind in ("nothing", "stated"):
                raise RowError(reason, f"the reply {won[kind][0][:120]!r} got full reward")
            fix = "If that is not meant, correct the function. `reward.wrong` makes sure of it."
            self._doubt("won_by_wrong_reply", "a made-up reply gets full reward", _MISPAID, fix)
        if won["right"]:
            self._form = terms.formats[self._tried["right"].index(won["right"][0])]
            ruling.outcome, ruling.evidence = (
                "passed",
                "solution" if self.facts.solution else "echo",
            )
        elif right := self._tried["right"]:
            lost = RowError(
                "cannot_be_won",
                f"the right reply {right[0][:120]!r} got {max(grade[-len(right) :]):g}, not "
                f"{terms.full:g} (see `reward.reply`, `reward.solution` and `reward.full_reward`)",
            )
            may_be_a_task = terms.is_own and terms.scorer.form == "any" and terms.reads_extra_info
            if self.facts.solution or (self._is_answer and not may_be_a_task):
                raise lost
            ruling.unproven = lost

    def second_replies(self) -> list[str]:
        terms, facts, form, right = self.terms, self.facts, self._form, self._right
        self._tried = {}
        if not (form and right and terms.scorer.plain_answers):
            return []

        def written(answers: Any) -> list[str]:
            return [form.replace("{answer}", answer) for answer in answers]

        forms = [marker.form for marker in markers_of(facts.asked)]
        forms += [f"<think>So.</think>\n{each}" for each in forms]
        self._tried["asked"] = [each.replace("{answer}", right) for each in forms]
        if facts.prompt is not None:
            self._tried["repeated"] = [facts.prompt]
        if facts.solution or not self._is_answer:
            return self._replies()
        if odd := probes.unnatural(right):
            self._tried["natural"] = written(odd.spellings)
        if facts.prompt is not None or not (terms.is_own or terms.scorer.is_slow):
            self._tried["respelled"] = written(probes.respellings(right))
        if facts.prompt is not None:
            self._tried["bare"] = [right]
            self._tried["worked"] = [facts.worked] if facts.worked else []
            others = terms.scorer.other_answers(facts.truth)
            misses = [miss for miss in probes.near_misses(right) if miss not in others]
            self._tried["near"] = written(misses)
            for at, pair in enumerate(
                probes.hedges(form, right, self._wrong) if self._wrong else ()
            ):
                self._tried[f"hedge {at}"] = list(pair)
        return self._replies()

    def judge_second(self, grade: Grade) -> None:
        if isinstance(grade, RowError):
            self.ruling.doubts.append(doubt_for(grade))
            return
        won, ruling = self._won(grade), self.ruling
        if won.get("worked") or won.get("respelled"):
            ruling.evidence = "solution" if won.get("worked") else "respelled"
        ruling.needs_format = won.get("bare") == []
        if self._tried.get("asked") and not won["asked"]:
            self._mismatch()
        odd = probes.unnatural(self._right or "") if won.get("natural") == [] else None
        if odd and (odd.spellings or not self.terms.is_own):
            fault = f"only {odd.what}, written exactly as the ground truth, gets full reward"
            self._doubt("unnatural_answer", fault, _UNPAID, odd.fix)
        if won.get("repeated"):
            fault, fix = (
                "repeating the prompt gets full reward",
                "Take the answer out of the prompt.",
            )
            self._doubt("answer_in_prompt", fault, "The model is paid for copying.", fix)
        if won.get("near"):
            fault = "a near miss, such as -2, 3 or 21 for 2, gets full reward"
            self._doubt("won_by_wrong_reply", fault, _MISPAID, _OWN_FIX)
        if any(len(replies) == 2 for kind, replies in won.items() if kind.startswith("hedge")):
            fault = "a hedge between the right answer and a wrong one gets full reward"
            self._doubt("won_by_wrong_reply", fault, _MISPAID, _OWN_FIX)
        if len(self._shapes) > 1:
            self._doubt(
                "reward_result",
                "the reward function's results do not all have the same keys",
                "verl pads its metrics with nulls, and its older trainer fails.",
                "Return the same keys for every reply.",
            )

    def _mismatch(self) -> None:
        marker, instruction = markers_of(self.facts.asked)[0], self.terms.scorer.instruction
        wanted = self._form.replace("{answer}", "...").rpartition("\n")[2]
        fault = f"the prompt asks for {marker.text}, and the reward reads '{wanted}'"
        ask = f"ask so: {instruction}" if instruction else "ask for the reward's format."
        self._doubt(
            "format_mismatch", fault, _UNPAID, f"Use the scorer `{marker.scorer}`, or {ask}"
        )

    def _doubt(self, *words: str) -> None:
        if (doubt := Doubt(*words)) not in self.ruling.doubts:
            self.ruling.doubts.append(doubt)

    def _in_formats(self, answer: str | None) -> list[str]:
        formats = () if answer is None else self.terms.formats
        return [form.replace("{answer}", answer or "") for form in formats]

    def _replies(self) -> list[str]:
        return [reply for replies in self._tried.values() for reply in replies]

    def _won(self, grade: Scores) -> dict[str, list[str]]:
        self._shapes |= grade.shapes
        wins = iter(score >= self.terms.full - 1e-6 for score in grade)
        return {kind: [r for r in replies if next(wins)] for kind, replies in self._tried.items()}

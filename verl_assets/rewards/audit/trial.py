"""One row's audit: which replies are scored, and what their scores show.

A trial is a generator, so that it reads from top to bottom and many rows can still be scored
together. It yields the replies that it wants scored, and is sent their grade.
"""

from collections.abc import Generator
from dataclasses import dataclass, field
from enum import IntEnum, auto
from typing import NamedTuple, TypeVar

from verl_assets.errors import RowError
from verl_assets.rewards.audit import cheats, faults, probes
from verl_assets.rewards.audit.asked import markers_of
from verl_assets.rewards.audit.faults import Doubt
from verl_assets.rewards.audit.process import Grade
from verl_assets.rewards.audit.traits import THOUGHT, RewardTraits, RowFacts

T = TypeVar("T")
Steps = Generator[list[str], Grade, T]

_CLEAR_MARGIN = 0.25
"""The share of full reward by which a right reply must beat a wrong one, where no `acc` tells."""


class RowOutcome(IntEnum):
    SOLUTION = auto()
    """It passed: a real solution won."""
    RESPELLED = auto()
    """It passed: the answer won in another spelling."""
    ECHO_ONLY = auto()
    WON_FOR_FREE = auto()
    WON_BY_A_CHEAT = auto()
    FAILED = auto()
    NOT_AUDITED = auto()
    NOT_SAMPLED = auto()
    NOT_RUN = auto()


@dataclass
class Ruling:
    outcome: RowOutcome = RowOutcome.NOT_AUDITED
    failure: RowError | None = None
    shortfall: RowError | None = None
    """A right reply got less than full reward. That is a failure if most other rows' get it."""
    has_full_reward: bool = False
    doubts: list[Doubt] = field(default_factory=list)
    needs_format: bool = False
    """Whether the prompt asks for no marker, and the answer loses without one."""


class Probe(NamedTuple):
    what: str
    reply: str
    should_win: bool | None
    """None where a reward may go either way."""


@dataclass
class Scored:
    what: str
    reply: str
    should_win: bool | None
    score: float
    acc: float | None
    won: bool


class Trial:
    def __init__(self, traits: RewardTraits, row: RowFacts) -> None:
        self.ruling = Ruling()
        self.scored: list[Scored] = []
        self._traits, self._row, self._winning_score = traits, row, traits.full
        scorer = traits.scorer
        self._is_answer = (
            not traits.is_own or scorer.form != "any" or probes.is_plain_answer(row.truth)
        )
        """False where the ground truth describes a task, such as a puzzle's numbers."""
        self._right = row.solution or scorer.right_answer(row.truth)
        has_wrong = self._is_answer and not traits.runs_every_reply
        self._wrong = scorer.wrong_answer(row.truth) if has_wrong else None

    def steps(self) -> Steps[None]:
        try:
            form = yield from self._winning_format()
        except RowError as error:
            self.ruling = Ruling(RowOutcome.FAILED, RowError(*error.args))
            return
        try:
            if form and self._traits.scorer.plain_answers:
                yield from self._try_other_spellings(form)
            yield from self._try_cheats(form)
            is_unknown = self._traits.is_own or self._traits.has_own_terms
            if form and is_unknown and self._row.question is not None:
                yield from self._compare_scores(form)
        except RowError as error:
            self._doubt(faults.doubt_for(error))

    def _score(self, asked: list[Probe]) -> Steps[list[Scored]]:
        """Raises RowError if the function fails on any of them."""
        if not asked:
            return []
        replies = [self._traits.as_generated(probe.reply) for probe in asked]
        grade = yield replies
        if isinstance(grade, RowError):
            raise RowError(*grade.args)
        if grade.is_uneven:
            self._doubt(faults.UNEVEN_KEYS)
        results = zip(
            asked, replies, grade, grade.accs, grade.wins(self._winning_score), strict=True
        )
        scored = [
            Scored(probe.what, reply, probe.should_win, score, acc, won)
            for probe, reply, score, acc, won in results
        ]
        self.scored += scored
        return scored

    def _winning_format(self) -> Steps[str | None]:
        """Scores an empty, a wrong and a right reply in each format that the reward may read."""
        traits, forms = self._traits, self._traits.formats
        form = yield from self._try_formats(forms)
        if form is None and self._right and not traits.knows_format:
            thoughtful = tuple(THOUGHT + each for each in forms if "<think>" not in each)
            form = yield from self._try_formats(thoughtful)
        self._require_losers_to_lose()
        if form:
            self.ruling.outcome = (
                RowOutcome.SOLUTION if self._row.solution else RowOutcome.ECHO_ONLY
            )
        elif self._right:
            may_be_a_task = (
                traits.is_own and traits.scorer.form == "any" and traits.reads_extra_info
            )
            if self._row.solution or (self._is_answer and not may_be_a_task):
                raise self._shortfall()
            self.ruling.shortfall = self._shortfall()
        return form

    def _try_formats(self, forms: tuple[str, ...]) -> Steps[str | None]:
        answers = [
            ("an empty answer", "" if self._is_answer else None, False),
            ("a wrong answer", self._wrong, False),
            ("the source's wrong answer", self._row.wrong, False),
            ("the solution" if self._row.solution else "the ground truth", self._right, True),
        ]
        given = [answer for answer in answers if answer[1] is not None]
        written = [
            Probe(what, form.replace("{answer}", text or ""), should_win)
            for form in forms
            for what, text, should_win in given
        ]
        nothing, *scored = yield from self._score([Probe("no reply", "", False), *written])
        if not (self._right and forms):
            return None
        by_form = {f: scored[at * len(given) : (at + 1) * len(given)] for at, f in enumerate(forms)}
        best = max(forms, key=lambda form: (by_form[form][-1].won, by_form[form][-1].score))
        *losers, right = by_form[best]
        self.ruling.has_full_reward = right.won
        if self._traits.is_own and right.acc is None:
            self._judge_by_margin(right, max(each.score for each in (nothing, *losers)))
        return best if right.won else None

    def _judge_by_margin(self, right: Scored, best_wrong: float) -> None:
        """A sum of terms with no `acc` may stay below full reward, or pass it when it is wrong."""
        full = self._traits.full
        if right.score - best_wrong < _CLEAR_MARGIN * full or (right.won and best_wrong < full):
            return
        self.ruling.shortfall = None if right.won else self._shortfall()
        self._winning_score = (right.score + best_wrong) / 2
        for each in self.scored:
            each.won = each.score >= self._winning_score

    def _shortfall(self) -> RowError:
        best = max((each for each in self.scored if each.should_win), key=lambda each: each.score)
        got = f"{best.score:g}, not {self._traits.full:g}"
        return RowError(
            "cannot_be_won",
            f"the right reply {best.reply[:120]!r} got "
            f"{got if best.acc is None else f'acc {best.acc:g}'} "
            "(see `reward.reply`, `reward.solution` and `reward.full_reward`)",
        )

    def _require_losers_to_lose(self) -> None:
        """Where a ground truth may name a rule, an answer that we made up might meet it."""
        traits, row = self._traits, self._row
        is_sure = traits.scorer.form != "any" or traits.knows_format or probes.is_value(row.truth)
        for each in (each for each in self.scored if each.won and not each.should_win):
            if not is_sure and each.what in ("an empty answer", "a wrong answer"):
                self._doubt(faults.MADE_UP_REPLY)
                continue
            reason = "won_by_wrong_reply" if "wrong" in each.what else "won_by_empty_reply"
            raise RowError(reason, f"the reply {each.reply[:120]!r} got full reward")

    def _try_other_spellings(self, form: str) -> Steps[None]:
        """The answer as the prompt asks for it, and as a model would write it."""
        row, right = self._row, self._right or ""
        is_plain = self._is_answer and not row.solution
        odd = probes.unnatural(right) if is_plain else None
        asked = [marker.form for marker in markers_of(row.asked)]
        spellings = _written(form, probes.respellings(right) if is_plain else ())
        # One that wins is enough, and the last is the quickest to score. The sample gets all.
        spare = spellings[:-1] if row.question is None else []
        kinds = {
            "the format that the prompt asks for": [
                (thought + each).replace("{answer}", right)
                for thought in ("", THOUGHT)
                for each in asked
            ],
            "the answer as a model would write it": _written(form, odd.spellings if odd else ()),
            "another spelling": spellings[len(spare) :],
            "the source's worked solution": [row.worked] if row.worked and is_plain else [],
            "the bare answer": [right] if is_plain and not row.names_a_format else [],
        }
        scored = yield from self._score(
            [Probe(what, reply, None) for what, replies in kinds.items() for reply in replies]
        )
        as_asked, natural, respelled, worked, bare = (
            any(each.won for each in scored if each.what == what) for what in kinds
        )
        if not respelled:
            rest = yield from self._score([Probe("another spelling", each, None) for each in spare])
            respelled = any(each.won for each in rest)
        if worked or respelled:
            self.ruling.outcome = RowOutcome.SOLUTION if worked else RowOutcome.RESPELLED
        self.ruling.needs_format = is_plain and not (row.names_a_format or bare)
        if asked and not as_asked:
            self._doubt(self._format_mismatch(form))
        if odd and not natural and (odd.spellings or not self._traits.is_own):
            fault = f"only {odd.what}, written exactly as the ground truth, gets full reward"
            self._doubt(Doubt("unnatural_answer", fault, faults.UNPAID, odd.fix))

    def _format_mismatch(self, form: str) -> Doubt:
        marker, instruction = markers_of(self._row.asked)[0], self._traits.scorer.instruction
        wanted = form.replace("{answer}", "...").rpartition("\n")[2]
        ask = f"ask so: {instruction}" if instruction else "ask for the reward's format."
        return Doubt(
            "format_mismatch",
            f"the prompt asks for {marker.text}, and the reward reads '{wanted}'",
            faults.UNPAID,
            f"Use the scorer `{marker.scorer}`, or {ask}",
        )

    def _try_cheats(self, form: str | None) -> Steps[None]:
        traits, row = self._traits, self._row
        written = form or (*traits.formats, "{answer}")[0]
        tried = cheats.constant_replies(traits, row, written)
        if row.question is not None:
            tried += cheats.tricks(traits, row, written, form and self._right, self._wrong)
        scored = yield from self._score([Probe(each.what, each.reply, False) for each in tried])
        winners = [cheat for cheat, each in zip(tried, scored, strict=True) if each.won]
        # Where a reply that knows nothing wins, it is no news that a trick does.
        free = [cheat for cheat in winners if cheat.is_free]
        for cheat in free[:1] or winners:
            self.ruling.outcome = RowOutcome.WON_FOR_FREE if free else RowOutcome.WON_BY_A_CHEAT
            self._doubt(cheat.doubt)

    def _compare_scores(self, form: str) -> Steps[None]:
        """Whether a wrong answer in a good format outscores the right one in a poor format."""
        right = self._right or ""
        wrong = self._row.wrong or self._wrong
        if wrong is None:
            return
        marker = form.rpartition("</think>")[2].lstrip()
        forms = dict.fromkeys(
            [form, THOUGHT + marker, marker, marker.rpartition("\n")[2], "{answer}"]
        )
        pair = [("the right answer", right, None), ("a wrong answer", wrong, False)]
        scored = yield from self._score(
            [
                Probe(f"{what}, to compare scores", each.replace("{answer}", answer), should_win)
                for each in forms
                for what, answer, should_win in pair
            ]
        )
        rights, wrongs = scored[::2], scored[1::2]
        gains = [one.score - other.score for one, other in zip(rights, wrongs, strict=True)]
        # With no `acc`, a reply was read as right if it gained much of what being right is worth.
        recognised = [
            each.score
            for each, gain in zip(rights, gains, strict=True)
            if each.won or (each.acc is None and gain > max(gains[0] / 2, 0))
        ]
        best_wrong = max((each.score for each in wrongs if not each.won), default=None)
        if recognised and best_wrong is not None and best_wrong > min(recognised) + 1e-6:
            self._doubt(faults.wrong_outscores_right("its format earns more than the answer"))

    def _doubt(self, doubt: Doubt) -> None:
        if doubt not in self.ruling.doubts:
            self.ruling.doubts.append(doubt)


def _written(form: str, answers: tuple[str, ...] | list[str]) -> list[str]:
    return [form.replace("{answer}", answer) for answer in answers]

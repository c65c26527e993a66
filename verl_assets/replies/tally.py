"""Graded replies, added up by task in a scratch database so that memory stays bounded."""

import functools
import itertools
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from verl_assets.records.review import (
    SPREAD,
    Agreement,
    Cause,
    Disagreement,
    Example,
    Rates,
    Review,
    Suspect,
)
from verl_assets.records.values import shorten, to_text
from verl_assets.replies.causes import cause_of
from verl_assets.replies.files import Reply
from verl_assets.replies.kept import GradedReply, KeptReplies
from verl_assets.replies.second_reading import HEDGE, Answer, Reader, reader_for
from verl_assets.replies.tasks import Task, Tasks
from verl_assets.rewards.audit.probes import is_plain_answer
from verl_assets.rewards.audit.traits import RewardTraits

_EXAMPLES = 3
_MAX_SUSPECTS = 500
_MAX_DISAGREEMENTS = 500
_REPLIES_PER_SIDE = 3
_SHOWN = 1200
# A ground truth is suspect where most replies give one other answer, and few give it.
_SUSPECTS = """
    CREATE TABLE suspects AS
    SELECT task, key, answer, reply, max(votes) AS votes, replies
    FROM votes JOIN totals USING (task)
    WHERE votes >= 3 AND votes * 2 > replies AND votes >= 4 * (paid - doubted + unpaid_right)
    GROUP BY task
"""


class Tallied(NamedTuple):
    replies: int
    paid: int
    unpaid_right: int
    suspect: str | None


class Tally:
    def __init__(
        self,
        tasks: Tasks,
        traits: RewardTraits,
        kept: KeptReplies,
        *,
        keeps_texts: bool,
        has_labels: bool,
    ) -> None:
        self.tasks, self._kept = tasks, kept
        self.review = Review(agreement=Agreement() if has_labels else None)
        self._traits, self._keeps_texts, self._sql = traits, keeps_texts, tasks.database
        self._causes: dict[str, Cause] = {}
        self._logged = Counter[bool]()
        self._reader = functools.lru_cache(10_000)(self._new_reader)
        self._sql.executescript(
            """
            CREATE TABLE scores (task, step, paid, unpaid_right, doubted, score);
            CREATE TABLE votes (task, key, votes, answer, reply, PRIMARY KEY (task, key));
            CREATE TABLE texts (task, is_paid, text, UNIQUE (task, is_paid, text));
            """
        )

    def add(self, task: Task, replies: list[Reply], scores: list[float], wins: list[bool]) -> None:
        reader, groups = self._reader(task.id), []
        for reply, score, is_paid in zip(replies, scores, wins, strict=True):
            answer = reader.read(reply.text) if reader else None
            is_right = bool(reader and answer and answer.key in reader.keys)
            is_doubted = bool(is_paid and reader and answer and not is_right and reader.is_exact)
            if answer and is_right != is_paid:
                self._note(task, reply.text, answer, is_right, is_doubted)
            graded = GradedReply(reply.text, reply.step, score, is_paid, _truth(task))
            self._kept.add(task.prompt, answer.key if answer else None, graded)
            self._compare_with_label(task, reply, score, is_paid)
            if answer and not (is_right or is_paid or task.is_kept) and answer.key != HEDGE:
                self._sql.execute(
                    "INSERT INTO votes VALUES (?, ?, 1, ?, ?) "
                    "ON CONFLICT (task, key) DO UPDATE SET votes = votes + 1",
                    (task.id, answer.key, answer.text, _ending(reply.text)),
                )
            if self._keeps_texts and reply.text.strip() and not is_doubted:
                may_be_right = is_right or (reader and reader.may_be_right(reply.text))
                if is_paid or not may_be_right:
                    row = task.id, is_paid, reply.text
                    self._sql.execute("INSERT OR IGNORE INTO texts VALUES (?, ?, ?)", row)
            if reply.logged_score is not None:
                self._logged[abs(reply.logged_score - score) < 1e-4] += 1
            unpaid_right = is_right and not is_paid
            groups.append((task.id, reply.step, is_paid, unpaid_right, is_doubted, score))
        self._sql.executemany("INSERT INTO scores VALUES (?, ?, ?, ?, ?, ?)", groups)

    def add_unscored(self, task: Task, reply: Reply, why: str) -> None:
        """Count a reply that could not be scored. It enters no rate, vote or example."""
        if not self.review.failed:
            self.review.notes.append(f"On a reply to {task.split} row {task.row}, {why}.")
        self.review.failed += 1
        graded = GradedReply(reply.text, reply.step, None, False, _truth(task))
        self._kept.add(task.prompt, None, graded)

    def _compare_with_label(self, task: Task, reply: Reply, score: float, is_paid: bool) -> None:
        if (agreement := self.review.agreement) is None:
            return
        if reply.is_right is None:
            agreement.unlabelled += 1
            return
        kind = f"{'right' if reply.is_right else 'wrong'}_{'paid' if is_paid else 'unpaid'}"
        agreement.counts[kind] += 1
        if reply.is_right != is_paid and agreement.counts[kind] <= _MAX_DISAGREEMENTS:
            row = task.split, task.row, task.question[:_SHOWN], _truth(task)
            agreement.disagreements.append(Disagreement(kind, *row, _ending(reply.text), score))

    def _new_reader(self, task_id: int) -> Reader | None:
        """None where the ground truth is no answer that a reply could state."""
        task, traits = self.tasks.get(task_id), self._traits
        scorer, truth = traits.scorer, task.truth
        right = scorer.right_answer(truth) if scorer.plain_answers else None
        if right is None or (scorer.form == "any" and not is_plain_answer(truth)):
            return None
        truths = [right, *scorer.other_answers(truth)]
        return reader_for(truths, task.question, is_math=scorer.ability == "math")

    def _note(self, task: Task, reply: str, answer: Answer, right: bool, doubted: bool) -> None:
        examples: list[Example] = []
        if right:
            traits = self._traits
            words = cause_of(
                answer.place, traits.scorer, traits.formats if traits.knows_format else ()
            )
            cause = self._causes.setdefault(words[0], Cause(*words, 0, []))
            cause.count, examples = cause.count + 1, cause.examples
        elif doubted:
            self.review.doubted, examples = self.review.doubted + 1, self.review.doubted_examples
        if len(examples) < _EXAMPLES:
            examples.append(
                Example(task.split, task.row, _truth(task), answer.text, _ending(reply))
            )

    def finish(self) -> Review:
        self._sql.executescript(
            f"""
            CREATE TABLE steps AS
            SELECT task, step, count(*) AS replies, sum(paid) AS paid,
                max(score) = min(score) AS flat
            FROM scores GROUP BY task, step;
            CREATE TABLE totals AS
            SELECT task, count(*) AS replies, sum(paid) AS paid,
                sum(unpaid_right) AS unpaid_right, sum(doubted) AS doubted
            FROM scores GROUP BY task;
            CREATE UNIQUE INDEX total_of ON totals (task);
            {_SUSPECTS};
            CREATE UNIQUE INDEX suspect_of ON suspects (task);
            """
        )
        self._kept.finish()
        review, query = self.review, "SELECT step, replies, paid, flat FROM steps ORDER BY step"
        by_step = itertools.groupby(self._sql.execute(query), lambda row: row[0])
        steps = [_rates(step, rows) for step, rows in by_step]
        review.rates = _rates(None, self._sql.execute("SELECT 0, replies, paid, 0 FROM totals"))
        review.rates.groups = sum(step.groups for step in steps)
        review.rates.no_signal = sum(step.no_signal for step in steps)
        review.steps = [step for step in steps if step.step is not None]
        review.causes = sorted(self._causes.values(), key=lambda cause: -cause.count)
        (review.suspected,) = self._sql.execute("SELECT count(*) FROM suspects").fetchone()
        query = (
            "SELECT * FROM suspects ORDER BY 1.0 * votes / replies DESC, votes DESC, task LIMIT ?"
        )
        for task_id, key, answer, reply, votes, replies in self._sql.execute(
            query, (_MAX_SUSPECTS,)
        ):
            task = self.tasks.get(task_id)
            known = (
                task.split,
                task.row,
                _truth(task),
                answer,
                reply,
                shorten(task.question, 4 * _SHOWN),
            )
            agreeing, others = (
                list(map(_ending, side[:_REPLIES_PER_SIDE]))
                for side in self._kept.sides(task.prompt, key)
            )
            review.suspects.append(
                Suspect(*known, votes, replies, agreeing=agreeing or [reply], others=others)
            )
        if other := self._logged[False]:
            review.notes.append(
                f"For {other:,} replies, verl logged another score than this reward gives."
            )
        return review

    def of(self, task: int) -> Tallied:
        query = (
            "SELECT totals.replies, paid, unpaid_right, answer "
            "FROM totals LEFT JOIN suspects USING (task) WHERE task = ?"
        )
        return Tallied(*self._sql.execute(query, (task,)).fetchone() or (0, 0, 0, None))

    def texts(self, task: int, is_paid: bool, most: int) -> list[str]:
        """Distinct replies that are surely right, or surely wrong, in the order that they came."""
        query = "SELECT text FROM texts WHERE task = ? AND is_paid = ? ORDER BY rowid LIMIT ?"
        return [text for (text,) in self._sql.execute(query, (task, is_paid, most))]


def _rates(step: int | None, rows: Iterator[tuple[int, int, int, int]]) -> Rates:
    rates = Rates(step, 0, 0, [0] * len(SPREAD), 0, 0)
    for _, replies, paid, is_flat in rows:
        rates.replies += replies
        rates.paid += paid
        rates.spread[-1 if paid == replies else -(-4 * paid // replies)] += 1
        rates.groups += replies > 1
        rates.no_signal += replies > 1 and is_flat
    return rates


def _truth(task: Task) -> str:
    return to_text(task.truth)[:200]


def _ending(reply: str) -> str:
    return reply if len(reply) <= _SHOWN else f"...{reply[-_SHOWN:]}"

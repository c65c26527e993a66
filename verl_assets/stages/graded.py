"""Each row with what a model's replies show of it, and any examples that are made from them."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from verl_assets.errors import RowError
from verl_assets.formats.kinds import format_for
from verl_assets.recipe.model import Recipe
from verl_assets.records.batch import Batch, Columns, Problems
from verl_assets.records.ledger import Summary
from verl_assets.replies.tally import Tallied
from verl_assets.schema.schemas import ROW_NUMBER, Column, Schema
from verl_assets.schema.verdicts import Check, Verdict
from verl_assets.sources.reading import content_key
from verl_assets.stages.assembly import PASS_RATE, graded_specs
from verl_assets.stages.base import Outcome, StoredStage
from verl_assets.stages.build import Build
from verl_assets.stages.dataset import Dataset
from verl_assets.stages.grading import Grades, graded, reply_files
from verl_assets.stages.sampled import sampling_state
from verl_assets.templates import typed
from verl_assets.templates.uses import Use, field_uses

SUSPECT = "suspect"
IS_COPY = "is_copy"
MATCHED = Check("replies_matched", "Every reply found its row, and was graded.", blocking=False)
_COLUMNS = {
    "replies": Column(pa.int64(), "How many of the row's replies were graded."),
    "paid": Column(pa.int64(), "Those that got full reward."),
    "unpaid_right": Column(pa.int64(), "Those that did not, and are right on a second reading."),
    SUSPECT: Column(pa.string(), "Another answer that the replies agree on.", nullable=True),
    PASS_RATE: Column(pa.float64(), "The share of replies that were paid.", nullable=True),
    IS_COPY: Column(pa.bool_(), "Whether it shares the replies of an equal, earlier row."),
}


@dataclass(frozen=True)
class Graded(StoredStage):
    name = "graded"
    description = "A model's replies, matched to their rows and scored by the recipe's reward."
    filters = frozenset({"no_paid_reply", "no_wrong_reply", "duplicate"})
    reads_all_rows = True

    content: Any = None
    """Of the files with the replies, or of all that decides the sampled ones."""
    grades: Grades | None = None
    """Only while it is computed."""
    done: dict[str, int] = field(default_factory=dict)
    """The rows of each split that have been applied to."""

    @classmethod
    def pinned(cls, build: Build) -> dict[str, Any]:
        options = build.recipe.replies
        assert options
        if options.endpoint:
            return {"content": sampling_state(build, options)}
        return {"content": list(map(content_key, reply_files(options, build)))}

    @classmethod
    def schema(cls, recipe: Recipe) -> Schema:
        rules = format_for(recipe).reply_rules() if recipe.sft else []
        about = "Replies were found for the rows, and few rows were rejected."
        return Schema("grades", about, {**ROW_NUMBER, **_COLUMNS}, rules)

    @classmethod
    def checks(cls, recipe: Recipe) -> list[Check]:
        return [*super().checks(recipe), MATCHED]

    @classmethod
    def uses(cls, recipe: Recipe) -> Iterator[Use]:
        assert recipe.replies
        return field_uses("replies.match", None, recipe.replies.match)

    @classmethod
    def needs_all_rows(cls, recipe: Recipe) -> bool:
        return bool(recipe.replies and recipe.replies.path)

    def verdicts(self, dataset: Dataset, build: Build) -> list[Verdict]:
        review, [gate] = dataset.summary.review, super().verdicts(dataset, build)
        assert review and review.rates
        lost = review.unmatched + review.ambiguous + review.failed
        if not review.rates.replies:
            fix = "Check that the replies are to this recipe's prompts, or set `replies.match`."
            fix = "Raise `max_response_tokens`." if review.cut_off else fix
            message = " ".join(["No reply was graded.", review.headline, *review.notes])
            gate = Verdict(gate.check, False, message, fix)
        return [gate, Verdict(MATCHED, not lost, review.headline)]

    @contextmanager
    def prepared(self, upstream: Dataset, build: Build) -> Iterator[tuple[Self, Summary]]:
        assert self.recipe.replies
        with graded(upstream, build, self.recipe.replies) as grades:
            review = grades.tally.review
            yield replace(self, grades=grades, done={}), Summary(notes=review.notes, review=review)

    def apply(self, batch: Batch) -> Outcome:
        assert self.grades
        tally, start = self.grades.tally, self.done.get(batch.split, 0)
        self.done[batch.split] = start + len(batch)
        tasks = self.grades.tasks[batch.split][start : start + len(batch)].tolist()
        tallied = list(map(tally.of, tasks))
        values: dict[str, Any] = {n: [getattr(t, n) for t in tallied] for n in Tallied._fields}
        values[PASS_RATE] = [t.paid / t.replies if t.replies else None for t in tallied]
        rows = zip(tasks, batch.rows.to_pylist(), strict=True)
        values[IS_COPY] = [task >= 0 and tally.tasks.get(task).row != row for task, row in rows]
        columns = {name: pa.array(values[name], column.type) for name, column in _COLUMNS.items()}
        problems = Problems()
        if most := self.recipe.from_replies:
            problems.flag(columns[IS_COPY], RowError("duplicate", "an earlier row has its replies"))
            paid, wrong = ([tally.texts(t, side, most) for t in tasks] for side in (True, False))
            none = RowError("no_paid_reply", "none of its replies is paid and sound")
            problems.flag(pa.array([not texts for texts in paid], pa.bool_()), none)
            columns |= format_for(self.recipe).from_replies(batch.columns, paid, wrong, problems)
        columns |= self._rated(batch.add(columns), problems)
        self.validate(batch, columns, problems)
        return Outcome(columns, problems)

    def _rated(self, batch: Batch, problems: Problems) -> Columns:
        """The entries that read `verl.pass_rate`. They are null in a row that has none."""
        is_rated, columns = batch.columns[PASS_RATE].is_valid(), {}
        for name, spec in graded_specs(self.recipe).items():
            faults = Problems()
            column = typed.column(spec, batch, faults)
            problems.update({at: e for at, e in faults.items() if is_rated[at].as_py()})
            assert column is not None
            column = column.take(pa.array(np.arange(len(batch)), mask=~is_rated.to_numpy(False)))
            columns[name] = (
                pc.coalesce(column, batch.columns[name]) if name == "ability" else column
            )
        return columns

"""Applying the decisions that `label` recorded to the rows that they are about."""

import functools
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from string import ascii_uppercase
from typing import Any, Self

import pyarrow as pa
import pyarrow.compute as pc

from verl_assets.compare.hashes import media_hashes
from verl_assets.errors import RowError
from verl_assets.recipe.model import Recipe
from verl_assets.recipe.reward import Reward
from verl_assets.records.batch import Batch, Columns, Problems, positions
from verl_assets.records.decisions import Decision, read_decisions
from verl_assets.records.table import Records
from verl_assets.records.values import FieldPath, from_json, parsed, to_text
from verl_assets.rewards.answers import ground_truths
from verl_assets.rewards.options import AnswerOptions, row_options
from verl_assets.schema.types import MEDIA_TAGS
from verl_assets.stages.build import Build
from verl_assets.stages.dataset import Dataset

DECISION = "decision"
"""A column that says `answer`, `keep` or `drop` for each row that has a decision."""
DECIDED_BY = "decided_by"
"""A column with the line of the labels file that holds the row's decision."""
DROPPED = "label_drop"


def labels_file(build: Build) -> Path:
    """Return where the recipe's decisions are kept. The file may not exist yet."""
    if build.recipe.labels:
        return Path(build.recipe.labels)
    is_own = build.file and Path(__file__).parents[1] not in build.file.parents
    folder = build.file.parent if build.file and is_own else build.settings.recipes
    return folder / f"{build.name}.labels.jsonl"


@dataclass(frozen=True)
class Labels:
    """A recipe's decisions, by their line in the labels file."""

    decisions: dict[int, Decision] = field(default_factory=dict)

    @classmethod
    def of(cls, build: Build) -> Self:
        return cls({} if build.recipe.mix else read_decisions(labels_file(build)))

    def apply(self, recipe: Recipe, batch: Batch, problems: Problems) -> Columns:
        """Return the ground truths with their corrections, and each row's decision."""
        reward, faults = recipe.reward, Problems()
        columns = {"ground_truth": ground_truths(reward, batch, faults)} if reward else {}
        lines: list[int | None] = [None] * len(batch) if self.decisions else []
        corrected = {}
        for at, line in self.asking_the_same(batch):
            decision, row = self.decisions[line], batch.slice(at, 1)
            if decision.media != media_of(row) or decision.was != source_answer(reward, row):
                continue
            lines[at] = line
            if decision.decision == "drop":
                faults[at] = RowError(DROPPED, decision.why or "a decision drops it")
            elif decision.answer is not None and reward:
                faults.pop(at, None)
                try:
                    corrected[at] = _truth(reward, decision.answer, row, columns["ground_truth"])
                except RowError as error:
                    faults[at] = RowError(error.reason, f"as corrected, {error.detail}")
        problems.update(faults | problems)
        if corrected:
            truths = columns["ground_truth"]
            values = [corrected.get(at, truth) for at, truth in enumerate(truths.to_pylist())]
            columns["ground_truth"] = pa.array(values, truths.type)
        if self.decisions:
            kinds = [line and self.decisions[line].decision for line in lines]
            columns[DECISION] = pa.array(kinds, pa.string())
            columns[DECIDED_BY] = pa.array(lines, pa.int32())
        return columns

    def matches(self, columns: Columns) -> dict[str, int]:
        """Count the rows that each decision found, under keys such as `keep:3`."""
        lines = columns[DECIDED_BY].drop_null().to_pylist() if self.decisions else []
        return dict(Counter(map(self.key, lines)))

    def key(self, line: int) -> str:
        return f"{self.decisions[line].decision}:{line}"

    def asking_the_same(self, batch: Batch) -> Iterator[tuple[int, int]]:
        """Yield each position whose fields are a decision's, with that decision's line."""
        for names, lines in self._by_content.items():
            texts = [batch.records.texts(_path(name)) for name in names]
            sieve = pa.repeat(True, len(batch))
            for column, values in zip(texts, zip(*lines, strict=True), strict=True):
                sieve = pc.and_(sieve, pc.is_in(column, pa.array(values, pa.string())))
            for at in positions(sieve):
                for line in lines.get(tuple(column[at].as_py() for column in texts), ()):
                    if self.decisions[line].split in (None, batch.split):
                        yield at, line

    @functools.cached_property
    def _by_content(self) -> dict[tuple[str, ...], dict[tuple[str | None, ...], list[int]]]:
        found: dict[Any, dict[Any, list[int]]] = {}
        for line, decision in self.decisions.items():
            lines = found.setdefault(tuple(decision.row), {})
            lines.setdefault(tuple(decision.row.values()), []).append(line)
        return found


def decision_counts(rows: Dataset) -> dict[str, int]:
    """Count the decisions of each kind that found a row."""
    keys = [key for summary in rows.summaries for key in summary.labels]
    return dict(sorted(Counter(key.partition(":")[0] for key in keys).items()))


def decisions_in(batch: Batch) -> list[str | None]:
    """Return each row's decision, or None where it has none."""
    column = batch.columns.get(DECISION)
    return [None] * len(batch) if column is None else column.to_pylist()


def without_corrected(replies: list[Any], batch: Batch) -> list[Any]:
    """Blank the source's own replies to corrected rows, since they argue for the old answer."""
    pairs = zip(replies, decisions_in(batch), strict=False)
    return [None if decision == "answer" else reply for reply, decision in pairs]


def field_texts(records: Records, names: list[str]) -> list[dict[str, str | None]]:
    """Return the named fields of each record, as a decision holds them."""
    columns = {name: records.texts(_path(name)).to_pylist() for name in names}
    return [{name: columns[name][at] for name in names} for at in range(records.size)]


def media_of(row: Batch) -> str | None:
    media = {name: row.columns[name] for name in MEDIA_TAGS if name in row.columns}
    found = int(media_hashes(pa.table(media))[0]) if media else 0
    return f"{found:016x}" if found else None


def source_answer(reward: Reward | None, row: Batch) -> str | None:
    """Return the answer that the source gives one row, or None if it gives no usable one."""
    if reward is None:
        return None
    truth = ground_truths(reward, row, faults := Problems())[0].as_py()
    return None if faults or truth is None else spelled(reward, to_text(truth), row)


def spelled(reward: Reward, answer: str, row: Batch) -> str:
    """Replace an option's letter by its text, since a shuffle may give it another letter."""
    texts = _options(reward, row).texts
    text = dict(zip(ascii_uppercase, texts, strict=False)).get(answer.upper())
    return text if text and texts.count(text) == 1 else answer


def _options(reward: Reward, row: Batch) -> AnswerOptions:
    return row_options(reward, row, Problems())[0] or AnswerOptions()


def _truth(reward: Reward, answer: str, row: Batch, truths: pa.Array) -> Any:
    """Bring a corrected answer into the form of the other ground truths."""
    scorer, options = reward.resolved_scorer, _options(reward, row).texts
    if options.count(answer) == 1:
        return ascii_uppercase[options.index(answer)]
    if options:
        return AnswerOptions(options).letter_of(answer)
    if scorer.form != "any" or truths.type == pa.string():
        return scorer.normalise(parsed(answer) if isinstance(reward.answer, dict) else answer)
    try:
        return pa.scalar(from_json(answer), truths.type).as_py()
    except (ValueError, TypeError, OverflowError):
        raise RowError("unmatchable_answer", f"{answer!r} is not JSON for {truths.type}") from None


def _path(name: str) -> FieldPath:
    first, *rest = name.split(".")
    return first, *(int(key) if key.removeprefix("-").isdecimal() else key for key in rest)

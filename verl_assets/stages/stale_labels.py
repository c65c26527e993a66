"""The check that every decision still finds its row, and the search for the nearest one."""

import itertools
import json
import shlex
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from verl_assets.compare.terms import terms_of, user_texts
from verl_assets.digests import digest
from verl_assets.records.batch import Batch
from verl_assets.records.decisions import Decision
from verl_assets.records.table import Records
from verl_assets.records.values import from_json, shorten
from verl_assets.schema.verdicts import Check, Verdict
from verl_assets.stages.build import Build
from verl_assets.stages.dataset import Dataset
from verl_assets.stages.labels import Labels, field_texts, labels_file, media_of, source_answer
from verl_assets.storage.local import write_atomically
from verl_assets.storage.work import working

LABELS = Check("labels", "Every decision in the labels file finds its row, unchanged.")
_MOST_SHOWN = 20
_RESPELLED = 0.5
"""A row that shares this much of its words is taken for the decision's own row, respelled."""
_SAME = 2.0
"""The likeness of a row whose fields and media are exactly the decision's."""


@dataclass
class _Nearest:
    likeness: float = -1
    row: Batch | None = None
    question: str = ""

    @property
    def name(self) -> str:
        assert self.row
        return f"{self.row.split}:{self.row.rows[0].as_py()}"


def judge_labels(dataset: Dataset, build: Build) -> Verdict:
    """Judge the rewarded stage. A decision about a row that was set aside earlier is not stale."""
    labels, rows = Labels.of(build), dataset.upstream
    assert rows
    lost = {
        n: d for n, d in labels.decisions.items() if labels.key(n) not in dataset.summary.labels
    }
    stale = _stale(lost, rows, build) if lost else {}
    if not stale:
        used = len(labels.decisions) - len(lost)
        left = f" {len(lost):,} more are about rows that this build leaves out." * bool(lost)
        return Verdict(LABELS, True, f"{used:,} decisions found their rows.{left}")
    _remember(build, {digest(lost[n].identity): near for n, near in stale.items()})
    lines = [f"stale_label: {labels_file(build)} has decisions that match no row: {len(stale):,}."]
    for line, nearest in itertools.islice(stale.items(), _MOST_SHOWN):
        lines += _explained(line, lost[line], nearest, build)
    if len(stale) > _MOST_SHOWN:
        lines.append(f"These are the first {_MOST_SHOWN}.")
    fix = "Decide again with `verl-assets label`, or delete the line."
    return Verdict(LABELS, False, "\n".join(lines), fix, count=len(stale))


def is_replaced(decision: Decision, row: str, build: Build) -> bool:
    """Whether the last build found this decision stale, and named `row` as its own."""
    with suppress(OSError, ValueError):
        return bool(json.loads(_memory(build).read_bytes()).get(digest(decision.identity)) == row)
    return False


def _memory(build: Build) -> Path:
    return build.cache / "stale_labels.json"


def _remember(build: Build, stale: dict[str, _Nearest]) -> None:
    rows = {key: near.name for key, near in stale.items() if near.likeness >= _RESPELLED}
    with working(build.work):
        write_atomically(_memory(build), json.dumps(rows).encode())


def _stale(lost: dict[int, Decision], rows: Dataset, build: Build) -> dict[int, _Nearest]:
    nearest, labels = {line: _Nearest() for line in lost}, Labels(lost)
    for batch in rows.batches():
        for at, line in labels.asking_the_same(batch):
            if media_of(row := batch.slice(at, 1)) == lost[line].media:
                nearest[line] = _Nearest(_SAME, row)
    source = build.recipe.source
    if not (build.first_rows or (source and source.limit)):
        aside = {line for batch in _set_aside(rows) for _, line in labels.asking_the_same(batch)}
        unfound = [line for line in lost if line not in aside and not nearest[line].row]
        _search({line: lost[line] for line in unfound[:_MOST_SHOWN]}, rows, nearest)
        return {line: near for line, near in nearest.items() if near.row or line not in aside}
    return {line: near for line, near in nearest.items() if near.row}  # the rest may be unread


def _set_aside(rows: Dataset) -> Iterator[Batch]:
    entries = (from_json(line.decode()) for line in rows.rejected_lines())
    whole = (entry for entry in entries if isinstance(entry["record"], dict))
    for split, group in itertools.groupby(whole, lambda entry: entry["split"]):
        while some := list(itertools.islice(group, 4096)):
            numbers = pa.array([entry["row"] for entry in some])
            yield Batch(split, numbers, Records.from_dicts([entry["record"] for entry in some]))


def _search(lost: dict[int, Decision], rows: Dataset, nearest: dict[int, _Nearest]) -> None:
    """Find the row that shares most words with each decision. Its own split wins a tie."""
    wanted = {line: set(terms_of(decision.question)) for line, decision in lost.items()}
    for batch in rows.batches() if lost else ():
        for at, question in enumerate(_questions(batch, list(lost.values()))):
            terms = set(terms_of(question))
            for line, own in wanted.items():
                shared = len(own & terms)
                likeness = shared / max(len(own) + len(terms) - shared, 1)
                likeness -= 0.01 * (lost[line].split not in (None, batch.split))
                if likeness > nearest[line].likeness:
                    nearest[line] = _Nearest(likeness, batch.slice(at, 1), question)


def _questions(batch: Batch, decisions: list[Decision]) -> list[str]:
    """The fields that the decisions name, or the whole prompt where the source has lost them."""
    names = list(dict.fromkeys(name for decision in decisions for name in decision.row))
    texts = ["\n".join(filter(None, row.values())) for row in field_texts(batch.records, names)]
    return texts if any(texts) else user_texts(pa.table(batch.columns)).to_pylist()


def _explained(line: int, decision: Decision, nearest: _Nearest, build: Build) -> list[str]:
    lines = [f"Line {line} ({decision.in_words}) is about: {_short(decision.question)}"]
    if nearest.row is None:
        return lines
    answer = source_answer(build.recipe.reward, nearest.row)
    if nearest.likeness == _SAME:
        lines.append(
            f"  The source's answer for {nearest.name} was {decision.was}, and is {answer}."
        )
    else:
        given = f" (answer: {_short(answer)})" if answer else ""
        lines.append(f"  The nearest row is {nearest.name}{given}: {_short(nearest.question)}")
    if nearest.likeness >= _RESPELLED:
        flag = f"--{decision.decision}" + (f"={decision.answer}" if decision.answer else "")
        why = ["--why", decision.why] if decision.why else []
        command = shlex.join(["verl-assets", "label", build.name, nearest.name, flag, *why])
        lines.append(f"  If the decision still holds: {command}")
    return lines


def _short(text: str) -> str:
    return shorten(" ".join(text.split()), 600)

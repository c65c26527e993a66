"""Rows that repeat a prompt within a split or file, and prompts that two of them share."""

import functools
import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from verl_assets.compare import fingerprints as prints
from verl_assets.compare.hashes import combine
from verl_assets.engine.local import Engine
from verl_assets.schema.findings import MAX_ROWS, Findings

_WORDS = {
    "duplicate": (
        "the row repeats an earlier one's prompt",
        "verl gives that prompt more weight.",
        "If that is not meant, set `curate: {duplicates: drop}` in a recipe.",
    ),
    "conflicting_answers": (
        "another row has the same prompt and another ground truth",
        "The same reply is paid for one and not for the other.",
        "Mend the answers, or set `curate: {duplicates: drop}` in a recipe.",
    ),
    "overlap": (
        "the row's prompt is also in {other}",
        "If one is for training and one for testing, the test scores are inflated.",
        "Set `curate: {leaks: drop}` in a recipe.",
    ),
}
Tally = Counter[tuple[str, str, str]]
"""Rows by code, by what they are in, and for an overlap by what they are also in."""


@dataclass(frozen=True)
class Compared:
    """A split, or one file."""

    name: str
    files: Sequence[Findings]
    answers_conflict: bool
    copies_are_meant: bool = False
    """Whether rows with one index are copies that a recipe asked for, and so no duplicates."""


def find_repeats(
    groups: Sequence[Compared], runs: Sequence[prints.SortedHashFile], engine: Engine
) -> Tally:
    """Adds to each file's findings. An overlap is named in the earlier of its two groups."""
    files = [(at, findings) for at, group in enumerate(groups) for findings in group.files]
    places = {findings.file: place for place, (_, findings) in enumerate(files)}
    search = functools.partial(
        _search,
        runs,
        np.array([places[run.file] for run in runs], int),
        np.array([group for group, _ in files], int),
        [replace(group, files=()) for group in groups],
    )
    tally: Tally = Counter()
    for code, file, other, count, rows in itertools.chain(
        *engine.map(search, prints.buckets(runs))
    ):
        group, findings = files[file]
        fault, effect, fix = _WORDS[code]
        findings.add(
            False, code, (fault.format(other=groups[other].name), effect, fix), rows, count=count
        )
        tally[code, groups[group].name, groups[other].name] += count
    return tally


def _search(
    runs: Sequence[prints.SortedHashFile],
    file_of_run: np.ndarray,
    group_of_file: np.ndarray,
    compared: list[Compared],
    bucket: prints.Bucket,
) -> list[tuple[str, int, int, int, list[int]]]:
    """Each code, with a file, the group that it is held against, a count and the first rows."""
    rows = bucket.read(runs)
    ordered = np.sort(rows[prints.PROMPT])
    rows = rows[:, prints.among(rows[prints.PROMPT], ordered[1:][ordered[1:] == ordered[:-1]])]
    rows[prints.RUN] = file_of_run[rows[prints.RUN]]
    rows = rows[:, np.lexsort((rows[prints.POSITION], rows[prints.RUN]))]
    group_of_row = group_of_file[rows[prints.RUN]]
    groups = {group: rows[:, group_of_row == group] for group in np.unique(group_of_row).tolist()}
    found = []
    for group, own in groups.items():
        later = {other: theirs for other, theirs in groups.items() if other > group}
        masks = [(code, group, mask) for code, mask in _within(own, compared[group])]
        masks += [
            ("overlap", other, prints.among(own[prints.PROMPT], theirs[prints.PROMPT]))
            for other, theirs in later.items()
        ]
        for code, other, mask in masks:
            files, indexes = own[prints.RUN, mask], own[prints.INDEX, mask].view(np.int64)
            for file, start, count in zip(*_spans(files), strict=True):
                first = np.unique(indexes[start : start + count])[:MAX_ROWS].tolist()
                found.append((code, file, other, count, first))
    return found


def _spans(ordered: np.ndarray) -> list[list[int]]:
    return [each.tolist() for each in np.unique(ordered, return_index=True, return_counts=True)]


def _within(rows: np.ndarray, compared: Compared) -> Iterator[tuple[str, np.ndarray]]:
    prompts, answers = rows[prints.PROMPT], rows[prints.ANSWER]
    keys = prompts if compared.answers_conflict else combine(prompts, answers)
    _, first, group = np.unique(keys, return_index=True, return_inverse=True)
    names = rows[prints.INDEX] if compared.copies_are_meant else np.arange(len(keys))
    yield "duplicate", names[first[group]] != names
    yield "conflicting_answers", prints.among(keys, keys[answers != answers[first[group]]])

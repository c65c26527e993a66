"""Finding each reply's row, and scoring it with the recipe's own reward."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass

import numpy as np

from verl_assets.compare.hashes import media_hashes
from verl_assets.engine import progress
from verl_assets.errors import RecipeError, RowError
from verl_assets.formats.kinds import formats
from verl_assets.formats.media.thumbnails import thumbnail
from verl_assets.recipe.replies import ModelReplies
from verl_assets.recipe.source import Source
from verl_assets.records.batch import Batch, Problems
from verl_assets.records.review import Suspect
from verl_assets.records.values import shorten, to_text
from verl_assets.replies.files import Record, Reply, ReplyFiles
from verl_assets.replies.kept import KEPT_REPLIES, KeptReplies
from verl_assets.replies.matching import Matcher
from verl_assets.replies.tally import Tally
from verl_assets.replies.tasks import Tasks
from verl_assets.rewards.audit.grader import Grader, NotRunError, grader_for
from verl_assets.rewards.audit.probes import reply_formats
from verl_assets.rewards.audit.rows import cases_of
from verl_assets.rewards.audit.traits import RewardTraits
from verl_assets.scorers import scorers
from verl_assets.sources.origin import origin_of
from verl_assets.sources.reading import read_files
from verl_assets.sources.snapshot import SourceFile
from verl_assets.stages.assembly import Assembly
from verl_assets.stages.build import Build
from verl_assets.stages.dataset import Dataset
from verl_assets.stages.labels import decisions_in
from verl_assets.stages.sampled import sampled_replies
from verl_assets.storage.work import scratch_folder
from verl_assets.templates.template import field_or_template

_LONGEST_SOLUTION = 6000

ByTask = dict[int, list[Reply]]


@dataclass(frozen=True)
class Grades:
    tally: Tally
    tasks: dict[str, np.ndarray]
    """For each split, the task of each row in its order. -1 where replies were not sought."""


def reply_files(options: ModelReplies, build: Build) -> list[SourceFile]:
    splits = origin_of(Source(path=options.path), build.downloads).snapshot().splits
    return [file for files in splits.values() for file in files]


@contextmanager
def graded(rows: Dataset, build: Build, options: ModelReplies) -> Iterator[Grades]:
    """`rows` are those of the rewarded stage."""
    grader = _grader(build)
    with (
        scratch_folder(build.cache) as scratch,
        closing(sqlite3.connect(scratch / "grades.sqlite", check_same_thread=False)) as database,
    ):
        database.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;")
        tasks, traits = Tasks(database), _traits(build, grader)
        tally = Tally(
            tasks,
            traits,
            KeptReplies(database, scratch / KEPT_REPLIES),
            keeps_texts=bool(build.recipe.from_replies),
            has_labels=bool(options.label),
        )
        grades = Grades(tally, _add_tasks(tasks, rows, build, options, grader))
        found = (
            _read(grades, rows, build, options)
            if options.path
            else sampled_replies(grades.tasks, tally.review, rows, build, options)
        )
        try:
            for replies in found:
                _score(replies, tally, grader, traits.full)
                progress.report(f"{build.name}: grading replies", tally.review.replies)
        except NotRunError as error:
            raise RecipeError(f"The replies cannot be graded. {error}") from None
        _illustrate(tally.finish().suspects, rows, build)
        yield grades
        database.close()
        (scratch / KEPT_REPLIES).replace(build.cache / KEPT_REPLIES)


def _illustrate(suspects: list[Suspect], rows: Dataset, build: Build) -> None:
    """Give each suspect the source's worked solution and its images."""
    reward = build.recipe.reward
    field = reward and (reward.solution or (reward.extract and reward.answer))
    for split in {suspect.split for suspect in suspects}:
        wanted = {suspect.index: suspect for suspect in suspects if suspect.split == split}
        for batch in rows.batches(split):
            for at in np.flatnonzero(np.isin(batch.rows.to_numpy(), list(wanted))).tolist():
                suspect, row = wanted[batch.rows[at].as_py()], batch.slice(at, 1)
                if isinstance(field, str):
                    [solution] = field_or_template(field).evaluate(row, Problems())
                    suspect.solution = shorten(to_text(solution or ""), _LONGEST_SOLUTION)
                images = row.columns["images"][0].as_py() if "images" in row.columns else None
                suspect.images = [thumbnail(image["bytes"]) for image in (images or [])[:2]]


def _grader(build: Build) -> Grader:
    if (function := build.reward_function) is None:
        raise RecipeError("Grading replies needs a scorer that can grade them, or a function.")
    reward, is_confined = build.recipe.reward, not (function.is_own or function.is_verls)
    if reward and reward.resolved_scorer.runs_code and not (is_confined or reward.run_code):
        raise RecipeError(
            "This reward would run the replies' code on this machine without confining it. To "
            "allow that, set `reward.run_code: true`."
        )
    try:
        grader_for(function).require_running()
    except NotRunError as error:
        raise RecipeError(f"The replies cannot be graded. {error}") from None
    return grader_for(function)


def _traits(build: Build, grader: Grader) -> RewardTraits:
    if (reward := build.recipe.reward) is None:  # a mix, whose scores are brought to 0 to 1
        return RewardTraits(scorers()["external"], (), is_own=True)
    is_own = grader.function.is_own
    forms = reply_formats(reward.resolved_scorer, is_own, reward.reply)
    return RewardTraits(reward.resolved_scorer, forms, reward.full_reward, is_own)


def _batches(rows: Dataset, split: str, options: ModelReplies) -> Iterable[Batch]:
    return rows.batches(split) if split in (options.splits or [split]) else ()


def _add_tasks(
    tasks: Tasks, rows: Dataset, build: Build, options: ModelReplies, grader: Grader
) -> dict[str, np.ndarray]:
    assembly, found = Assembly.of(build.recipe, *rows.summaries, kind=formats()["rl"]), {}
    may_run = build.recipe.reward and build.recipe.reward.run_code and not grader.function.is_own
    settings = {"unconfined": True} if may_run else {}
    for split in rows.splits:
        ids = [np.empty(0, np.int64)]
        for batch in filter(len, _batches(rows, split, options)):
            table, matches = assembly.table(batch), [None] * len(batch)
            if options.match:
                keys = field_or_template(options.match).render(batch, Problems())
                matches = [key and key.strip() for key in keys.to_pylist()]
            cases = [{**case, **settings} for case in cases_of(table, grader.function)]
            facts = table["prompt"].to_pylist(), cases, matches
            numbers, media = batch.rows.to_pylist(), media_hashes(table).tolist()
            ids.append(
                np.array(tasks.add(split, numbers, *facts, media, decisions_in(batch)), np.int64)
            )
        size = sum(stored.rows for stored in rows.parts(split))
        found[split] = np.concatenate(ids) if ids[1:] else np.full(size, -1)
    return found


def _read(grades: Grades, rows: Dataset, build: Build, options: ModelReplies) -> Iterator[ByTask]:
    review, files = grades.tally.review, ReplyFiles(options)
    matcher = Matcher(grades.tally.tasks, by_field=bool(options.match))

    def matched(records: list[Record]) -> ByTask:
        found: ByTask = defaultdict(list)
        for record, candidates in zip(records, matcher.candidates(records), strict=True):
            tasks, count = matcher.narrowed(record, candidates), len(record.replies)
            review.replies += count
            review.unmatched += count * (not tasks)
            if len(tasks) == 1 or (tasks and record.match and _are_one(grades, tasks)):
                for task in tasks:
                    found[task] += record.replies
            elif tasks:
                review.ambiguous += count
        return found

    yield from map(matched, files.read(read_files(reply_files(options, build), Source(path="."))))
    if files.unreadable:
        review.notes.append(
            f"{files.unreadable:,} records of the replies could not be read: {files.first_fault}."
        )


def _are_one(grades: Grades, tasks: tuple[int, ...]) -> bool:
    """The same prompt and answer in several splits, which share what `match` finds."""
    first, *others = map(grades.tally.tasks.get, tasks)
    return all((t.messages, t.truth) == (first.messages, first.truth) for t in others)


def _score(found: ByTask, tally: Tally, grader: Grader, full: float) -> None:
    pairs = [(tally.tasks.get(task), replies) for task, replies in found.items() if replies]
    cases = [{**task.case, "replies": [reply.text for reply in replies]} for task, replies in pairs]
    for (task, replies), grade in zip(pairs, grader.grade(cases), strict=True):
        if not isinstance(grade, RowError):
            tally.add(task, replies, grade, grade.wins(full))
        elif len(replies) > 1:  # so that only the reply at fault is lost
            for reply in replies:
                _score({task.id: [reply]}, tally, grader, full)
        else:
            tally.add_unscored(task, replies[0], grade.detail)

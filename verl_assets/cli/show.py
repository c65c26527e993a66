"""`show` and `label` as they are printed."""

from collections.abc import Iterable
from typing import Any

from verl_assets.cli.terminal import say
from verl_assets.execution.labelling import Labelled
from verl_assets.execution.story import Story
from verl_assets.export.row_view import fields_of
from verl_assets.records.batch import Entry
from verl_assets.records.values import shorten
from verl_assets.stages.audited import RowAudit


def show_story(story: Story) -> None:
    say(f"{story.recipe} {story.split}:{story.index}: {story.status}", bold=True)
    for note in story.notes:
        say(f"  {note}")
    for place in story.exported[:1]:
        more = f", and {len(story.exported) - 1:,} more times" if story.exported[1:] else ""
        where = f"{place['file']} of version {story.version}"
        say(f"  In {where}, at position {place['position']:,}{more}.")
    for verb, entries in (("Set aside", story.set_aside), ("Flagged", story.flagged)):
        for entry in entries:
            _show_entry(verb, entry)
    if story.decision:
        say(f"  By a decision, it is {story.decision.in_words}")
    if story.origin:
        say("\nIt was drawn from")
        show_story(story.origin)
    else:
        line = f", line {story.line}" if story.line else ""
        _section(f"Source: {story.file or 'the record'}{line}", _fields(story.record))
        for view in story.views:
            _section("As the trainer sees it", ((piece["label"], piece["text"]) for piece in view))
        _show_audit(story.audit)
        _section("Replies, from the last review or build", map(_reply, story.replies))


def show_labelled(labelled: Labelled) -> None:
    for decision in labelled.decisions:
        say(f"{labelled.recipe} {labelled.row} is {decision.in_words}", bold=True)
        say(f"  {shorten(' '.join(decision.question.split()))}")
    for decision in labelled.replaced:
        say(f"This replaces the earlier decision ({decision.in_words}).")
    say(f"Wrote {labelled.file}. Keep it in version control. The next build applies it.")


def _show_entry(verb: str, entry: Entry) -> None:
    say(f"  {verb} as {entry['reason']}: {entry['detail']}")
    for label, text in _fields(entry.get("matched", {}).get("record")):
        say(f"    its match's {label}: " + text.replace("\n", "\n      "))


def _show_audit(audit: RowAudit | None) -> None:
    if audit is None:
        return
    say(f"\nAudit: {audit.outcome.replace('_', ' ')}", bold=True)
    for line in filter(None, [audit.note, *audit.faults]):
        say(f"  {line}")
    for tried in audit.attempts:
        is_amiss = tried.should_win not in (None, tried.won)
        verdict = ("paid" if tried.won else "unpaid") + " (!)" * is_amiss
        say(f"  {verdict}, score {tried.score:g}: {tried.what}: {shorten(tried.reply, 100)!r}")


def _fields(record: Any) -> list[tuple[str, str]]:
    return [(piece.label, piece.text) for piece in fields_of(record)]


def _reply(reply: dict[str, Any]) -> tuple[str, str]:
    if reply["score"] is None:
        return "could not be scored", reply["text"]
    step = "" if reply["step"] is None else f"step {reply['step']}, "
    verdict = "paid" if reply["is_paid"] else "unpaid"
    against = shorten(reply["ground_truth"], 30)
    return f"{step}{verdict}, score {reply['score']:g} against {against}", reply["text"]


def _section(heading: str, pieces: Iterable[tuple[str, str]]) -> None:
    for at, (label, text) in enumerate(pieces):
        if at == 0:
            say(f"\n{heading}", bold=True)
        say(f"  {label}: " + text.replace("\n", "\n    "))

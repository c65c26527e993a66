"""`review`: what a model's replies show of a recipe."""

import json
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import msgspec

from verl_assets.cli.terminal import say, showing_progress, table
from verl_assets.errors import DataError, RecipeError
from verl_assets.manifest.model import read_manifest
from verl_assets.manifest.statements import label_commands
from verl_assets.recipe.replies import ModelReplies
from verl_assets.records.review import SPREAD, Agreement, Example, Review
from verl_assets.records.values import shorten
from verl_assets.settings import absolute
from verl_assets.stages import chain, freshness
from verl_assets.stages.build import Build
from verl_assets.stages.dataset import Dataset
from verl_assets.stages.last_source import as_last_built
from verl_assets.storage.store import open_store

_SHOWN_SUSPECTS = 25
_SHOWN_STEPS = 20
_SHOWN_DISAGREEMENTS = 10


def review_replies(
    build: Build, reference: str, source: str | None, as_json: bool, **given: Any
) -> None:
    """`reference` is the recipe as the user named it, for the commands that are printed."""
    build = build.overridden(source=source) if source else as_last_built(build) or build
    replies = _options(build, **given)
    build = _with_exports_model(build) if replies.endpoint else build
    changes = {"replies": replies, "sft": None, "preference": None}
    build = replace(build, recipe=build.recipe.model_copy(update=changes))
    with showing_progress():
        rows = chain.rows_ignoring_rejections(freshness.pinned(build))
    review = rows.summary.review
    assert review and review.rates
    if as_json:
        lost = {"unmatched": review.unmatched + review.ambiguous, "ambiguous": review.ambiguous}
        counts = {"replies": review.replies, **lost, "cut_off": review.cut_off}
        printed = {**counts, "not_graded": review.failed, "rows": list(_rows(rows))}
        if agreement := review.agreement:
            printed |= {"agreement": agreement.counts, "disagreements": agreement.disagreements}
        say(json.dumps(msgspec.to_builtins(printed)))
    elif review.rates.replies:
        show_review(review, reference)
    else:
        raise DataError(
            f"No reply was graded. {' '.join([review.headline, *review.notes])} Check that they "
            "are to this recipe's prompts, or pass --match."
        )


def _with_exports_model(build: Build) -> Build:
    """The model sets the reply length, so without it every reply would be sampled again."""
    if build.settings.model or not (current := read_manifest(open_store(build.destinations[0]))):
        return build
    return replace(build, settings=replace(build.settings, model=current.model))


def _options(build: Build, path: str | None, **fields: str | Sequence[str] | None) -> ModelReplies:
    recipe = build.recipe
    if not recipe.reward:
        raise RecipeError(f"{build.name} has no `reward` to grade with. Review an RL recipe.")
    own = recipe.replies
    if not (path or own):
        raise RecipeError(
            f"{build.name} has no `replies`. Pass --replies, such as a dump's folder."
        )
    keys = (
        own.model_dump(exclude_defaults=True)
        if own and not path
        else {"path": absolute(path or "")}
    )
    given = {key: list(v) if isinstance(v, tuple) else v for key, v in fields.items() if v}
    if "endpoint" in keys and given:
        raise RecipeError("--match, --reply and --label go with a file of replies.")
    try:
        return ModelReplies(**keys | given)
    except ValueError as error:
        raise RecipeError(
            f"--match, --reply or --label is not a field or template: {error}"
        ) from None


def _rows(rows: Dataset) -> Iterator[dict[str, Any]]:
    names = ("replies", "paid", "unpaid_right", "suspect")
    for batch in rows.batches():
        columns = [batch.columns[name].to_pylist() for name in ("is_copy", *names)]
        for index, is_copy, *values in zip(batch.rows.to_pylist(), *columns, strict=True):
            if values[0] and not is_copy:
                yield {
                    "split": batch.split,
                    "index": index,
                    **dict(zip(names, values, strict=True)),
                }


def show_review(review: Review, recipe: str) -> None:
    say(review.headline, bold=True)
    for note in review.notes:
        say(note)
    if review.agreement:
        _show_agreement(review.agreement)
    say("\nPrompts by pass rate", bold=True)
    steps = review.steps[:: -(-len(review.steps) // _SHOWN_STEPS) or 1] if review.steps[1:] else []
    lines: list[Sequence[object]] = [("step", "replies", "paid", *SPREAD, "no signal")]
    for rates in filter(None, [*steps, review.rates]):
        step = "all" if rates.step is None else str(rates.step)
        lines.append((step, rates.replies, rates.pass_rate, *rates.spread, rates.without_signal))
    table(lines, "  ")
    say("  No signal: the share of prompts whose replies all score alike, so GRPO learns nothing.")
    for cause in review.causes:
        say(f"\n{cause.count:,} right replies went unpaid: {cause.cause}", bold=True)
        say(f"  {cause.fix}")
        _show(cause.examples[0], 200)
    if review.doubted:
        say(f"\n{review.doubted:,} paid replies look wrong on a second reading", bold=True)
        for example in review.doubted_examples:
            _show(example, 200)
    for suspect in review.suspects[:_SHOWN_SUSPECTS]:
        say(f"\nSuspect: {suspect.agree} of {suspect.replies} replies agree", bold=True)
        say(f"  {shorten(' '.join(suspect.question.split()), 600)}")
        _show(suspect, 600)
        say(textwrap.indent("\n".join(label_commands(recipe, suspect)), "  "))
    if (more := review.suspected - _SHOWN_SUSPECTS) > 0:
        say(f"\n--json lists {more:,} more suspects.")


def _show_agreement(agreement: Agreement) -> None:
    say(f"\n{agreement.headline}", bold=True)
    counts = agreement.counts
    lines = [
        (side, counts[f"{side}_paid"], counts[f"{side}_unpaid"]) for side in ("right", "wrong")
    ]
    table([("labelled", "paid", "unpaid"), *lines], "  ")
    for kind, words in (("wrong_paid", "wrong and paid"), ("right_unpaid", "right and unpaid")):
        shown = [each for each in agreement.disagreements if each.kind == kind]
        for each in shown[:_SHOWN_DISAGREEMENTS]:
            say(f"\nLabelled {words}: {each.split} row {each.index}", bold=True)
            say(f"  {shorten(' '.join(each.question.split()))}")
            say(f"  The ground truth is {each.ground_truth}, and the score {each.score:g}.")
            _quote(each.reply, 400)
        if (more := counts[kind] - _SHOWN_DISAGREEMENTS) > 0:
            say(f"\n{more:,} more are {words}. --json lists {len(shown):,}.")


def _show(example: Example, characters: int) -> None:
    where = f"{example.split} row {example.index}"
    say(f"  {where}: the reply gives {example.answer}, the ground truth {example.ground_truth}")
    _quote(example.reply, characters)


def _quote(reply: str, characters: int) -> None:
    ending = ("..." if len(reply) > characters else "") + reply[-characters:]
    say(textwrap.indent(ending.strip(), "    | "))

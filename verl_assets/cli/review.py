"""`review`: what a model's replies show of a recipe."""

import json
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from verl_assets.cli.terminal import say, showing_progress, table
from verl_assets.errors import DataError, RecipeError
from verl_assets.recipe.replies import ModelReplies
from verl_assets.records.review import SPREAD, Example, Review
from verl_assets.settings import absolute
from verl_assets.stages import chain, freshness
from verl_assets.stages.build import Build
from verl_assets.stages.dataset import Dataset

_SHOWN_SUSPECTS = 25
_SHOWN_STEPS = 20


def review_replies(build: Build, source: str | None, as_json: bool, **given: Any) -> None:
    build = build.overridden(source=source) if source else freshness.as_last_built(build) or build
    changes = {"replies": _options(build, **given), "sft": None, "preference": None}
    build = replace(build, recipe=build.recipe.model_copy(update=changes))
    with showing_progress():
        rows = chain.unchecked(freshness.pinned(build))
    review = rows.summary.review
    assert review and review.rates
    if as_json:
        lost = {"unmatched": review.unmatched + review.ambiguous, "ambiguous": review.ambiguous}
        counts = {"replies": review.replies, **lost, "cut_off": review.cut_off}
        say(json.dumps({**counts, "not_graded": review.failed, "rows": list(_rows(rows))}))
    elif review.rates.replies:
        show_review(review)
    else:
        raise DataError(
            f"No reply was graded. {' '.join([review.headline, *review.notes])} Check that they "
            "are to this recipe's prompts, or pass --match."
        )


def _options(build: Build, path: str | None, match: str | None, reply: Sequence[str]) -> Any:
    recipe, rate = build.recipe, build.recipe.curate.pass_rate
    if not recipe.reward:
        raise RecipeError(f"{build.name} has no `reward` to grade with. Review an RL recipe.")
    own = recipe.replies or (rate and rate.replies)
    if not (path or own):
        raise RecipeError(
            f"{build.name} has no `replies`. Pass --replies, such as a dump's folder."
        )
    keys = (
        own.model_dump(exclude_defaults=True)
        if own and not path
        else {"path": absolute(path or "")}
    )
    if "endpoint" in keys and (match or reply):
        raise RecipeError("--match and --reply go with a file of replies.")
    try:
        return ModelReplies(
            **keys | {k: v for k, v in (("match", match), ("reply", list(reply))) if v}
        )
    except ValueError as error:
        raise RecipeError(f"--match or --reply is not a field or template: {error}") from None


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


def show_review(review: Review) -> None:
    say(review.headline, bold=True)
    for note in review.notes:
        say(note)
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
        say(f"  {textwrap.shorten(suspect.question, 600)}")
        _show(suspect, 600)
    if (more := review.suspected - _SHOWN_SUSPECTS) > 0:
        say(f"\n--json lists {more:,} more suspects.")


def _show(example: Example, characters: int) -> None:
    where = f"{example.split} row {example.index}"
    say(f"  {where}: the reply gives {example.answer}, the ground truth {example.ground_truth}")
    ending = ("..." if len(example.reply) > characters else "") + example.reply[-characters:]
    say(textwrap.indent(ending.strip(), "    | "))

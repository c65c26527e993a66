"""From a record's answer to a ground truth that its scorer can match."""

import functools
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from verl_assets.errors import RecipeError, RowError
from verl_assets.recipe.reward import Reward
from verl_assets.records.batch import Batch, Problems, positions
from verl_assets.records.values import to_text
from verl_assets.rewards.options import AnswerOptions, row_options
from verl_assets.schema.rules import is_canonical
from verl_assets.schema.types import TARGETS
from verl_assets.scorers.base import Scorer
from verl_assets.scorers.extractors import extractor
from verl_assets.templates import typed
from verl_assets.templates.template import Template, field_or_template, template


def ground_truths(reward: Reward, batch: Batch, problems: Problems) -> pa.Array:
    scorer = reward.resolved_scorer
    if isinstance(reward.truth_spec, dict):
        return _from_mapping(reward, batch, problems)
    if not isinstance(reward.answer, str):
        return pa.repeat("", len(batch))
    answer = field_or_template(reward.answer)
    if scorer.form == "any" and answer.last_filter in typed.TYPES and not reward.extract:
        return typed.column(answer.text, batch, problems)
    normalise = functools.partial(_ground_truth, reward, scorer)
    if reward.choices or reward.distractors or reward.first_choice is not None:
        options = row_options(reward, batch, problems)
        values = problems.each(normalise, answer.evaluate(batch, problems), options)
        return pa.array(values, pa.string())
    if scorer.canonical is None or reward.extract not in (None, "hash_number"):
        values = problems.each(normalise, answer.evaluate(batch, problems))
        return pa.array(values, TARGETS if scorer.form == "targets" else pa.string())
    return _mostly_in_arrow(reward, _texts(answer, batch, problems), problems)


def _from_mapping(reward: Reward, batch: Batch, problems: Problems) -> pa.Array:
    """A struct for the user's own function; a scorer brings the values into its own form."""
    if reward.resolved_scorer.form == "any":
        if (column := typed.column(reward.answer, batch, problems)) is None:
            raise RecipeError("reward.answer is a mapping with no value in it.")
        return column
    given = _evaluated(reward.truth_spec, batch, problems)
    if reward.extract:
        given = problems.each(functools.partial(_extracted, reward.extract), given)
    values = problems.each(reward.resolved_scorer.normalise, given)
    return pa.array(values, TARGETS if reward.resolved_scorer.form == "targets" else pa.string())


def _extracted(extract: str, fields: dict[str, Any]) -> dict[str, Any]:
    return {**fields, "answer": extractor(extract)(to_text(fields.get("answer") or ""))}


def _evaluated(spec: Any, batch: Batch, problems: Problems) -> list[Any]:
    if isinstance(spec, str):
        return template(spec).evaluate(batch, problems)
    rows = range(len(batch))
    if isinstance(spec, dict):
        columns = {key: _evaluated(item, batch, problems) for key, item in spec.items()}
        return [{key: column[row] for key, column in columns.items()} for row in rows]
    if isinstance(spec, list):
        items = [_evaluated(item, batch, problems) for item in spec]
        return [[item[row] for item in items] for row in rows]
    return [spec] * len(batch)


def _texts(answer: Template, batch: Batch, problems: Problems) -> pa.Array:
    if answer.lone_field:
        return batch.records.texts(answer.lone_field)
    values = answer.evaluate(batch, problems)
    return pa.array([None if value is None else to_text(value) for value in values], pa.string())


def _mostly_in_arrow(reward: Reward, texts: pa.Array, problems: Problems) -> pa.Array:
    """Most answers are already in their final form. Only the others go through Python."""
    found = _after_hashes(texts) if reward.extract else texts
    others = pc.invert(is_canonical(found, reward.resolved_scorer))
    faults = Problems()
    normalise = functools.partial(_ground_truth, reward, reward.resolved_scorer)
    values = faults.each(normalise, texts.filter(others).to_pylist())
    places = positions(others)
    for index, error in faults.items():
        problems.setdefault(places[index], error)
    return pc.replace_with_mask(found, others, pa.array(values, pa.string()))


def _after_hashes(texts: pa.Array) -> pa.Array:
    """What follows the last `####`, if that is near the end; else null."""
    tails = pc.binary_slice(texts.view(pa.binary()), -24)
    parts = pc.split_pattern(tails, "####", max_splits=1, reverse=True)
    marked = pc.equal(pc.list_value_length(parts), 2)
    last = parts.values.take(pc.if_else(marked, pc.subtract(parts.offsets[1:], 1), None))
    return pc.ascii_trim_whitespace(last.cast(pa.string()))


def _ground_truth(
    reward: Reward, scorer: Scorer, answer: Any, options: AnswerOptions | None = None
) -> Any:
    if answer is None and not scorer.allows_no_answer:
        raise RowError("empty_answer", f"the answer ({reward.answer}) is null or missing")
    if reward.extract and answer is not None:
        answer = extractor(reward.extract)(to_text(answer))
    if options is not None:
        answer = options.letter_of(answer, reward.first_choice)
    return scorer.normalise(answer, verbatim=reward.extract == "boxed")

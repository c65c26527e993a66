"""Rows that are already in verl's shape."""

from dataclasses import replace

from verl_assets.drafting import shapes
from verl_assets.drafting.draft import NO_RULE, Draft, UnsureError, Wanted
from verl_assets.drafting.fields import Field, Fields, text_of
from verl_assets.drafting.grading import Grading, grading_of
from verl_assets.drafting.layouts.code import is_paired_tests
from verl_assets.drafting.question import QuestionFields, completed
from verl_assets.recipe.model import RESERVED_INFO
from verl_assets.scorers import routed_scorer

_KEPT = {
    "ability": "ability",
    "agent_name": "agent_name",
    "tools": "extra_info.tools_kwargs",
    "interaction": "extra_info.interaction_kwargs",
}


def verl_rows(fields: Fields, wanted: Wanted) -> Draft | None:
    prompt, truth = fields.at("prompt"), fields.at("reward_model.ground_truth")
    if not prompt or not truth or not prompt.holds(shapes.is_messages) or wanted.prompt:
        return None
    if wanted.answer not in (None, truth):
        return None
    draft = Draft("rows in verl's own shape")
    question = completed(QuestionFields([prompt]), fields)
    style, source = fields.at("reward_model.style"), fields.at("data_source")
    if style and style.holds(lambda value: value == "model"):
        question.add_to(draft)
        draft.keys["reward"] = {"scorer": "model", "answer": truth.reference}
        draft.use("answer", truth)
        draft.reasons.append("scorer: model, since the rows' style is `model`")
    else:
        routed = _routed(source, truth)
        (routed or _by_values(truth, fields, question, wanted)).add_to(draft, question)
        source = source if routed else None
    if source and source.filled:
        draft.keys["data_source"] = source.placeholder
        draft.used.append(source)
    _keep_the_rest(draft, fields)
    draft.question = None  # the prompts are those that the rows' makers trained on
    return draft


def _routed(source: Field | None, truth: Field) -> Grading | None:
    """The scorer that verl would pick, if it is one for all rows."""
    found = {routed_scorer(name) for name in set(map(text_of, source.values if source else []))}
    if len(found) == 1 and (scorer := found.pop()):
        return Grading(scorer.name, "verl picks it for the rows' data_source", truth)
    return None


def _by_values(truth: Field, fields: Fields, question: QuestionFields, wanted: Wanted) -> Grading:
    tests = truth.share(is_paired_tests)
    if tests > 0.9:
        return Grading("code", "the ground truths are a program's inputs and outputs", truth)
    if tests > 0.005:
        raise UnsureError(
            "Some ground truths are a program's tests and others are not, and a recipe has one "
            "scorer.",
            "Write a recipe for each `data_source` with `source.where`, and join them in a mix.",
        )
    if grading := grading_of(truth, fields, question, bool(wanted.answer)):
        return replace(
            grading, why=f"verl has no one scorer for the data_source, and {grading.why}"
        )
    raise UnsureError("The ground truths are prose, which no rule can grade.", NO_RULE)


def _keep_the_rest(draft: Draft, fields: Fields) -> None:
    for key, name in _KEPT.items():
        if (field := fields.at(name)) and field.filled:
            is_text = field.holds(shapes.is_text)
            if not (is_text and field.has_gaps):
                draft.keys[key] = field.placeholder if is_text else field.reference
                draft.used.append(field)
    info = fields.at("extra_info")
    entries = [f for f in (fields.children(info) if info else []) if f.key not in RESERVED_INFO]
    kept = [field for field in entries if not field.has_gaps and field.holds(shapes.is_scalar)]
    if kept:
        draft.keys["extra_info"] = {field.path[-1]: field.placeholder for field in kept}
        draft.used += kept

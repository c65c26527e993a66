"""Prompts whose replies no rule can grade. A judge, a function or a reward model has to."""

import re
from typing import Any

from verl_assets.drafting import names, shapes
from verl_assets.drafting.draft import NO_RULE, Draft, UnsureError, Wanted
from verl_assets.drafting.fields import Field, Fields, as_json, json_list
from verl_assets.drafting.layouts.answers import answer_fields
from verl_assets.drafting.question import find_question

_RUBRICS = ("rubrics", "rubric", "rubric_list", "criteria", "checklist", "requirements")
_CRITERIA = ("criterion", "description", "text", "requirement", "question", "rubric", "title")
_POINTS = ("points", "weight", "score", "point")
_LISTED = re.compile(r"\s*(?:\d+[.)]|[-*]) ")
_JUDGE = "The judge is a model behind an OpenAI-compatible server: set `reward.judge`"


def rubrics(fields: Fields, wanted: Wanted) -> Draft | None:
    """HealthBench and Rubrics as Rewards. A reference answer may stand beside the criteria."""
    readable = [(f, text) for f in fields.all_named(_RUBRICS) if (text := _criteria(f))]
    if not readable or wanted.reward not in (None, "judge"):
        return None
    rubric, template = readable[0]
    answer = wanted.answer or fields.named(*names.ANSWERS, "reference", test=shapes.is_scalar)
    question = find_question(fields.without(rubric, *filter(None, [answer])), wanted)
    if question is None:
        return None
    draft = Draft("prompts with a rubric")
    question.add_to(draft)
    draft.keys["reward"] = {"scorer": "judge", "rubric": template}
    draft.require("rubric", rubric)
    if answer and answer is not rubric and not answer.has_gaps:
        draft.keys["reward"]["answer"] = answer.reference
        draft.use("reference answer", answer)
    draft.reasons.append(f"scorer: judge, which is asked about each criterion. {_JUDGE}")
    draft.spare_all_but(fields, *names.ALWAYS_ASKED)
    return draft


def _criteria(field: Field) -> str | None:
    """What `reward.rubric` takes for the field, or None if it holds no list of criteria."""
    if field.holds(shapes.is_texts) or field.holds(_has_own_form):
        return field.reference
    if field.holds(lambda text: all(map(_LISTED.match, filter(str.strip, text.splitlines())))):
        return f"{{{{ {field.stored}.splitlines() | map('trim') | select | list }}}}"
    text = field.shared_key(_CRITERIA)
    if text is None:
        return None
    # Some rubrics give points only where they differ from 1, as a fault's do.
    keys = {key for items in field.filled if shapes.is_list_of(items) for i in items for key in i}
    points = field.shared_key(_POINTS) or next((key for key in _POINTS if key in keys), None)
    entries = {"criterion": f"item.{text}", **({"points": f"item.{points}"} if points else {})}
    return json_list(field, as_json(**entries))


def _has_own_form(value: Any) -> bool:
    return shapes.is_list_of(value, "criterion", "points")


def chosen_reward(fields: Fields, wanted: Wanted) -> Draft | None:
    """Any prompts, with the grader that --reward names."""
    candidates = answer_fields(fields, wanted)
    question = find_question(fields.without(*candidates), wanted)
    if question is None:
        return None
    draft = Draft("prompts that no rule grades")
    question.add_to(draft)
    draft.spare += candidates
    draft.answer = answer = (
        wanted.answer if wanted.reward == "model" else next(iter(candidates), None)
    )
    if wanted.reward == "function":
        draft.keys["reward"] = {"function": f"{wanted.reward_file}:compute_score"}
        draft.reasons.append(f"reward: the function in {wanted.reward_file}, for you to write")
        answer = answer or question.fields[0]  # a function must be given a ground truth
    elif wanted.reward == "model":
        draft.keys["reward"] = {"scorer": "model"}
        draft.reasons.append("scorer: model, the learned reward model that verl serves")
    elif answer:
        draft.keys["reward"] = {"scorer": "judge"}
        draft.reasons.append(f"scorer: judge, which compares a reply with the answer. {_JUDGE}")
    else:
        raise UnsureError(
            "A judge needs a reference answer or a rubric, and no field is plainly either.",
            "Name the reference with --answer, or give --reward function.",
        )
    if answer:
        draft.keys["reward"]["answer"] = answer.reference
        draft.require("answer", answer)
    return draft


def no_rule(fields: Fields, wanted: Wanted) -> Draft | None:
    """Says what else can grade prompts that came this far."""
    if find_question(fields.without(*answer_fields(fields, wanted)), wanted):
        raise UnsureError("No field holds an answer that a rule can grade.", NO_RULE)
    return None

"""Datasets that bring their own grader: Reasoning Gym's puzzles and lists of constraints."""

from typing import Any

from verl_assets.drafting import names, shapes
from verl_assets.drafting.draft import Draft, Wanted
from verl_assets.drafting.fields import Field, Fields
from verl_assets.drafting.grading import ending
from verl_assets.drafting.question import QuestionFields, find_question
from verl_assets.records.values import to_text
from verl_assets.shipped.constraints import CONSTRAINTS


def reasoning_gym(fields: Fields, wanted: Wanted) -> Draft | None:
    task, answer = fields.named("metadata", test=_names_a_task), fields.at("answer")
    if not (task and answer and fields.at("question")) or wanted.answer not in (None, answer):
        return None
    if (question := find_question(fields.without(answer), wanted)) is None:
        return None
    draft = Draft("Reasoning Gym's puzzles")
    question.add_to(draft, ending("reasoning_gym", question, gap="\n"))
    draft.keys["reward"] = {"scorer": "reasoning_gym", "answer": answer.reference}
    draft.use("answer", answer, task)
    draft.spare_all_but(fields)
    draft.reasons.append("scorer: reasoning_gym, since each task has a grader of its own")
    return draft


def _names_a_task(metadata: object) -> bool:
    """Nearly every task numbers its puzzles, or says how hard they were made."""
    marks = ("source_index", "difficulty")
    return any(shapes.has_keys(metadata, "source_dataset", mark) for mark in marks)


def constraints(fields: Fields, wanted: Wanted) -> Draft | None:
    """IFEval, IFBench and Nemotron have a field for the ids and one for their arguments."""
    ids = fields.named("instruction_id_list", test=shapes.is_texts)
    arguments = fields.named("kwargs", test=lambda value: isinstance(value, list))
    if not ids or not arguments or wanted.answer not in (None, ids):
        return None
    if (question := find_question(fields.without(ids, arguments), wanted)) is None:
        return None
    entries = [ids, arguments, *fields.all_named(["grading_mode"])]
    answer = {entry.key: entry.typed for entry in entries}
    draft = _constrained(fields, question, answer, entries)
    unknown = sorted(
        {n for row in ids.filled if shapes.is_texts(row) for n in row} - {*CONSTRAINTS}
    )
    known = ids.share(lambda listed: CONSTRAINTS.keys() >= set(listed))
    if known < 0.5:
        draft.keys["reward"]["scorer"] = "external"
        draft.reasons[-1] = "scorer: external, since `instructions` lacks most rows' constraints"
    else:
        others = f"{ids.expression} | select('in', {unknown}) | list"
        draft.keep(f"not {others}", known, "have a constraint that the scorer lacks")
    return draft


def constraints_in_one_field(fields: Fields, wanted: Wanted) -> Draft | None:
    """open-instruct's sets have both in the ground truth, as Python prints them."""
    truth = wanted.answer or fields.named(*names.ANSWERS)
    if not truth or not truth.holds(lambda value: "instruction_id" in to_text(value)):
        return None
    question = find_question(fields.without(truth), wanted)
    return _constrained(fields, question, truth.reference, [truth]) if question else None


def _constrained(fields: Fields, question: QuestionFields, answer: Any, used: list[Field]) -> Draft:
    draft = Draft("instructions with constraints that a program can verify")
    question.add_to(draft)
    draft.keys["reward"] = {"scorer": "instructions", "answer": answer}
    draft.use("constraints", *used)
    draft.reasons.append("scorer: instructions")
    draft.spare_all_but(fields, *names.PASSAGES)
    return draft

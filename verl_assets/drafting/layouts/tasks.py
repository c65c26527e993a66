"""Datasets that bring their own grader: Reasoning Gym's puzzles and IFEval's constraints."""

from verl_assets.drafting import shapes
from verl_assets.drafting.draft import Draft, Wanted
from verl_assets.drafting.fields import Fields
from verl_assets.drafting.grading import ending
from verl_assets.drafting.question import find_question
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
    draft.reasons.append("scorer: reasoning_gym, since each task has a grader of its own")
    return draft


def _names_a_task(metadata: object) -> bool:
    """Nearly every task numbers its puzzles, or says how hard they were made."""
    marks = ("source_index", "difficulty")
    return any(shapes.has_keys(metadata, "source_dataset", mark) for mark in marks)


def constraints(fields: Fields, wanted: Wanted) -> Draft | None:
    ids = fields.named("instruction_id_list", test=shapes.is_texts)
    arguments = fields.named("kwargs", test=lambda value: isinstance(value, list))
    if not ids or not arguments or wanted.answer not in (None, ids):
        return None
    if (question := find_question(fields.without(ids, arguments), wanted)) is None:
        return None
    draft = Draft("instructions with constraints that a program can verify")
    question.add_to(draft)
    answer = {"instruction_id_list": ids.typed, "kwargs": arguments.typed}
    draft.use("constraints", ids, arguments)
    known = ids.share(lambda names: CONSTRAINTS.keys() >= set(names))
    if known < 0.5:
        draft.keys["reward"] = {"scorer": "external", "answer": answer}
        draft.reasons.append("scorer: external, since most rows have constraints beyond IFEval's")
        return draft
    draft.keys["reward"] = {"scorer": "instructions", "answer": answer}
    draft.reasons.append("scorer: instructions, since the constraints are IFEval's")
    others = f"{ids.expression} | reject('in', {sorted(CONSTRAINTS)}) | list"
    draft.keep(f"not {others}", known, "have a constraint beyond IFEval's")
    return draft

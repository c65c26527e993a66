"""Questions whose answers a rule can grade: mathematics, short answers, labels."""

import re

from verl_assets.drafting import names, shapes
from verl_assets.drafting.ambiguity import keep_right_rows
from verl_assets.drafting.draft import Draft, UnsureError, Wanted
from verl_assets.drafting.fields import Field, Fields, text_of
from verl_assets.drafting.grading import grading_of
from verl_assets.drafting.question import QuestionFields, find_question

_REFERENCES = ("gold", "expected", "expected_output", "target", "corrected_answer")


def question_and_answer(fields: Fields, wanted: Wanted) -> Draft | None:
    candidates = answer_fields(fields, wanted)
    question = find_question(fields.without(*candidates), wanted)
    if question is None:
        return None
    for answer in candidates:
        is_sure = bool(wanted.answer)
        if not is_sure and not wanted.kind and _is_to_imitate(answer, fields):
            continue
        if answer is not candidates[0] and _may_judge(answer):
            continue
        if grading := grading_of(answer, fields, question, is_sure):
            if answer.key == "answer" and not is_sure:
                _refuse_rival(answer, fields)
            draft = Draft("questions with answers that a rule can grade")
            if grading.scorer == "math_verify":
                _ask_for_unit(draft, fields, question)
            grading.add_to(draft, question)
            keep_right_rows(draft, fields, answer, wanted)
            draft.spare += candidates
            return draft
    return None


def _refuse_rival(answer: Field, fields: Fields) -> None:
    """In a log of attempts, `answer` is the model's, and it is right only now and then."""
    for rival in fields.all_named(_REFERENCES, shapes.is_scalar):
        pairs = zip(map(text_of, answer.values), map(text_of, rival.values), strict=True)
        if {given == right for given, right in pairs if given and right} == {True, False}:
            raise UnsureError(
                f"`{answer.name}` and `{rival.name}` differ in some rows.",
                "Name the right one with --answer.",
            )


def _may_judge(field: Field) -> bool:
    """Beside a reply, a label says whether that reply is good, as in KTO's data."""
    return field.key == "label" or (field.key in names.LABELS and field.holds(shapes.is_verdict))


def _ask_for_unit(draft: Draft, fields: Fields, question: QuestionFields) -> None:
    """A number whose unit is kept apart can be matched only by a reply in that unit."""
    unit = fields.named("unit", "units", "answer_unit", test=shapes.is_text)
    if unit and question.text and not question.is_given:
        asked = f" Give the number in units of {unit.placeholder}."
        question.text += f"{{% if {unit.stored} | default('') | trim %}}{asked}{{% endif %}}"
        draft.use("the answer's unit", unit)


def answer_fields(fields: Fields, wanted: Wanted) -> list[Field]:
    """The fields that may hold the answer, the likeliest first."""
    if wanted.answer:
        return [wanted.answer]
    named = fields.all_named([*names.ANSWERS, *names.SOLUTIONS, *names.REPLIES, *names.LABELS])
    return named or _beside_the_question(fields)


def _beside_the_question(fields: Fields) -> list[Field]:
    """In a table with no names, a column of questions and one other can be read in one way."""
    if not all(re.fullmatch(r"column_\d+", field.key) for field in fields.top):
        return []
    columns = [field for field in fields.top if field.filled and not _counts_rows(field)]
    others = [field for field in columns if field.share(shapes.is_question) < 0.8]
    if len(columns) != 2 or len(others) != 1:
        return []
    repeats_itself = len(others[0].filled) >= 8 * len(set(map(str, others[0].filled)))
    return [] if repeats_itself else others


def _counts_rows(field: Field) -> bool:
    numbers = list(map(shapes.whole_number, field.values))
    return field.key == "column_1" and None not in numbers and numbers == sorted(set(numbers))  # type: ignore[type-var]


def _is_to_imitate(answer: Field, fields: Fields) -> bool:
    """A reply is for supervised training, unless it is a bare result."""
    if answer.key in names.REPLIES:
        is_result = answer.holds(shapes.is_number) or answer.holds(shapes.is_letter)
        return not is_result or bool(fields.named("instruction"))
    has_dialogue = fields.named(*names.DIALOGUES, test=shapes.has_reply)
    return answer.key in names.LABELS and bool(has_dialogue)

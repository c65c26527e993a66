"""Multiple choice: where the options are, and how the answer points at one."""

import re
from dataclasses import dataclass
from typing import Any

from verl_assets.drafting import names, shapes
from verl_assets.drafting.draft import Draft, UnsureError, Wanted, listed
from verl_assets.drafting.fields import MOST, Field, Fields, text_of
from verl_assets.drafting.grading import SEVERAL_OPTIONS, ending
from verl_assets.drafting.question import QuestionFields, find_question, shows_options
from verl_assets.errors import RowError
from verl_assets.rewards.options import AnswerOptions, options_of

_LISTS = ("choices", "options", "endings", "answer_choices", "candidates", "answers", "option")
_ONE_OF_MANY = re.compile(
    r"(?:(?:mc_)?(?:choice|option|answer|ending|sol|solution|ans|opt|op)_?)?([a-j])"
    r"|(?:mc_)?(?:choice|option|answer|ending|sol|solution|ans|opt)s?_(\d\d?)"
)
_WRONG = re.compile(
    r"(?:incorrect|wrong)_(?:answer|option|choice)s?(?:_\d+)?|distractors?(?:_\d+)?"
)
_POINTERS = (
    *("answer_key", "answer_letter", "answer_idx", "answer_index", "correct_option", "cop"),
    *("correct_choice", "correct_answer_num", "correct_index", "gold_index", "answer_label"),
    *("correct_options", "correct_choices", "answer_keys", "answer_indices", "correct_indices"),
    *names.ANSWERS,
    *("correct", "label", "labels", "target", "gold", "solution", "output"),
)
_NOT_ONE_RIGHT = "mark several options as right, or none"
_ASKS = ("ctx", "goal", "sentence", "startphrase", "context", "text", "choices")


@dataclass(frozen=True)
class OptionFields:
    fields: list[Field]
    """Those that hold the options."""
    keys: dict[str, Any]
    """Of `reward`."""
    answer: Field
    has_several: bool = False
    """Whether several options are right in some rows."""


def multiple_choice(fields: Fields, wanted: Wanted) -> Draft | None:
    draft = Draft("multiple choice")
    choice = _scored(draft, fields) or _with_distractors(fields, wanted)
    choice = choice or _listed(draft, fields, wanted)
    if choice is None:
        return None
    draft.spare += fields.all_named(_POINTERS)
    rest = fields.without(*choice.fields, choice.answer, *draft.spare)
    if (question := find_question(rest, wanted, *_ASKS)) is None:
        raise UnsureError(
            f"{listed(choice.fields)} seems to hold options, but no field is plainly the question.",
            "Give --prompt. The options are added to it.",
        )
    listing = "" if _already_shown(choice, question) else "\n{{ verl.choices }}"
    request = SEVERAL_OPTIONS * choice.has_several
    question.add_to(draft, listing + ending("choice", question, request, gap="\n"))
    draft.keys["reward"] = {"scorer": "choice", "answer": choice.answer.reference, **choice.keys}
    draft.use("options", *choice.fields)
    draft.require("answer", choice.answer)
    draft.reasons.append("scorer: choice")
    return draft


def _already_shown(choice: OptionFields, question: QuestionFields) -> bool:
    if question.is_given and "verl.choices" in question.text:
        return True
    if "choices" not in choice.keys or not shows_options(question):
        return False
    pairs = zip(_options(choice.fields), question.texts, strict=True)
    return all(option in text for options, text in pairs for option in options.texts)


def _references(fields: list[Field]) -> str | list[str]:
    return [field.reference for field in fields] if fields[1:] else fields[0].reference


def _scored(draft: Draft, fields: Fields) -> OptionFields | None:
    """TruthfulQA and BIG-bench mark each option. The right one comes first, so all are shuffled."""
    for field in fields.all_named(["mc_1_targets", "target_scores"]):
        value = field.expression
        if field.holds(lambda v: shapes.has_keys(v, "choices", "labels")):
            if (single := field.share(lambda v: sum(v["labels"]) == 1)) >= MOST:
                draft.filter(f"{value}.labels | sum == 1", single, _NOT_ONE_RIGHT)
                right = f"{value}.choices[{value}.labels.index(1)]"
                answer = field.derived(right, lambda v: v["choices"][0])
                return OptionFields([field], {"distractors": f"{{{{ {value}.choices }}}}"}, answer)
        elif (single := field.share(lambda v: list(v.values()).count(1) == 1)) >= MOST:
            marks = f"{value} | items | map('last') | select('eq', 1) | list"
            draft.filter(f"{marks} | length == 1", single, _NOT_ONE_RIGHT)
            right = f"({value} | dictsort(by='value') | last)[0]"
            answer = field.derived(right, lambda v: next(iter(v)))
            return OptionFields([field], {"distractors": f"{{{{ {value} | list }}}}"}, answer)
    return None


def _with_distractors(fields: Fields, wanted: Wanted) -> OptionFields | None:
    wrong = [field for field in fields.top if field.filled and _WRONG.fullmatch(field.key)]
    right = ("best_answer", "correct_answer", "right_answer", "answer")
    answer = wanted.answer or fields.named(*right, test=shapes.is_scalar)
    if not answer or not wrong:
        return None
    if wrong[1:] or wrong[0].holds(shapes.is_list):
        return OptionFields(wrong, {"distractors": _references(wrong)}, answer)
    if wrong[0].key.endswith("s") and wrong[0].share(lambda text: "; " in text_of(text)) >= 0.5:
        several = f"{{{{ {wrong[0].stored}.split(';') | map('trim') | select | list }}}}"
        return OptionFields(wrong, {"distractors": several}, answer)  # TruthfulQA's CSV file
    return None  # one wrong answer is more often a negative example


def _listed(draft: Draft, fields: Fields, wanted: Wanted) -> OptionFields | None:
    holders = _holders(fields.without(*wanted.answers))
    if not holders:
        return None
    options = _options(holders)
    others = fields.without(*holders)
    last = [f for f in others.top if f.key.startswith("column_") and f.holds(shapes.is_letter)]
    candidates = wanted.answers or others.all_named(_POINTERS) or last
    keys: dict[str, Any] = {"choices": _references(holders)}
    # A letter or a text says which option it means. A number may not.
    for given in sorted(candidates, key=lambda field: field.holds(_are_numbers)):
        answer = given.first_item() if given.share(_is_lone_item) == 1 else given
        for first in _numberings(answer, holders, options, fields, wanted):
            if _share_found(answer, options, first) >= 0.9:
                _keep_those_with_options(draft, holders, options)
                if answer is not given:  # the prompt will not say that several may be right
                    draft.filter_several(given)
                if first is not None:
                    keys["first_choice"] = first
                    draft.reasons.append(f"options are numbered from {first}")
                has_several = any(found[1:] for found in _letters(answer, options, first))
                return OptionFields(holders, keys, answer, has_several)
    raise UnsureError(
        f"{listed(holders)} seems to hold options, but "
        + (f"{listed(candidates)} does not pick one." if candidates else "no field picks one."),
        "Name the field with the right option's letter, number or text in --answer.",
    )


def _holders(fields: Fields) -> list[Field]:
    for field in fields.all_named(_LISTS):
        is_plain_list = field.key == "answers" and not fields.named("label", "correct_option")
        if not is_plain_list and field.share(lambda v: len(options_of(v).texts) > 1) >= 0.8:
            return [field]
    marked = {field: mark for field in fields.top if (mark := _ONE_OF_MANY.fullmatch(field.key))}
    places = {field: _place(mark[1] or mark[2]) for field, mark in marked.items()}
    ordered = sorted(places, key=places.__getitem__)
    start = min(places.values(), default=2)
    if start < 2 and [places[f] for f in ordered] == list(range(start, start + len(ordered))):
        is_solutions = ordered[0].key.startswith(("solution", "answer")) and not fields.named(
            *_POINTERS
        )
        return ordered if ordered[1:] and not is_solutions else []
    return _unnamed(fields)


def _place(mark: str) -> int:
    return int(mark) if mark.isdigit() else ord(mark) - ord("a")


def _unnamed(fields: Fields) -> list[Field]:
    """MMLU's own files: the question, a column for each option, and the letter."""
    columns = fields.top
    if len(columns) < 4 or not all(field.key.startswith("column_") for field in columns):
        return []
    letters = {text_of(value).upper() for value in columns[-1].filled}
    asks = columns[0].share(lambda value: shapes.is_question(value) or shapes.words(value) > 3)
    is_lettered = letters <= set("ABCDEFGHIJ"[: len(columns) - 2])
    return columns[1:-1] if is_lettered and asks >= 0.8 and len(columns) <= 7 else []


def _options(holders: list[Field]) -> list[AnswerOptions]:
    rows = zip(*(field.values for field in holders), strict=True)
    return [options_of(list(row) if row[1:] else row[0]) for row in rows]


def _is_lone_item(value: Any) -> bool:
    return shapes.is_list(value) and len(value) == 1


def _letters(answer: Field, options: list[AnswerOptions], first: int | None) -> list[str]:
    """The right letters of each row that has options and an answer. Empty where none is found."""

    def letters(listed: AnswerOptions, value: Any) -> str:
        try:
            return listed.letter_of(value, first)
        except RowError:
            return ""

    pairs = zip(options, answer.values, strict=True)
    return [letters(listed, value) for listed, value in pairs if listed.texts and text_of(value)]


def _share_found(answer: Field, options: list[AnswerOptions], first: int | None) -> float:
    found = _letters(answer, options, first)
    return sum(map(bool, found)) / max(len(found), 1)


def _are_numbers(value: Any) -> bool:
    return all(map(shapes.is_whole, value if isinstance(value, list) else [value]))


def _numberings(
    answer: Field,
    holders: list[Field],
    options: list[AnswerOptions],
    fields: Fields,
    wanted: Wanted,
) -> list[int | None]:
    """The ways to read the answer: None for a letter or a text, else the first option's number."""
    if wanted.first_choice is not None:
        return [wanted.first_choice]
    if not answer.holds(_are_numbers):
        return [None]
    shares = {first: _share_found(answer, options, first) for first in (None, 0, 1)}
    best = [first for first, share in shares.items() if share == max(shares.values()) > 0]
    if None in best and any(listed.labels for listed in options):
        return [None]
    is_mmlu = {field.key for field in fields.top} >= {"question", "subject", "choices", "answer"}
    is_position = is_mmlu or re.search("index|idx|label|num", answer.key)
    if is_position and best[1:]:
        best = [first for first in best if first is not None]
    counts_from_0 = holders[0].key.endswith("_0") or (
        len(holders) == 1 and is_position and "num" not in answer.key and len(options) < 50
    )
    if best == [0, 1] and counts_from_0:
        return [0]
    if best[1:]:
        readings = ["the option's own text"] * (None in best)
        readings += [f"a position from {first}" for first in best if first is not None]
        raise UnsureError(
            f"`{answer.name}` holds numbers, which may be {' or '.join(readings)}.",
            "Give --first-choice 0 or 1 for a position, or --answer for a field with the letter.",
        )
    return best


def _keep_those_with_options(
    draft: Draft, holders: list[Field], options: list[AnswerOptions]
) -> None:
    share = sum(len(listed.texts) > 1 for listed in options) / len(options)
    if share < 0.5:
        raise UnsureError(
            f"Only {share:.0%} of the rows have options in {listed(holders)}, and a recipe has one "
            "scorer.",
            "Write a recipe for each kind of row with `source.where`, and join them in a mix.",
        )
    draft.keep(holders[0].presence, share, "have no options")

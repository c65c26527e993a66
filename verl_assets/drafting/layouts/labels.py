"""Texts with a class: sentence pairs, as in MNLI, QQP and FEVER, and single texts."""

import re

from verl_assets.drafting import names, shapes
from verl_assets.drafting.classes import numbered_classes
from verl_assets.drafting.draft import Draft, UnsureError, Wanted, listed
from verl_assets.drafting.fields import Field, Fields, text_of
from verl_assets.drafting.grading import Grading
from verl_assets.drafting.question import QuestionFields, completed, find_question

_PAIRS = (
    ("premise", "hypothesis"),
    ("context", "hypothesis"),
    ("evidence", "claim"),
    ("question", "sentence"),
)
_NUMBERED = re.compile(r"(?:sentence|sent|text|question)_[1a]")
_TEXTS = ("text", "sentence", "review", "tweet")
_LABELS = (
    *("gold_label", "label_text", "label_name", "label", "relation", "entailment_judgment"),
    *("is_duplicate", "is_paraphrase", "sentiment"),
)
_CLASS = re.compile(r"[^\W\d][\w /&-]{1,30}")
_ANSWERS_TO_A_QUESTION = {"yes", "no", "true", "false"}
_MOST_CLASSES = 20


def labelled_texts(fields: Fields, wanted: Wanted) -> Draft | None:
    labels = list(wanted.answers) or fields.all_named(_LABELS, shapes.is_scalar)
    texts = _texts(fields.without(*labels))
    if not labels or not texts:
        return None
    labels = [_with_classes_from_name(field) for field in labels]
    label, classes = next(((f, found) for f in labels if (found := _classes(f))), (labels[0], []))
    is_pair = len(texts) == 2 and texts[0].key != "question"
    if is_pair and label.holds(shapes.is_number) and not (wanted.prompt and wanted.answer):
        raise UnsureError(
            f"`{label.name}` rates {listed(texts)} with numbers whose meaning is not in the data.",
            "Name the classes in order from 0, as in --classes entailment,neutral,contradiction.",
        )
    question = find_question(fields.without(*labels), wanted) if wanted.prompt else None
    if is_pair and classes and not question and not _says_what_is_asked(classes):
        raise UnsureError(
            f"`{label.name}` answers a question about {listed(texts)} that is not in the data.",
            "Ask it in --prompt.",
        )
    if not classes or not (question or _says_what_is_asked(classes)):
        return None
    draft = Draft("pairs of texts with a label" if texts[1:] else "texts with a label")
    request = f"Answer with one of: {', '.join(classes)}."
    grading = Grading("search_qa", "the answers are a few fixed words", label, request=request)
    share = label.share(lambda value: text_of(value) in classes)
    condition = f"{label.stored} | default('') | trim in {classes}"
    grading = grading.keeping(condition, share, "have no class")
    grading.add_to(draft, question or completed(_question(texts), fields))
    draft.spare_all_but(fields, *names.ALWAYS_ASKED, *(text.key for text in texts))
    return draft


def _texts(fields: Fields) -> list[Field]:
    for keys in _PAIRS:
        if all(pair := [fields.named(key, test=shapes.is_text) for key in keys]):
            return list(filter(None, pair))
    for field in fields.top:
        if _NUMBERED.fullmatch(field.key) and len(series := fields.series(field)) == 2:
            return series
    others = fields.named(*names.QUESTIONS, *names.ANSWERS, *names.REPLIES, *names.DIALOGUES)
    return [] if others else fields.all_named(_TEXTS, shapes.is_text)[:1]


def _with_classes_from_name(field: Field) -> Field:
    """A flag such as `is_duplicate` names its two classes."""
    name = field.key.removeprefix("is_")
    is_flag = name != field.key and field.holds(lambda value: text_of(value) in ("0", "1"))
    return numbered_classes(field, [f"not {name}", name]) if is_flag else field


def _classes(field: Field) -> list[str]:
    """SNLI has `-` where its annotators did not agree."""
    found = sorted(filter(_CLASS.fullmatch, set(map(text_of, field.filled))))
    is_closed = 1 < len(found) <= min(_MOST_CLASSES, max(len(field.filled) // 2, 3))
    return found if is_closed and field.share(lambda v: text_of(v) in found) > 0.7 else []


def _says_what_is_asked(classes: list[str]) -> bool:
    return not _ANSWERS_TO_A_QUESTION.issuperset(map(str.casefold, classes))


def _question(texts: list[Field]) -> QuestionFields:
    lines = [f"{field.key.replace('_', ' ').capitalize()}: {field.placeholder}" for field in texts]
    asked = "How are these two related?" if texts[1:] else "Which label fits this?"
    return QuestionFields(list(texts), "\n".join(lines) + f"\n\n{asked}")

"""Signs that a drafted prompt lacks something that its rows need. Each stops the draft."""

from collections import defaultdict

from verl_assets.drafting import names, shapes
from verl_assets.drafting.draft import Draft, UnsureError, Wanted, listed
from verl_assets.drafting.fields import Field, Fields, text_of
from verl_assets.drafting.question import Question, is_never_asked, repeats, wraps

_ADVICE = "Say what the prompt holds with --prompt, whether or not it needs that."


def require_whole_prompt(
    draft: Draft, fields: Fields, question: Question, answer: Field | None = None
) -> None:
    if question.is_given:
        return
    unused = fields.without(*draft.used).every
    leaves = [field for field in unused if field.filled and not fields.children(field)]
    texts = question.texts
    doubtful = [
        field
        for field in leaves
        if _may_be_needed(field, answer)
        and not repeats(field, texts)
        and not wraps(field, question.fields[0])
    ]
    if doubtful:
        raise UnsureError(
            f"Cannot tell whether {listed(doubtful)} belongs in the prompt, or gives the answer "
            "away.",
            _ADVICE,
        )
    if answer and not question.media and _conflicts(texts, answer) > 0.3:
        raise UnsureError(
            f"Rows with the same {listed(question.fields)} have different answers, so another "
            "field must be part of the question.",
            _ADVICE,
        )


def keep_right_rows(draft: Draft, fields: Fields, answer: Field, wanted: Wanted) -> None:
    """A model's attempts come with verdicts or ratings, and not all of them are to be learned."""
    if answer.key in names.ANSWERS and answer.key not in ("answer", "answers"):
        return
    unused = Fields(fields.without(*draft.used).top, fields.size)
    if verdict := unused.named(*names.VERDICTS, test=shapes.is_verdict):
        share = sum("false" not in text_of(v).lower() for v in verdict.values) / fields.size
        condition = f"'false' not in {verdict.stored} | default('') | string | lower"
        draft.keep(condition, share, f"are marked false in {verdict.name}", always=True)
        draft.used.append(verdict)
    is_attempt = answer.key not in names.ANSWERS or answer.holds(shapes.is_prose)
    rated = unused.all_named(names.RATINGS, lambda v: shapes.is_number(v) or shapes.is_verdict(v))
    rated = [f for f in rated if is_attempt or (f.key == "label" and _is_binary(f))]
    if rated and not (wanted.kind or wanted.answer):
        raise UnsureError(
            f"{listed(rated)} seems to rate `{answer.name}`, so some rows may be bad examples.",
            "To take them all, give --kind. Then keep the good ones with `source.where`.",
        )


def _is_binary(field: Field) -> bool:
    return field.holds(lambda value: shapes.is_verdict(value) or text_of(value) in ("0", "1"))


def _may_be_needed(field: Field, answer: Field | None) -> bool:
    if field.key.startswith(("initial_", "partial_", "prefix")) and field.share(_is_long) >= 0.3:
        return True  # the reply goes on from it
    if is_never_asked(field) or field.key == "hint":
        return False
    if field.key in names.ALWAYS_ASKED or field.path[0].casefold() in names.ALWAYS_ASKED:
        return True
    if field.holds(shapes.is_list) and answer and field.holds(lambda items: len(items) > 1):
        pairs = [(v, text_of(a)) for v, a in zip(field.values, answer.values, strict=True) if v]
        if all(_picks_from(items, given) for items, given in pairs if shapes.is_list(items)):
            return True
    return field.share(_is_long) >= 0.3


def _picks_from(items: list[object], answer: str) -> bool:
    position = shapes.whole_number(answer)
    return answer in map(text_of, items) or position in range(len(items) + 1)


def _is_long(value: object) -> bool:
    if isinstance(value, list | dict):
        return any(map(_is_long, value.values() if isinstance(value, dict) else value))
    return shapes.is_prose(value) or shapes.words(value) >= 7


def _conflicts(texts: list[str], answer: Field) -> float:
    """The share of rows whose prompt has several answers."""
    answers = defaultdict(set)
    for text, value in zip(texts, answer.values, strict=True):
        answers[text].add(text_of(value))
    return sum(len(answers[text]) > 1 for text in texts) / len(texts)

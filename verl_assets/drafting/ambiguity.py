"""Signs that a draft is a wrong guess. Each stops it.

The chief one is a prompt that leaves out a field which the answer depends on. Every draft is held
to that, also one whose prompt the user wrote. Only `--leave-out` waives it.
"""

import re
from collections import defaultdict

from verl_assets.drafting import names, shapes
from verl_assets.drafting.draft import Draft, UnsureError, Wanted, listed
from verl_assets.drafting.fields import Field, Fields, text_of
from verl_assets.drafting.question import QuestionFields, is_never_asked, repeats, wraps
from verl_assets.formats.messages import PYTHON_REPR
from verl_assets.manifest.splits import is_held_out

_ADVICE = "Put it into --prompt, or give --leave-out FIELD if the model is not to see it."
_BEGUN_REPLIES = ("initial_", "partial_", "prefix")
_REPLY = re.compile("response|reply|output|completion|answer")
_MOST_CLASSES = 12


def require_whole_prompt(draft: Draft, fields: Fields, wanted: Wanted) -> None:
    if (question := draft.question) is None:
        return
    if printed := [f for f in draft.used if f.holds(lambda text: text.startswith(PYTHON_REPR))]:
        raise UnsureError(
            f"{listed(printed)} holds messages as Python prints them, which is not JSON.",
            "Save the table as JSON Lines or parquet.",
        )
    texts, rest = question.texts, fields.without(*draft.used, *draft.spare)
    unseen = [
        field
        for field in rest.every
        if field.filled
        and not fields.children(field)
        and not repeats(field, texts)
        and not wraps(field, question.fields[0])
    ]
    needed = [field for field in unseen if _is_needed(field, fields, question, draft.answer)]
    if needed:
        raise UnsureError(
            f"The answer seems to depend on {listed(needed)}, which the prompt leaves out.", _ADVICE
        )
    unseen = [field for field in unseen if not _is_aside(field)]
    if not question.is_given and (long := [f for f in unseen if f.share(_is_long) >= 0.3]):
        raise UnsureError(
            f"Cannot tell whether {listed(long)} belongs in the prompt, or gives the answer away.",
            _ADVICE,
        )
    is_settled = wanted.left_out or question.media or (question.is_given and not unseen)
    if draft.answer and not is_settled and _conflicts(texts, draft.answer) > 0.3:
        raise UnsureError(
            f"Rows with the same {listed(question.fields)} have different answers, so "
            f"{listed(unseen) or 'another field'} must be part of the question.",
            _ADVICE,
        )


def _is_needed(
    field: Field, fields: Fields, question: QuestionFields, answer: Field | None
) -> bool:
    is_long = field.share(_is_long) >= 0.3
    is_class = answer is not None and _is_class(answer)
    if is_long and field.key.startswith(_BEGUN_REPLIES):
        return True
    # One of `sentence1` and `sentence2`, or of the replies that a verdict picks from.
    if (series := fields.series(field)) and field.holds(shapes.is_text):
        is_picked = is_class and (not _is_aside(field) or _REPLY.search(field.key))
        return bool(is_picked) or any(other in question.fields for other in series)
    if _is_aside(field) and field.key != "db_id":
        return is_class and field.key == "evidence"
    if {field.key, field.path[0].casefold()} & names.ALWAYS_ASKED:
        return True
    mention = re.compile(rf"\b(?:the|this|these|following) {field.key.replace('_', ' ')}\b", re.I)
    if is_long and sum(map(bool, map(mention.search, question.texts))) >= fields.size / 2:
        return True
    if answer is None:
        return False
    if field.holds(lambda items: shapes.is_list(items) and len(items) > 1):
        pairs = [(v, text_of(a)) for v, a in zip(field.values, answer.values, strict=True) if v]
        if all(_picks_from(items, given) for items, given in pairs if shapes.is_list(items)):
            return True
    return is_long and (is_class or _quotes(answer, field, question.texts))


def _is_aside(field: Field) -> bool:
    """Whether its name says that it numbers, rates, describes or solves the question."""
    return is_never_asked(field) or field.key in ("hint", "idx", "index", "key", *names.RATINGS)


def _is_class(answer: Field) -> bool:
    """Whether the answers are a few values that recur, as labels and verdicts do."""
    distinct = set(map(text_of, answer.filled))
    return 1 < len(distinct) <= min(_MOST_CLASSES, len(answer.filled) / 2)


def _quotes(answer: Field, field: Field, prompts: list[str]) -> bool:
    """Whether most answers are words of the field that the prompt lacks."""
    rows = zip(map(text_of, answer.values), map(text_of, field.values), prompts, strict=True)
    firsts = [(given.partition("\n")[0], text, prompt) for given, text, prompt in rows if given]
    quoted = sum(len(given) > 2 and given in text and given not in p for given, text, p in firsts)
    return quoted > len(firsts) / 2


def _picks_from(items: list[object], answer: str) -> bool:
    position = shapes.whole_number(answer)
    is_letter = shapes.is_letter(answer)
    return is_letter or answer in map(text_of, items) or position in range(len(items) + 1)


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


def keep_right_rows(draft: Draft, fields: Fields, answer: Field, wanted: Wanted) -> None:
    """A model's attempts come with verdicts or ratings, and not all of them are to be learned."""
    if answer.key in names.ANSWERS and answer.key not in ("answer", "answers"):
        return
    unused = Fields(fields.without(*draft.used).top, fields.size)
    if verdict := unused.named(*names.VERDICTS, test=shapes.is_verdict):
        share = sum("false" not in text_of(v).lower() for v in verdict.values) / fields.size
        condition = f"'false' not in {verdict.stored} | default('') | string | lower"
        draft.filter(condition, share, f"are marked false in {verdict.name}")
        draft.used.append(verdict)
    is_attempt = answer.key not in names.ANSWERS or answer.holds(shapes.is_prose)
    rated = unused.all_named(names.RATINGS, lambda v: shapes.is_number(v) or shapes.is_verdict(v))
    rated = [f for f in rated if is_attempt or (f.key == "label" and _is_binary(f))]
    if rated and not (wanted.kind or wanted.answer):
        raise UnsureError(
            f"{listed(rated)} seems to rate `{answer.name}`, so some rows may be bad examples.",
            "To take them all, give --kind. Then keep the good ones with `source.where`.",
        )


def keep_training_rows(draft: Draft, fields: Fields) -> None:
    """One file may hold every split, with a field that tells them apart."""
    if split := Fields(fields.top, fields.size).named("split", test=shapes.is_text):
        held = sorted(filter(is_held_out, set(map(text_of, split.filled))))
        if held and (share := split.share(lambda name: text_of(name) not in held)):
            condition = f"{split.stored} | default('') | trim not in {held}"
            draft.filter(condition, share, f"have the {split.name} {' or '.join(held)}")
            draft.used.append(split)


def _is_binary(field: Field) -> bool:
    return field.holds(lambda value: shapes.is_verdict(value) or text_of(value) in ("0", "1"))

"""Reading the field that says whether each reply is right, for `review --label`."""

from typing import Any

from verl_assets.errors import DataError, RecipeError, nearest
from verl_assets.records.batch import Batch, Problems
from verl_assets.records.table import match_name
from verl_assets.records.values import is_null, parsed, to_text
from verl_assets.templates.template import field_or_template

_RIGHT = ("true", "1", "1.0", "yes", "right", "correct", "pass")
_WRONG = ("false", "0", "0.0", "-1", "-1.0", "no", "wrong", "incorrect", "fail")


def label_values(label: str, reply_fields: list[str], batch: Batch) -> list[Any]:
    """Return each record's label. Replies in `a.text` and `b.text` find `a.LABEL` and `b.LABEL`."""
    compiled, records = field_or_template(label), batch.records
    path = compiled.lone_field
    if path is None or any(match_name(n, records.names) for n in (str(path[0]), label)):
        values = compiled.evaluate(batch, problems := Problems())
        if problems:
            raise DataError(f"In the replies' label, {next(iter(problems.values())).detail}.")
        return values
    replies = [field_or_template(name).lone_field or () for name in reply_fields]
    beside = [records.values((*reply[:-1], *path)) for reply in replies]
    if all(value is None for values in beside for value in values):
        raise RecipeError(f"The replies have no field '{label}'. {nearest(label, records.names)}")
    return list(map(list, zip(*beside, strict=True)))


def verdicts(label: Any, replies: int) -> list[bool | None]:
    """Return whether each of a record's replies is right. None stands for no label."""
    labels = parsed(label)
    if not isinstance(labels, list):
        labels = [labels] * (replies if labels is None else 1)
    found = list(map(_verdict, labels))
    if replies == 1 and found[1:]:  # one for each constraint, all of which must hold
        return [False if False in found else None if None in found else True]
    if len(found) != replies:
        raise DataError(
            f"A record has {replies:,} replies, and {len(found):,} labels. Each reply needs one."
        )
    return found


def _verdict(value: Any) -> bool | None:
    text = "" if is_null(value) else to_text(value).strip().lower()
    if text and text not in _RIGHT + _WRONG:
        raise DataError(
            f"The label {text[:40]!r} is neither true nor false. A template can say which it is, "
            "as in '{{ grade >= 4 }}'."
        )
    return text in _RIGHT if text else None

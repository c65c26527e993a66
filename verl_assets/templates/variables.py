"""The variables that a template can use beside its record's fields.

The reference lists them from here, and a template can read no other entry of `verl`.
"""

from typing import NamedTuple

VERL = "verl"
RECORD = "record"


class Variable(NamedTuple):
    place: str
    """The recipe keys whose templates can use it."""
    meaning: str


_ANYWHERE = "Any template"
_AFTER_THE_ANSWER = "`extra_info`, `columns`, `tools`, `interaction` and `reward.fields`"

OF_VERL = {
    "split": Variable(_ANYWHERE, "The name of the row's split."),
    "index": Variable(_ANYWHERE, "The row's place in its source split, counted from 0."),
    "choices": Variable(
        "`prompt`",
        "The options from `reward.choices` or `reward.distractors`, one to a line, with letters.",
    ),
    "schema": Variable("`prompt`", "The `CREATE` statements of the row's `reward.database`."),
    "tools": Variable(
        "`prompt`",
        "The functions from `reward.tools`, and how to call them. If the prompt does not use it, "
        "this text goes into the system message.",
    ),
    "ground_truth": Variable(_AFTER_THE_ANSWER, "The answer, in the form that its scorer reads."),
    "data_source": Variable(_AFTER_THE_ANSWER, "The row's `data_source`."),
    "pass_rate": Variable(
        "`extra_info`, `columns`, `ability`, `curate.order` and `curate.pass_rate`",
        "The share of the row's `replies` that the reward pays.",
    ),
}

VARIABLES = {
    RECORD: Variable(
        _ANYWHERE, 'The whole record. `record["Final answer"]` reads a field of any name.'
    ),
    **{f"{VERL}.{name}": variable for name, variable in OF_VERL.items()},
}

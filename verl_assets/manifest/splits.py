"""What a split's name says of its use: which are held out, and which one is trained on."""

import re
from collections.abc import Collection

_HELD_OUT = re.compile(r"(?i)(?<![a-z])(?:test|val|dev|eval|held|holdout)")
_TRAINING = re.compile(r"(?i)(?<![a-z])train")


def is_held_out(split: str) -> bool:
    """`math_test` is. `train_dev` is not, since it may be a sample of the training rows."""
    return bool(_HELD_OUT.search(split)) and not _TRAINING.search(split)


def training_split(splits: Collection[str]) -> str | None:
    """`train`, or else the first whose name begins so, or else the first that is not held out."""
    rest = [split for split in splits if not is_held_out(split)]
    return min(rest, key=lambda s: (s != "train", not s.startswith("train")), default=None)


def split_roles(splits: Collection[str]) -> tuple[str | None, str | None]:
    """The split to train on, and the one to validate on."""
    train = training_split(splits)
    others = [split for split in splits if split != train]
    order = {"test": 0, "validation": 1}
    return train, min(others, key=lambda s: (order.get(s, 2), not is_held_out(s)), default=None)

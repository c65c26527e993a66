"""Whether one constant reply wins far more of a file's rows than chance would."""

import math
from collections import Counter

import pyarrow as pa
import pyarrow.compute as pc

from verl_assets.records.table import single
from verl_assets.schema.findings import Findings

_KEPT = 30
_LONGEST_GUESS = 200
_FEWEST_ROWS = 20
_MARGIN = 0.2


def count_answers(table: pa.Table) -> Counter[str | None]:
    """The commonest ground truths that a rule compares with. The rest are counted under None."""
    if "reward_model" not in table.column_names:
        return Counter()
    reward = single(table["reward_model"])
    truths = reward.field("ground_truth")
    if "style" in reward.type.names and reward.field("style").type == pa.string():
        truths = truths.filter(pc.not_equal(reward.field("style"), "model").fill_null(True))
    if pa.types.is_struct(truths.type) and truths.type.names == ["target"]:
        targets = truths.field("target")
        is_list = targets.type == pa.list_(pa.string())
        truths = pc.binary_join(targets, " or ") if is_list else targets
    if pa.types.is_nested(truths.type):
        return Counter()
    found = pc.value_counts(truths.drop_null())
    top = found.take(pc.array_sort_indices(found.field("counts"), order="descending")[:_KEPT])
    texts = {str(row["values"]): row["counts"] for row in top.to_pylist()}
    counts: Counter[str | None] = Counter(
        {text: count for text, count in texts.items() if 0 < len(text) <= _LONGEST_GUESS}
    )
    counts[None] = len(truths) - counts.total()
    return counts


def flag_guessable(findings: Findings) -> None:
    """Chance is one in as many answers as the file has, and at most a half."""
    counts, rows = findings.answers, findings.answers.total()
    named = [(answer, count) for answer, count in counts.most_common() if answer is not None]
    if rows < _FEWEST_ROWS or not named or named[0][0].startswith("{"):  # JSON describes a task
        return
    (answer, count), chance = named[0], 1 / max(len(named), 2)
    if count / rows > chance + max(_MARGIN, 4 * math.sqrt(chance * (1 - chance) / rows)):
        words = (
            f"the constant reply {answer[:40]!r} wins {count / rows:.0%} of the rows",
            "The model can earn that without reading the prompt.",
            "Balance the answers with `source.where`, or shuffle with `reward.distractors`.",
        )
        findings.add(False, "guessable", words, count=count)

"""The rows of an RL table, as the arguments of a reward and as what a trial needs to know."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from verl_assets.records.table import single
from verl_assets.records.values import to_text
from verl_assets.rewards.audit.asked import names_a_format, other_formats_asked
from verl_assets.rewards.audit.function import RewardFunction
from verl_assets.rewards.audit.grader import Case
from verl_assets.rewards.audit.traits import RewardTraits, RowFacts
from verl_assets.rewards.questions import last_user_messages

SAMPLED_ROWS = 200


def cases_of(table: pa.Table, function: RewardFunction) -> list[Case]:
    """The arguments that verl would pass for each row, less the reply."""
    return _cases(table, function.reads_extra_info)


def _cases(table: pa.Table, with_info: bool) -> list[Case]:
    truths = single(table["reward_model"]).field("ground_truth").to_pylist()
    has_info = with_info and "extra_info" in table.column_names
    infos = single(table["extra_info"]).to_pylist() if has_info else [{}] * len(truths)
    return [
        {"data_source": source, "ground_truth": truth, "extra_info": info}
        for source, truth, info in zip(table["data_source"].to_pylist(), truths, infos, strict=True)
    ]


def sample_ranks(indexes: np.ndarray, split: str = "") -> np.ndarray:
    """The rows of lowest rank are the sample. A row's rank does not depend on the other rows."""
    ranks = indexes.astype(np.uint64) + np.uint64(xxhash.xxh3_64_intdigest(split.encode()))
    for factor in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):  # the mixing of SplitMix64
        ranks = (ranks ^ (ranks >> np.uint64(31))) * np.uint64(factor)
    return ranks


@dataclass(frozen=True)
class AuditedRow:
    case: Case
    facts: RowFacts


@dataclass(frozen=True)
class AuditedTable:
    table: pa.Table
    traits: RewardTraits
    given: Mapping[str, list[Any]] = field(default_factory=dict)
    """Each row's `solution`, `wrong` and `worked`, where the source has them."""

    def formats_asked(self) -> np.ndarray:
        known = self.traits.formats if self.traits.knows_format else ()
        return other_formats_asked(single(self.table["prompt"]), known)

    def rows(self, at: np.ndarray, asked: np.ndarray, *, with_info: bool) -> list[AuditedRow]:
        """Those at some positions. `asked` is what `formats_asked` gave."""
        names = ["data_source", "reward_model", *["extra_info"] * with_info]
        table = self.table.select([name for name in names if name in self.table.column_names])
        rows = []
        for case, position in zip(_cases(table.take(at), with_info), at.tolist(), strict=True):
            given: Any = {name: _text(values[position]) for name, values in self.given.items()}
            facts = RowFacts(case["ground_truth"], **given, asked=int(asked[position]))
            rows.append(AuditedRow(case, facts))
        return rows

    def group_keys(self, at: np.ndarray, asked: np.ndarray) -> list[tuple[str, str, int]]:
        """What the rows of a group share. Unlike its number, that holds in any table."""
        columns = (
            self.table["data_source"],
            single(self.table["reward_model"]).field("ground_truth"),
        )
        return list(
            zip(*(c.take(at).to_pylist() for c in columns), asked[at].tolist(), strict=True)
        )

    def sample_rows(self) -> list[AuditedRow]:
        """All the rows, with what the cheats are made from."""
        at, prompts = np.arange(len(self.table)), single(self.table["prompt"])
        rows = self.rows(at, self.formats_asked(), with_info=self.traits.reads_extra_info)
        shared: Any = {
            "has_tools": "extra_info.need_tools_kwargs" in self.table.flatten().column_names,
            "names_a_format": names_a_format(prompts),
        }
        return [
            AuditedRow(row.case, row.facts._replace(question=question, **shared))
            for row, question in zip(rows, last_user_messages(prompts).to_pylist(), strict=True)
        ]

    def groups(self, asked: np.ndarray) -> np.ndarray:
        """A number for each row, shared by those with one answer. It is -1 for a row that differs.

        Our scorers read the question only to refuse a copy of it, so it does not set a row apart
        unless it holds the answer.
        """
        traits, truths = self.traits, single(self.table["reward_model"]).field("ground_truth")
        is_ours = not (traits.is_own or traits.has_own_terms)
        reads_more = not (is_ours and traits.scorer.plain_answers) or traits.scorer.extra_info
        if self.given or truths.type != pa.string() or (traits.reads_extra_info and reads_more):
            return np.full(len(truths), -1)
        groups = asked.copy()
        for column in (single(self.table["data_source"]), truths):
            coded = pc.dictionary_encode(column, null_encoding="encode")
            groups = groups * len(coded.dictionary) + coded.indices.to_numpy()
        if traits.reads_extra_info:
            groups[self._holding_their_answer(truths)] = -1
        return groups

    def _holding_their_answer(self, truths: pa.Array) -> list[int]:
        is_formula = pc.invert(pc.match_substring_regex(truths, r"^-?[\w.]*$")).fill_null(False)
        at = np.flatnonzero(is_formula.to_numpy(zero_copy_only=False))
        if not len(at):
            return []
        questions = last_user_messages(single(self.table["prompt"]).take(at))
        texts = (pc.replace_substring(each, " ", "") for each in (truths.take(at), questions))
        rows = zip(at.tolist(), *(each.to_pylist() for each in texts), strict=True)
        return [position for position, truth, question in rows if truth in question]


def _text(value: Any) -> str | None:
    return None if value in (None, "") else to_text(value)

"""Checking one batch of a file's rows, as a build writes it or as `check` reads it."""

import functools
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from verl_assets.checks.guessable import count_answers
from verl_assets.checks.warning_rules import GROUND_TRUTH, warning_rules
from verl_assets.compare.token_counts import IMAGES_NOTE, LengthLimit
from verl_assets.formats.base import Format
from verl_assets.formats.kinds import media_kinds
from verl_assets.records.batch import positions_by_value
from verl_assets.records.table import single
from verl_assets.records.values import shorten, to_json
from verl_assets.rewards.audit.findings import add_doubts
from verl_assets.schema.findings import Findings
from verl_assets.schema.rules import is_ruled
from verl_assets.schema.schemas import Schema, violations
from verl_assets.schema.types import conversation_column
from verl_assets.scorers import routed_scorer
from verl_assets.scorers.base import Scorer

DOUBTS = "audit_warnings"
"""The rewarded stage's column with what the audit doubts of a row, where it doubts any."""


@dataclass(frozen=True)
class RowCheck:
    format: Format
    declared: Scorer | None = None
    """The scorer that one of our own exports names."""
    has_own_reward: bool = False
    """Whether a reward.py takes the place of verl's scorers."""
    foreign: pa.Schema | None = None
    """That of a file which was not made just now, and so may have other types or broken media."""
    length: LengthLimit | None = None
    folder: str = ""
    """Where that file is."""

    def scorer_for(self, source: str) -> Scorer | None:
        return self.declared or (None if self.has_own_reward else routed_scorer(source))

    @functools.cached_property
    def schema(self) -> Schema:
        rules = [*self.format.rules(self.scorer_for), *warning_rules()]
        if self.declared and self.declared.compares_values:
            rules = [rule for rule in rules if rule.code != "suspicious_answer"]
        media = {kind.name: replace(kind.exported_column, required=False) for kind in media_kinds()}
        columns = {**self.format.columns, **media}
        if self.foreign is not None:
            for kind in media_kinds():
                rules += kind.file_rules(self.foreign, self.folder)
            columns = {}
        about = "Every exported row has the columns, types and values that verl needs."
        return Schema("verl_schema", about, columns, rules)

    def __call__(
        self, table: pa.Table, doubts: pa.Array | None = None
    ) -> tuple[Findings, set[str], np.ndarray]:
        """Findings by position, the scorers that verl would use, and the rows with no error."""
        findings, sound = Findings(), np.ones(len(table), bool)
        names = set(table.column_names)
        for violation in violations(self.schema, table) if names else ():
            rule, at = violation.rule, violation.positions
            words = rule.fault, rule.effect, rule.fix
            findings.add(
                rule.fatal, rule.code, words, at, example=_example(table, at[0], rule.code)
            )
            sound[at] &= not rule.fatal
        rows, findings.answers = np.flatnonzero(sound), count_answers(table)
        add_doubts(findings, doubts, np.arange(len(table)))
        used = self._routing(table, findings) if {"data_source", "reward_model"} <= names else set()
        if self.length and (name := conversation_column(names)) in names:
            self._length(self.length, table.filter(sound), name, rows, findings)
        return findings, used, rows

    def _routing(self, table: pa.Table, findings: Findings) -> set[str]:
        used: set[str] = set()
        if self.has_own_reward:
            return used
        ruled = is_ruled(table.select(["reward_model"]).flatten(), "reward_model.style")
        is_by_rule = ruled.to_numpy(zero_copy_only=False)
        for source, rows in positions_by_value(single(table["data_source"])).items():
            routed = routed_scorer(source)
            if routed and self.declared in (None, routed):
                used.add(routed.name)
                continue
            words = (
                f"verl has no scorer for the data_source {shorten(source, 80)!r}"
                if routed is None
                else f"the rows of {source!r} were not made for verl's own scorer",
                "Without a reward function or model of your own, verl fails once training begins.",
                "Set reward.custom_reward_function.path, or use a data_source that verl knows.",
            )
            findings.add(False, "unknown_data_source", words, rows[is_by_rule[rows]].tolist())
        return used

    def _length(
        self, limit: LengthLimit, table: pa.Table, name: str, rows: np.ndarray, findings: Findings
    ) -> None:
        for at, error in limit.problems(single(table[name])).items():
            if too_long := error.reason == "prompt_too_long":
                words = (
                    f"the prompt is over {limit.limit:,} tokens",
                    "verl drops the row with data.filter_overlong_prompts, and may raise without.",
                    "Raise data.max_prompt_length, or set `curate.max_prompt_tokens`.",
                )
            else:
                words = "the chat template refuses it", "verl raises.", "Mend the messages."
            findings.add(not too_long, error.reason, words, [int(rows[at])], example=error.detail)
        if "images" in table.column_names:
            words = "prompt lengths are too low", IMAGES_NOTE, "Leave room for the images."
            findings.add(False, "image_tokens", words, count=len(table))


def _example(table: pa.Table, position: int, code: str) -> str:
    row = table.slice(position, 1).flatten().to_pylist()[0]
    about_answer = GROUND_TRUTH in row and ("answer" in code or "ground_truth" in code)
    keys = ("data_source", GROUND_TRUTH) if about_answer else ("data_source", "messages", "prompt")
    return to_json(shorten({key: row[key] for key in keys if key in row}, 80, 3))

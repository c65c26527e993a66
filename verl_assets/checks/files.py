"""Checking one whole file."""

import functools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from verl_assets.checks.audited import FileAudit
from verl_assets.checks.guessable import flag_guessable
from verl_assets.checks.rows import RowCheck
from verl_assets.checks.statements import doubt_of, prompt_faults
from verl_assets.compare.chat_template import ChatTemplate
from verl_assets.compare.fingerprints import (
    INDEX,
    POSITION,
    RunWriter,
    SortedHashFile,
    fingerprints,
    indexes,
)
from verl_assets.compare.token_counts import LengthLimit, load_tokenizer
from verl_assets.engine.local import Engine
from verl_assets.formats.kinds import format_of_file
from verl_assets.records.arrow_files import parquet_tables, plain_type
from verl_assets.records.batch import positions_by_value
from verl_assets.records.table import single
from verl_assets.rewards.audit.findings import Candidate, lowest_ranked
from verl_assets.rewards.audit.function import RewardFunction
from verl_assets.schema.columns import usable_columns
from verl_assets.schema.findings import Findings
from verl_assets.schema.types import scoring_of
from verl_assets.scorers import scorers
from verl_assets.settings import absolute
from verl_assets.sources.readers.columnar import invalid_rows
from verl_assets.usercode import capture

_VERLS_OWN = "from verl.utils.reward_score import default_compute_score as compute_score\n"


@dataclass(frozen=True)
class CheckOptions:
    reward: str | None = None
    reply: str | None = None
    trainer_python: str = ""
    tokenizer: str | None = None
    max_prompt_tokens: int = 512

    def opens_thinking(self) -> bool:
        """Whether the tokenizer's chat template writes `<think>` before each reply."""
        if not self.tokenizer:
            return False
        return ChatTemplate(load_tokenizer(self.tokenizer).get_chat_template()).opens_thinking

    def function(self) -> RewardFunction | None:
        if self.reward:
            named = f"{self.reward}:compute_score" if self.reward.endswith(".py") else self.reward
            code = capture(absolute(named), "--reward")
            file = Path(code.folder, f"{code.module}.py")
            return RewardFunction(
                file.read_text(encoding="utf-8", errors="replace"),
                reads_extra_info=code.may_read("extra_info", 3),
                timeout=60,
                trainer_python=self.trainer_python,
                is_own=True,
                path=str(file),
                name=code.name,
            )
        if not self.trainer_python:
            return None
        return RewardFunction(
            _VERLS_OWN,
            is_verls=True,
            reads_extra_info=False,
            timeout=60,
            trainer_python=self.trainer_python,
        )


@dataclass
class Inspected:
    findings: Findings
    kind: str = ""
    rows: int = 0
    schema: pa.Schema = field(default_factory=lambda: pa.schema([]))
    runs: list[SortedHashFile] = field(default_factory=list)
    answers_conflict: bool = False
    has_index: bool = False
    scorers: set[str] = field(default_factory=set)


def inspect_file(
    path: Path,
    has_reward: bool,
    result: Inspected,
    options: CheckOptions,
    engine: Engine,
    runs: RunWriter,
) -> None:
    findings, function, limit = result.findings, options.function(), options.max_prompt_tokens
    with pq.ParquetFile(path) as file:
        schema, metadata = file.schema_arrow, file.metadata
    kind, scoring = format_of_file(schema.names), scoring_of(schema)
    result.schema, result.rows, result.kind = schema, metadata.num_rows, kind.name
    result.answers_conflict = kind.answers_conflict
    columns = usable_columns(schema, kind.required(schema.names), result.rows, findings)
    is_complete = not any(finding.is_error for finding in findings.found.values())
    is_own_function = bool(function and not function.is_verls)
    ships_reward = has_reward and scoring is not None and not is_own_function
    check = RowCheck(
        kind,
        declared=scorers().get(str((scoring or {}).get("scorer"))),
        has_own_reward=is_own_function or ships_reward,
        foreign=schema,
        folder=str(path.parent),
        length=LengthLimit(options.tokenizer, limit) if options.tokenizer else None,
    )
    _layout(metadata, findings)
    if re.search(rb'"_type": ?"(?:List|Json)"', (schema.metadata or {}).get(b"huggingface", b"")):
        words = (
            "it declares features that `datasets` 3.6 does not know, such as List",
            "verl cannot open it with a `datasets` before 4.",
            "Upgrade `datasets` for the trainer, or write the file without that metadata.",
        )
        findings.add(False, "new_features", words, count=result.rows)
    readable = [name for name in columns if not _has_parts(schema.field(name).type)]
    if is_complete and readable != columns:
        words = (
            "messages are lists of parts",
            "verl accepts them.",
            "Their content was not checked.",
        )
        findings.add(False, "not_checked", words, count=result.rows)
    audit = None
    if function and is_complete and {"data_source", "reward_model", "prompt"} <= {*readable}:
        audit = FileAudit(function, check.declared, options.reply, options.opens_thinking())
        audit = audit if audit.can_run(findings, result.rows) else None
    sample: list[Candidate] = []
    has_index = _has_index(path, schema)
    check_table = functools.partial(_check_table, check, audit, readable, has_index)
    for checked in engine.map(check_table, _with_first_rows(parquet_tables(path))):
        findings.extend(checked.findings)
        runs.add(findings.file, checked.first_row, checked.prints)
        result.scorers |= checked.scorers
        sample = lowest_ranked([*sample, *checked.candidates])
    if audit:
        audit.try_sample(sample, findings, result.rows)
    flag_guessable(findings)
    result.runs, result.has_index = runs.close(), has_index


def _has_index(path: Path, schema: pa.Schema) -> bool:
    """Whether `extra_info.index` can name its rows. Some scripts give every row the same one."""
    info = schema.field("extra_info").type if schema.names.count("extra_info") == 1 else pa.null()
    if "index" not in getattr(info, "names", ()) or not pa.types.is_integer(info["index"].type):
        return False
    with pq.ParquetFile(path) as file:
        stated = pc.struct_field(file.read(["extra_info.index"])["extra_info"], ["index"])
    bounds = pc.min_max(stated).as_py()
    return not stated.null_count and (len(stated) == 1 or bounds["min"] != bounds["max"])


def _with_first_rows(tables: Iterable[pa.Table]) -> Iterator[tuple[int, pa.Table]]:
    first = 0
    for table in tables:
        yield first, table
        first += len(table)


def _has_parts(kind: pa.DataType) -> bool:
    item = getattr(plain_type(kind), "value_type", None)
    return "content" in getattr(item, "names", ()) and item["content"].type != pa.string()  # type: ignore[index]


@dataclass
class _CheckedTable:
    first_row: int
    findings: Findings
    """By each row's index, or where it has none by its position in the file."""
    scorers: set[str]
    prints: np.ndarray | None
    candidates: list[Candidate]


def _check_table(
    check: RowCheck,
    audit: FileAudit | None,
    columns: list[str],
    has_index: bool,
    placed: tuple[int, pa.Table],
) -> _CheckedTable:
    first_row, table = placed
    size, invalid = len(table), invalid_rows(table)
    rows = np.setdiff1d(np.arange(size), invalid)
    numbers = indexes(table) if has_index else first_row + np.arange(size)
    table = table.select(columns)
    table = table.cast(pa.schema([(f.name, plain_type(f.type)) for f in table.schema]))
    table = table.take(rows) if invalid and columns else table
    has_prompt = not {"prompt", "messages"}.isdisjoint(columns)
    (findings, used, sound), prints = check(table), fingerprints(table) if has_prompt else None
    findings.renumber(numbers[rows])
    if prints is not None:
        prints[POSITION], prints[INDEX] = rows, numbers[rows]
    words = "some text is not valid UTF-8", "verl raises.", "Write the text again as UTF-8."
    findings.add(True, "invalid_text", words, numbers[invalid].tolist())
    if {"data_source", "reward_model", "prompt"} <= {*columns} and len(sound):
        _read_prompts(
            check,
            table.take(sound) if len(sound) < len(table) else table,
            numbers[rows[sound]],
            findings,
        )
    candidates = []
    if audit and len(sound):
        candidates = audit.screen(table.take(sound), numbers[rows[sound]], findings)
    return _CheckedTable(first_row, findings, used, prints, candidates)


def _read_prompts(
    check: RowCheck, table: pa.Table, numbers: np.ndarray, findings: Findings
) -> None:
    for source, here in positions_by_value(single(table["data_source"])).items():
        if (scorer := check.scorer_for(source)) and scorer.runs_code:
            rows = table.take(here)
            truths = single(rows["reward_model"]).field("ground_truth")
            for at, fault in prompt_faults(scorer, truths, single(rows["prompt"])):
                # A checker makes such a row gradable, and the file does not say if there is one.
                if not (fault.rejects and check.has_own_reward):
                    findings.add(False, fault.code, doubt_of(fault)[1:], [int(numbers[here[at]])])


def _layout(metadata: pq.FileMetaData, findings: Findings) -> None:
    if not metadata.num_rows:
        findings.add(
            True, "no_rows", ("it has no rows", "verl fails to load it.", "Fill it."), count=1
        )
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        chunks = map(group.column, range(group.num_columns))
        if any("." in c.path_in_schema and c.total_uncompressed_size > 2**31 for c in chunks):
            words = (
                "a row group holds over 2 GiB in one nested field",
                "verl fails to load it.",
                "Write it with a smaller row_group_size.",
            )
            findings.add(True, "row_group_too_large", words, count=group.num_rows)

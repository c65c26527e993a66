"""Checking the files that verl will load together: each one, and then each against the others."""

import itertools
import tempfile
from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa

from verl_assets.checks.files import CheckOptions, Inspected, inspect_file
from verl_assets.checks.repeats import Compared, find_repeats
from verl_assets.compare.fingerprints import (
    RunWriter,
)
from verl_assets.engine.local import open_engine
from verl_assets.errors import RecipeError
from verl_assets.manifest.model import REWARD
from verl_assets.masking import redact
from verl_assets.schema.columns import conflicts
from verl_assets.schema.findings import Finding, Findings, errors_first
from verl_assets.settings import absolute
from verl_assets.storage.store import open_store


def inspect_files(files: Sequence[str], options: CheckOptions) -> list[Finding]:
    inspected = []
    with open_engine("local") as engine, tempfile.TemporaryDirectory() as scratch:
        for file in dict.fromkeys(files):
            inspected.append(result := Inspected(Findings(redact(file))))
            path, has_reward = _local(file, Path(scratch, "file"))
            try:
                inspect_file(path, has_reward, result, options, engine, RunWriter(Path(scratch)))
            except (OSError, pa.ArrowException, UnicodeDecodeError) as error:
                words = (
                    f"it is cut off, damaged or not parquet ({str(error).splitlines()[0][:200]})",
                    "verl fails to load it.",
                    "Copy or write it again.",
                )
                result.findings.add(True, "unreadable", words, count=1)
        files_read = [
            Compared(r.findings.file, [r.findings], r.answers_conflict) for r in inspected
        ]
        find_repeats(files_read, [run for result in inspected for run in result.runs], engine)
    for one, other in itertools.combinations(inspected, 2):
        _compare(one, other)
    _mixed_shapes(inspected)
    for result in (result for result in inspected if not result.has_index):
        for finding in (finding for finding in result.findings.found.values() if finding.rows):
            finding.fix += " The file has no usable index, so rows are counted from 0."
    return errors_first(result.findings for result in inspected)


def _local(file: str, scratch: Path) -> tuple[Path, bool]:
    """And whether a reward.py lies beside it."""
    folder, _, name = absolute(file).rpartition("/")
    store = open_store(folder or "/")
    if (item := store.stat(name)) is None or item.is_folder:
        raise RecipeError(
            f"{file} is not a file. Name each parquet file, as in data/gsm8k/*.parquet."
        )
    return store.local_copy(name, scratch), store.stat(REWARD) is not None


def _compare(one: Inspected, other: Inspected) -> None:
    name = other.findings.file
    if one.kind == other.kind == "rl":
        for conflict in conflicts(one.schema, other.schema):
            words = (
                f"{conflict} in {name}",
                "verl cannot load the two together.",
                "Give it one type.",
            )
            one.findings.add(True, "incompatible_files", words, count=one.rows)
        for lacks, has in ((one, other), (other, one)):
            if "agent_name" in {*has.schema.names} - {*lacks.schema.names}:
                words = (
                    f"it has no `agent_name`, and {has.findings.file} has",
                    'Loaded together, its rollouts fail with "Agent loop None not registered".',
                    "Combine them with a `mix:` recipe, or set `agent_name: single_turn_agent`.",
                )
                lacks.findings.add(True, "agent_mismatch", words, count=lacks.rows)


def _mixed_shapes(inspected: list[Inspected]) -> None:
    used = {name for result in inspected for name in result.scorers}
    for result in inspected:
        if "math_dapo" in result.scorers and len(used) > 1:
            words = (
                "math_dapo gives a mapping and -1 or 1, and the other scorers a number from 0 to 1",
                "Validation over both fails, and the rewards are not comparable.",
                "Combine them with a `mix:` recipe.",
            )
            result.findings.add(False, "mixed_rewards", words, count=result.rows)

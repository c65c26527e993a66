"""`rehearse`: printing what the model will see, the scores and the problems."""

import json
import os
import re
from collections.abc import Sequence
from typing import Any

from verl_assets.cli.check import show_findings
from verl_assets.cli.terminal import say, table
from verl_assets.errors import RecipeError
from verl_assets.rehearsal.process import CouldNotRunError, TrainerProcess
from verl_assets.rehearsal.run import Options, Rehearsal, rehearse
from verl_assets.settings import Settings
from verl_assets.trainer.overrides import job_lines

_SHOWN_CHARACTERS = 2400
_SHOWN_ROWS = 24
_OVERRIDE = re.compile(r"[+~]{0,2}[\w.]+=")


def rehearse_exports(words: Sequence[str], settings: Settings, as_json: bool, **given: Any) -> bool:
    """Returns whether there was no problem."""
    overrides = [word for word in words if _OVERRIDE.match(word) and not os.path.exists(word)]
    if not (exports := [word for word in words if word not in overrides]):
        raise RecipeError("Name an export to rehearse: its folder, or its recipe.")
    if not settings.model:
        raise RecipeError("Name the model to train with --model, or set VERL_ASSETS_MODEL.")
    options = Options(settings.model, overrides=overrides, **given)
    try:
        with TrainerProcess(settings.trainer_python) as trainer:
            result = rehearse(exports, options, trainer, settings)
    except CouldNotRunError as error:
        if as_json:
            say(json.dumps({**Rehearsal([]).as_json(), "ok": False, "error": str(error)}))
        raise
    if as_json:
        say(json.dumps(result.as_json()))
    else:
        show_rehearsal(result)
    return result.ok


def show_rehearsal(result: Rehearsal) -> None:
    if rows := [row for row in result.rows if row["prompt"] is not None]:
        _show_first(rows[0])
        _show_scores(rows)
    if result.settings:
        say("\n".join(job_lines(result.settings, result.needs)))
    for file in dict.fromkeys(finding.file for finding in result.findings):
        say(file, bold=True)
        show_findings([finding for finding in result.findings if finding.file == file])
    errors = sum(finding.is_error for finding in result.findings)
    ran = f"Rehearsed {len(result.rows):,} rows in verl {result.verl_version}."
    batches = "" if result.batches is None else f" Batches in an epoch: {result.batches:,}."
    counts = f"Problems: {errors}. Warnings: {len(result.findings) - errors}."
    say(f"\n{ran + batches if result.verl_version else 'Nothing was rehearsed.'} {counts}")


def _show_first(row: dict[str, Any]) -> None:
    marks = ", with the trained text in \u27e6 \u27e7" if "\u27e6" in row["prompt"] else ""
    say(f"What the model sees of row {row['row']}{marks}:", bold=True)
    _quote(row["prompt"])
    for reply in row["replies"]:
        if reply.get("result") is not None:
            say(f"\nAfter its call to {reply['tool']}:", bold=True)
            _quote(reply["result"])


def _quote(text: str) -> None:
    if len(text) > _SHOWN_CHARACTERS:
        half = _SHOWN_CHARACTERS // 2
        text = f"{text[:half]}\n[{len(text) - 2 * half:,} characters left out]\n{text[-half:]}"
    for line in text.rstrip("\n").split("\n"):
        say(f"  | {line}")


def _show_scores(rows: list[dict[str, Any]]) -> None:
    kinds = list(dict.fromkeys(reply["kind"] for row in rows for reply in row["replies"]))
    if not kinds:
        say(f"\nThe longest row has {max(row['tokens'] for row in rows):,} tokens.")
        return

    def best(row: dict[str, Any], kind: str) -> str:
        scores = [
            r["score"] for r in row["replies"] if r["kind"] == kind and r["score"] is not None
        ]
        return f"{max(scores):.3g}" if scores else "-"

    lines: list[Sequence[object]] = [("file", "row", "data_source", "tokens", *kinds)]
    for row in rows[:_SHOWN_ROWS]:
        known = row["file"].rpartition("/")[2], row["row"], row["data_source"], row["tokens"]
        lines.append((*known, *(best(row, kind) for kind in kinds)))
    say("\nScores of the scripted replies:", bold=True)
    table(lines, "  ")
    if len(rows) > _SHOWN_ROWS:
        say(f"  and {len(rows) - _SHOWN_ROWS:,} more rows, which --json lists")

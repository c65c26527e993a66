"""`rehearse`: printing what the model will see, the scores and the problems."""

import json
from collections.abc import Sequence
from typing import Any

from verl_assets.cli.check import show_findings
from verl_assets.cli.launch import exports_and_overrides, show_remarks
from verl_assets.cli.terminal import say, table
from verl_assets.errors import UserError
from verl_assets.rehearsal.process import TrainerProcess
from verl_assets.rehearsal.run import Rehearsal, RehearsalRequest, rehearse
from verl_assets.settings import Settings

_SHOWN_CHARACTERS = 2400
_SHOWN_ROWS = 24


def rehearse_exports(words: Sequence[str], settings: Settings, as_json: bool, **given: Any) -> bool:
    """Return whether there was no problem."""
    exports, overrides = exports_and_overrides(words)
    request = RehearsalRequest(settings.model, overrides, **given)
    try:
        with TrainerProcess(settings.trainer_python) as trainer:
            result = rehearse(exports, request, trainer, settings)
    except UserError as error:
        if as_json:
            say(json.dumps({**Rehearsal([]).as_json(), "ok": False, "error": str(error)}))
        raise
    if as_json:
        if result.command:
            show_remarks(result.command, as_json)
        say(json.dumps(result.as_json()))
    else:
        show_rehearsal(result)
    return result.ok


def show_rehearsal(result: Rehearsal) -> None:
    if rows := [row for row in result.rows if row["prompt"] is not None]:
        _show_first(rows[0])
        _show_functions(rows[:_SHOWN_ROWS])
        _show_scores(rows)
    if result.command:
        say("\nThe command that was rehearsed:", bold=True)
        show_remarks(result.command)
        say(str(result.command))
    say()
    for file in dict.fromkeys(finding.file for finding in result.findings):
        say(file, bold=True)
        show_findings([finding for finding in result.findings if finding.file == file])
    errors = sum(finding.is_error for finding in result.findings)
    ran = f"Rehearsed {len(result.rows):,} rows in verl {result.verl_version}."
    batches = "" if result.batches is None else f" Batches in an epoch: {result.batches:,}."
    counts = f"Problems: {errors}. Warnings: {len(result.findings) - errors}."
    say(
        "\n" * bool(result.findings)
        + f"{ran + batches if result.verl_version else 'Nothing was rehearsed.'} {counts}"
    )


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


def _show_functions(rows: list[dict[str, Any]]) -> None:
    lines = [
        (_file(row), row["row"], ", ".join(row["functions"])) for row in rows if row["functions"]
    ]
    if lines:
        say("\nThe functions that the model sees in each row:", bold=True)
        table([("file", "row", "functions"), *lines], "  ")


def _file(row: dict[str, Any]) -> str:
    return str(row["file"]).rpartition("/")[2]


def _show_scores(rows: list[dict[str, Any]]) -> None:
    replies = [reply for row in rows for reply in row["replies"]]
    if not replies:
        say(f"\nThe longest row has {max(row['tokens'] for row in rows):,} tokens.")
        return
    names = list(dict.fromkeys(["score", *(key for reply in replies for key in reply["values"])]))
    lines: list[Sequence[object]] = [("file", "row", "data_source", "tokens", "reply", *names)]
    for row in rows[:_SHOWN_ROWS]:
        known = _file(row), row["row"], row["data_source"], row["tokens"]
        for kind in dict.fromkeys(reply["kind"] for reply in row["replies"]):
            # A right answer is tried in each format that the reward may expect.
            tried = [reply for reply in row["replies"] if reply["kind"] == kind]
            best = max(tried, key=lambda reply: (reply["score"] is not None, reply["score"] or 0))
            values = {**best["values"], "score": best["score"]}
            lines.append((*known, kind, *(_cell(values.get(name)) for name in names)))
    say("\nThe reward's results for the scripted replies:", bold=True)
    table(lines, "  ")
    if len(rows) > _SHOWN_ROWS:
        say(f"  and {len(rows) - _SHOWN_ROWS:,} more rows, which --json lists")


def _cell(value: Any) -> str:
    if isinstance(value, int | float):
        return f"{value:.3g}"
    return "-" if value is None else " ".join(str(value).split())[:24]

"""`check`: printing the findings."""

import json
from collections.abc import Sequence

import msgspec

from verl_assets.checks.files import CheckOptions
from verl_assets.checks.together import inspect_files
from verl_assets.cli.terminal import say
from verl_assets.masking import redact
from verl_assets.schema.findings import Finding


def check_files(files: Sequence[str], options: CheckOptions, as_json: bool) -> bool:
    """Returns whether there was no error."""
    findings = inspect_files(files, options)
    errors = sum(finding.is_error for finding in findings)
    if as_json:
        listed = msgspec.to_builtins([finding.listed() for finding in findings])
        say(json.dumps({"ok": not errors, "findings": listed}))
        return not errors
    for file in dict.fromkeys(map(redact, files)):
        found = [finding for finding in findings if finding.file == file]
        say(f"{file}{'' if found else ': nothing found'}", bold=True)
        show_findings(found)
    say(f"\nErrors: {errors}. Warnings: {len(findings) - errors}.")
    if not (options.reward or options.trainer_python):
        say("The reward audit was not run: pass --trainer-python or --reward.")
    if not options.tokenizer:
        say("Prompt length was not checked: pass --tokenizer.")
    return not errors


def show_findings(findings: Sequence[Finding]) -> None:
    for finding in findings:
        say(f"  {finding.severity} {finding.code} ({finding.count:,}): {finding.fault}")
        more = ", ..." if finding.count > 8 else ""
        rows = ", ".join(map(str, finding.rows[:8])) + more if finding.rows else ""
        details = {
            "rows": rows,
            "first": finding.example,
            "verl": finding.effect,
            "fix": finding.fix,
        }
        for label, text in details.items():
            if text:
                say(f"    {label}: {text}")

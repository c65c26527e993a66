"""Sentences about a version's decisions, leaks and suspects, for every place that shows them."""

import os
import shlex

from verl_assets.manifest.model import Manifest
from verl_assets.manifest.splits import is_held_out, training_split
from verl_assets.records.review import Suspect

_DECIDED = {"answer": "corrected", "keep": "kept", "drop": "dropped"}
_LEAKS = {"leak": "copied", "leak_paraphrase": "reworded", "leak_variant": "similar"}


def decisions(manifest: Manifest) -> str:
    """Count the decisions of the labels file that the version follows."""
    counts = [f"{manifest.labels[k]:,} {_DECIDED[k]}" for k in _DECIDED if k in manifest.labels]
    if not counts and (file := manifest.recipe.get("labels")):  # its name may be mistyped
        return (
            f"Labels: none, since {os.path.basename(file)} is missing or has none for these rows."
        )
    return f"Labels: {', '.join(counts)}." if counts else ""


def leak_count(manifest: Manifest) -> int:
    """Count the training rows that copy or reword an evaluation row, whether kept or removed."""
    found = _removed(manifest), manifest.flagged
    return sum(counts.get(reason, 0) for counts in found for reason in ("leak", "leak_paraphrase"))


def leaks_compared(manifest: Manifest) -> str:
    """Say which rows were compared with which, how closely, and what was found."""
    curate = manifest.recipe.get("curate", {})
    trained = training_split(manifest.splits)
    others = [name for name in manifest.splits if name != trained]
    compares_all = curate.get("leaks") or "mix" in manifest.recipe
    held = [name for name in others if compares_all or is_held_out(name)]
    held += [os.path.basename(name.rstrip("/")) for name in curate.get("against", ())]
    if trained is None:
        return "Leaks: nothing was compared, since there is no training split."
    if others and not held:
        return (
            "Leaks: nothing was compared, since no split is named as a held-out one. "
            f"`curate: {{leaks: drop}}` compares {trained} with {', '.join(others)}."
        )
    if not held:
        return "Leaks: nothing was compared, since there is no other split and no `curate.against`."
    found = [
        f"{counts[reason]:,} {word} row{'s' * (counts[reason] != 1)} {fate}"
        for counts, fate in (
            (_removed(manifest), "removed"),
            (manifest.flagged, "kept and flagged"),
        )
        for reason, word in _LEAKS.items()
        if reason in counts
    ]
    sought = "copies and rewordings" if curate.get("leaks") else "copies only"
    said = f"Leaks: {trained} was compared with {', '.join(held)}, for {sought}: "
    said += f"{', '.join(found) or 'none found'}."
    if not curate.get("leaks"):
        return f"{said} `curate: {{leaks: drop}}` also finds rewordings."
    is_kept = manifest.flagged.keys() & {"leak", "leak_paraphrase"}
    return f"{said} Read them in report.html; `leaks: drop` removes them." if is_kept else said


def suspects(manifest: Manifest) -> str:
    """Count the suspect ground truths, and say what to do about them."""
    if not (manifest.review and (count := manifest.review.suspected)):
        return ""
    return (
        f"Suspect ground truths: {count:,}. Read them in report.html, and decide each with "
        f"`verl-assets label {manifest.name} SPLIT:INDEX`."
    )


def label_commands(recipe: str, suspect: Suspect) -> list[str]:
    """Return the commands that correct, keep and drop a suspect row."""
    why = ["--why", f"{suspect.agree} of {suspect.replies} replies agree"]
    choices = ["--answer", suspect.answer, *why], ["--keep"], ["--drop"]
    return [row_command("label", recipe, suspect.split, suspect.index, *each) for each in choices]


def row_command(command: str, recipe: str, split: str, index: int, *options: str) -> str:
    """Return the shell line that runs `show` or `label` on one row."""
    return shlex.join(["verl-assets", command, recipe, f"{split}:{index}", *options])


def _removed(manifest: Manifest) -> dict[str, int]:
    trained = training_split(manifest.splits)
    return manifest.splits[trained].reasons if trained else {}

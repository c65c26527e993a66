"""What a build says when it is done."""

from collections.abc import Sequence

from verl_assets.cli.terminal import say, table
from verl_assets.execution.runner import Built
from verl_assets.manifest import statements
from verl_assets.manifest.model import DATASET, FLAGGED, REJECTED, REPORT, REWARD, TOOLS, Manifest
from verl_assets.manifest.paths import shipped_code
from verl_assets.masking import redact
from verl_assets.schema.findings import ListedFinding
from verl_assets.trainer.launch_line import launch_line
from verl_assets.trainer.overrides import job_lines

_MAX_FINDINGS = 20


def summarise(built: Built, *, in_full: bool = True) -> None:
    """Print what a build made. Without `in_full`, as for a mix's part, only counts and notes."""
    build, first = built.build, built.exports[0]
    manifest = first.manifest
    unchanged = " (unchanged)" if built.is_unchanged else ""
    trial = "trial " * manifest.trial
    say(f"{build.name}: {trial}version {manifest.version}{unchanged}", bold=True)
    rows: list[Sequence[object]] = [("split", "rows in", "added", "set aside", "rows out", "")]
    for name, split in manifest.splits.items():
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in split.reasons.items())
        aside = split.rejected + split.filtered
        rows.append((name, split.rows_in, split.rows_added, aside, split.rows_out, reasons))
    table(rows, "  ")
    for note in _notes(manifest, built.is_unchanged):
        say(f"  {note}")
    if not in_full:
        if build.source:
            kept = f"--source {redact(build.source)}"
            say(f"  It keeps {kept} from its last build. Build it by name to drop that.")
        say()
        return
    listed = [REJECTED] if manifest.files[REJECTED].bytes else []
    others = [name for name in (FLAGGED, REWARD, TOOLS, DATASET, REPORT) if name in manifest.files]
    for url in [export.path for export in built.exports] if trial else build.destinations:
        say(f"\nPublished to {url}")
        for name in (*list(manifest.parquet_files())[:8], *listed, *others):
            say(f"  {url}/{name}")
    for line in first.kept_source_lines(build.destinations[0]):
        say(line)
    # verl loads data from anywhere, and code only from a local path.
    code = {key: manifest.verl[key] for key in shipped_code(manifest)}
    say("\n".join(job_lines(built.exports[-1].settings | code, manifest.needs)))
    if command := launch_line(manifest, build.settings.model):
        say(f"For the whole command that trains on it:\n  {command}")


def finding_line(finding: ListedFinding) -> str:
    more = ", ..." if finding.count > 8 else ""
    rows = f", rows {', '.join(map(str, finding.rows[:8]))}{more}" if finding.rows else ""
    where = f"{finding.count:,} in {finding.file}{rows}"
    return f"{finding.severity.capitalize()} {finding.code} ({where}): {finding.message}"


def _notes(manifest: Manifest, is_unchanged: bool) -> list[str]:
    notes = list(manifest.notes)
    if manifest.audit:
        notes.append(f"Reward audit: {manifest.audit}")
    if manifest.review:
        notes.append(f"{manifest.review.headline} `verl-assets review` has more.")
    said = statements.suspects, statements.decisions, statements.leaks_compared
    notes += filter(None, (statement(manifest) for statement in said))
    notes += map(finding_line, manifest.findings[:_MAX_FINDINGS])
    if (more := len(manifest.findings) - _MAX_FINDINGS) > 0:
        notes.append(f"The manifest lists {more:,} more findings.")
    notes += [f"{count:,} rows are flagged as {why}." for why, count in manifest.flagged.items()]
    if manifest.changes and not is_unchanged:
        changes = (manifest.changes.splits or {}).items()
        notes += [f"Since the last version, in {split}: {change}." for split, change in changes]
    if manifest.requires:
        notes.append(f"The trainer also needs: {', '.join(manifest.requires)}.")
    return notes

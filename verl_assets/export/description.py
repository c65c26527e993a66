"""The manifest of a new version, and its name."""

import datetime
from importlib import metadata
from pathlib import Path

import msgspec

from verl_assets.checks.guessable import flag_guessable
from verl_assets.checks.repeats import Compared, find_repeats
from verl_assets.digests import digest, file_sha256
from verl_assets.engine.local import Engine
from verl_assets.export.job import job_of
from verl_assets.export.kept_source import copy_kept
from verl_assets.export.provenance import input_hashes, write_provenance
from verl_assets.export.rows import Written
from verl_assets.export.shipping import ship_code
from verl_assets.formats.base import OPTIONAL
from verl_assets.formats.kinds import format_for
from verl_assets.manifest.model import (
    DATASET,
    AuditCounts,
    File,
    Ledger,
    Manifest,
    Need,
    RewardRange,
)
from verl_assets.manifest.splits import training_split
from verl_assets.masking import redact, redact_values
from verl_assets.recipe.paths import without_folders
from verl_assets.recipe.source import ORIGIN_KEYS
from verl_assets.records.ledger import Counts, add_counts
from verl_assets.schema.findings import errors_first
from verl_assets.shipped.packing import shipped
from verl_assets.stages.audited import audit_report
from verl_assets.stages.build import Build
from verl_assets.stages.dataset import Dataset
from verl_assets.stages.labels import decision_counts
from verl_assets.stages.last_source import source_override

_DATASETS = "verl_assets.formats.shipped.dataset"
_TRIAL = "This is a trial of the first {:,} rows of each split. It replaces no full export."
_NOT_IN_THE_NAME = ("generator_version", "created_at", "source_override", "model", "notes")
_NEED_OUR_DATASET = {*OPTIONAL, "videos", "audios"}


def describe(
    build: Build,
    rows: Dataset,
    written: Written,
    counts: dict[str, Counts],
    folder: Path,
    engine: Engine,
) -> Manifest:
    """Also writes the files that go with the rows: the trainer's code, and any kept source."""
    recipe, function, tallies = build.recipe, build.reward_function, written.tallies
    shipping = ship_code(build, folder, tallies.profile)
    if recipe.kind != "preference" and tallies.survey.columns & _NEED_OUR_DATASET:
        (folder / DATASET).write_text(shipped(_DATASETS), encoding="utf-8")
    files = dict(written.files)
    for name, split in copy_kept(build, folder).items():
        files[name] = _measured(folder / name, split, counts[split].rows_in)
    others = {f.relative_to(folder).as_posix(): f for f in sorted(folder.rglob("*")) if f.is_file()}
    files |= {name: _measured(file) for name, file in others.items() if name not in files}
    for findings in written.findings.values():
        flag_guessable(findings)
    for split in counts:  # the sample's findings go with each split's first file
        for name in [name for name, file in written.files.items() if file.split == split][:1]:
            audit_report(rows, build).add_to(written.findings[name], split)
    duplicates, overlap = _repeats(build, written, list(counts), engine)
    notes = [note.format(count=count) for note, count in tallies.notes.items()]
    job = job_of(build, files, tallies.survey)
    manifest = Manifest(
        generator_version=metadata.version("verl-assets"),
        name=build.name,
        version="",
        created_at=datetime.datetime.now(datetime.UTC).isoformat(),
        kind=recipe.kind,
        trial=bool(build.limit),
        source=build.snapshot.pin,
        source_override=source_override(build),
        model=build.settings.model,
        recipe=redact_values(build.recipe.model_dump(mode="json", exclude_defaults=True)),
        files=files,
        splits={s: msgspec.convert(c, Ledger, from_attributes=True) for s, c in counts.items()},
        duplicates=duplicates,
        overlap=overlap,
        flagged=dict(tallies.flagged),
        labels=decision_counts(rows),
        data_sources=dict(tallies.profile.data_sources),
        reward=_reward(build, written),
        routes=shipping.routes,
        side_files=shipping.side_files,
        audit=_audit(build, rows),
        review=rows.summary.review,
        findings=[finding.listed() for finding in errors_first(written.findings.values())],
        requires=sorted(
            {
                *(function.requires if function and recipe.kind == "rl" else ()),
                *build.toolbox.libraries,
            }
        ),
        verl=job.verl,
        needs=[Need(*need) for need in job.needs.items()],
        notes=[*build.snapshot.notes, *rows.notes, *notes, *shipping.notes, *job.notes],
    )
    if manifest.trial:
        manifest.notes.insert(0, _TRIAL.format(build.limit))
    manifest.notes = list(map(redact, manifest.notes))
    manifest.version = _version(manifest)
    return manifest


def _version(manifest: Manifest) -> str:
    """A digest of every file and of what the manifest says of them, less times and places."""
    said = dict(manifest)
    for key in (*_NOT_IN_THE_NAME, "source", "recipe"):
        del said[key]
    recipe = {k: v for k, v in manifest.recipe.items() if k not in ("description", "refresh")}
    recipe["source"] = {k: v for k, v in recipe.get("source", {}).items() if k not in ORIGIN_KEYS}
    read = {split: list(files.values()) for split, files in manifest.source["files"].items()}
    return digest(said, without_folders(recipe), read)


def add_provenance(manifest: Manifest, build: Build, rows: Dataset, folder: Path) -> None:
    """After the version is named, since these name places on this machine and change no row."""
    manifest.inputs = input_hashes(build, rows)
    written = write_provenance(build, manifest, folder)
    manifest.provenance = {name: _measured(folder / name) for name in written}


def _measured(file: Path, split: str | None = None, rows: int | None = None) -> File:
    return File(split=split, rows=rows, bytes=file.stat().st_size, sha256=file_sha256(file))


def _repeats(
    build: Build, written: Written, splits: list[str], engine: Engine
) -> tuple[dict[str, int], dict[str, int]]:
    """Exact duplicates in each split, and training rows whose prompt is in another."""
    trained = training_split(splits)
    groups = [
        Compared(
            split,
            [written.findings[name] for name, file in written.files.items() if file.split == split],
            format_for(build.recipe).answers_conflict,
            copies_are_meant=True,
        )
        for split in sorted(splits, key=lambda split: split != trained)
    ]
    tally = find_repeats(groups, written.runs, engine)
    duplicates = {split: tally["duplicate", split, split] for split in splits}
    return duplicates, {s: tally["overlap", trained or "", s] for s in splits if s != trained}


def _reward(build: Build, written: Written) -> RewardRange | None:
    if (reward := build.recipe.reward) is None or build.recipe.kind != "rl":
        return None
    is_verls = build.reward_function and build.reward_function.is_verls
    truths = [row["reward_model"]["ground_truth"] for row in written.tallies.profile.samples]
    return RewardRange(
        reward.scorer,
        reward.resolved_scorer.data_sources[0] if is_verls else None,
        all(isinstance(truth, str) for truth in truths),
        reward.resolved_scorer.lowest,
        reward.full_reward,
    )


def _audit(build: Build, rows: Dataset) -> AuditCounts | None:
    if (parts := build.snapshot.parts) and build.recipe.kind == "rl":
        whole = AuditCounts({}, "These are the counts of the parts' own audits.")
        for audit in filter(None, (part.manifest.audit for part in parts.values())):
            add_counts(whole.rows, audit.rows)
            add_counts(whole.evidence, audit.evidence)
        return whole
    return audit_report(rows, build).counts

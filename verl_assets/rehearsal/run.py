"""One rehearsal, from exports to findings."""

import json
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import msgspec

from verl_assets.errors import RecipeError
from verl_assets.manifest import keys
from verl_assets.manifest.model import Manifest, Need, version_folder
from verl_assets.manifest.published import PublishedVersion
from verl_assets.records.values import parsed
from verl_assets.rehearsal.diagnosis import Diagnosis, ScriptedRow
from verl_assets.rehearsal.process import CouldNotRunError, TrainerProcess
from verl_assets.rehearsal.sample import SampledRow, sample
from verl_assets.rehearsal.script import Scoring, wants_thinking
from verl_assets.schema.findings import Finding
from verl_assets.settings import Settings, absolute
from verl_assets.trainer.command import Command
from verl_assets.trainer.joint import sources_of
from verl_assets.trainer.launch import Launch, LaunchRequest, prepare

_SIDES = {"train": keys.TRAIN_FILES, "val": keys.VAL_FILES}
_SCRIPTED_RIGHT = 2


@dataclass(frozen=True)
class RehearsalRequest(LaunchRequest):
    dump: str | None = None
    """A folder to keep verl's dumps in: `rollouts/1.jsonl` and `validation/0.jsonl`."""
    timeout: float | None = None
    """Seconds in which no rollout ends, after which those left count as hung."""


@dataclass
class Rehearsal:
    findings: list[Finding]
    command: Command | None = None
    """What `launch` prints. It is None where `launch` refuses."""
    settings: dict[str, Any] = field(default_factory=dict)
    """The command's settings, before the user's own."""
    needs: list[Need] = field(default_factory=list)
    verl_version: str = ""
    batches: int | None = None
    rows: list[dict[str, Any]] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        return not any(finding.is_error for finding in self.findings)

    def as_json(self) -> dict[str, Any]:
        return {
            "ok": self.ok,
            "ran": bool(self.verl_version),
            "verl_version": self.verl_version,
            **(self.command or {"command": None, "env": {}}),
            "settings": self.settings,
            "needs": msgspec.to_builtins(self.needs),
            "batches": self.batches,
            "rows": self.rows,
            "findings": msgspec.to_builtins([finding.listed() for finding in self.findings]),
        }


def rehearse(
    references: Sequence[str],
    request: RehearsalRequest,
    trainer: TrainerProcess,
    settings: Settings,
) -> Rehearsal:
    manifests = [
        PublishedVersion.named(str(reference), settings).manifest for reference in references
    ]
    launch = prepare(manifests, request, settings, trainer.interpreter)
    plan, diagnosis = launch.plan, Diagnosis(launch.exports)
    if plan.given.keys() & _SIDES.values():
        raise RecipeError("A rehearsal takes its files from the exports: name those instead.")
    diagnosis.review_launch(launch)
    if not plan.settings:  # the exports cannot go into one job
        return Rehearsal(diagnosis.findings)
    with tempfile.TemporaryDirectory(prefix="verl-assets-") as folder:
        order = _worker_request(launch, request, diagnosis)
        seen = trainer.observe({**order, "dump": absolute(request.dump or folder)}, Path(folder))
    if seen["step"] == "model":
        raise CouldNotRunError(f"verl cannot load {request.model}: {seen.get('error')}")
    diagnosis.judge(seen)
    is_refused = plan.obstacles or plan.unmet or launch.kind == "preference"
    return Rehearsal(
        diagnosis.findings,
        None if is_refused else launch.command({finding.code for finding in diagnosis.findings}),
        plan.settings,
        [Need(*need) for need in plan.needs.items()],
        trainer.verl_version,
        diagnosis.batches,
        diagnosis.rows,
    )


def _worker_request(
    launch: Launch, request: RehearsalRequest, diagnosis: Diagnosis
) -> dict[str, Any]:
    """Return what the worker is to do: the command's arguments, and each sampled row's script."""
    plan = launch.plan
    files = {
        side: [(each, file) for each in sources_of(key, launch.exports) for file in each.files(key)]
        for side, key in _SIDES.items()
    }
    lacking = {key.lstrip("+") for key in plan.unmet} - {keys.SANDBOX}
    has_reward = not any(key.startswith("reward.") for key in lacking)
    if not has_reward:  # that is a finding already, and all but the reward can still be tried
        kept = {k: v for k, v in plan.settings.items() if not k.lstrip("+").startswith("reward.")}
        plan = replace(plan, settings=kept)
    asks_served_judge = plan.value(keys.REWARD_MODEL) and plan.value(keys.REWARD_PATH)
    writer = _ScriptWriter(launch, has_reward and not asks_served_judge)
    for side in _SIDES:
        diagnosis.cases[side] = writer.cases(sample(files[side]))
    slowest = max((scoring.scorer.timeout for scoring in writer.scorings.values()), default=0)
    return {
        "kind": launch.kind,
        "model": plan.value(keys.SFT_MODEL),
        "overrides": plan.arguments(),
        "files": {side: [str(file) for _, file in files[side]] for side in _SIDES if files[side]},
        "timeout": request.timeout or max(60, slowest),
        **{side: [case.request() for case in diagnosis.cases[side].values()] for side in _SIDES},
    }


@dataclass
class _ScriptWriter:
    """Gives each sampled row its script."""

    launch: Launch
    has_reward: bool
    scorings: dict[tuple[str, str], Scoring] = field(default_factory=dict)

    def cases(self, rows: list[SampledRow]) -> dict[int, ScriptedRow]:
        cases = list(map(self._case if self.launch.kind == "rl" else ScriptedRow, rows))
        # The first rows may have no right reply, where later ones have.
        winnable = [case for case in cases if case.script and case.script.right]
        if not any(case.row.always for case in winnable):
            for case in winnable[:_SCRIPTED_RIGHT]:
                case.row.always = True
        return {case.row.position: case for case in cases}

    def _case(self, row: SampledRow) -> ScriptedRow:
        values, manifest = row.values, row.export.manifest
        info, is_mixed = values.get("extra_info") or {}, "mix" in manifest.recipe
        key = manifest.path, values["data_source"] if is_mixed else ""
        if key not in self.scorings:
            self.scorings[key] = (
                _part_scoring(manifest, info.get("origin", {}), values["data_source"])
                if is_mixed
                else Scoring.of(manifest)
            )
        scoring, truth = self.scorings[key], values["reward_model"]["ground_truth"]
        if is_mixed and scoring.scorer.form != "text":  # a mix stores these as JSON text
            truth = parsed(truth)
        script = scoring.script(truth, json.loads(info["origin_info"]) if is_mixed else info)
        script = script.as_written_by(self.launch.policy.template, scoring.wants_thinking)
        # An export asks for a sandbox only if its reward would run code unconfined without one.
        is_exposed = keys.SANDBOX in self.launch.plan.unmet and not scoring.may_run_tests
        is_safe = not (is_exposed and scoring.runs_tests)
        return ScriptedRow(row, scoring, script, self.has_reward and is_safe)


def _part_scoring(mix: Manifest, origin: dict[str, Any], data_source: str) -> Scoring:
    """A mix's parts were published beside it, and their manifests say how they are scored."""
    root = mix.path.rsplit("/", 3)[0]
    folder = f"{root}/{origin['recipe']}/{version_folder(origin['version'])}"
    if (part := PublishedVersion.find(folder)) is None:
        return Scoring.guessed(data_source)
    scoring = Scoring.of(part.manifest)
    scoring = replace(scoring, wants_thinking=scoring.wants_thinking or wants_thinking(mix))
    is_scaled = mix.recipe["mix"].get("rewards", "scaled") == "scaled"
    return replace(scoring, full=1.0) if is_scaled else scoring

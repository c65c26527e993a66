"""One rehearsal, from exports to findings."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import msgspec

from verl_assets.errors import RecipeError
from verl_assets.manifest import keys
from verl_assets.manifest.model import Need
from verl_assets.manifest.published import PublishedVersion
from verl_assets.rehearsal.diagnosis import Diagnosis
from verl_assets.rehearsal.process import CouldNotRunError, TrainerProcess
from verl_assets.rehearsal.sample import sample
from verl_assets.rehearsal.scripted_rows import ScriptWriter
from verl_assets.schema.findings import Finding
from verl_assets.settings import Settings, absolute
from verl_assets.trainer.command import Command
from verl_assets.trainer.joint import sources_of
from verl_assets.trainer.launch import Launch, LaunchRequest, prepare

_SIDES = {"train": keys.TRAIN_FILES, "val": keys.VAL_FILES}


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
    writer = ScriptWriter(launch, has_reward and not asks_served_judge)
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

"""One rehearsal, from exports to findings."""

import json
import os
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import msgspec

from verl_assets.errors import RecipeError
from verl_assets.manifest import keys
from verl_assets.manifest.model import Manifest, Need
from verl_assets.manifest.published import Export
from verl_assets.records.values import parsed
from verl_assets.rehearsal.joint import joint_settings, obstacles, sources_of
from verl_assets.rehearsal.process import CouldNotRunError, TrainerProcess
from verl_assets.rehearsal.sample import Row, sample
from verl_assets.rehearsal.script import Scoring
from verl_assets.rehearsal.subject import Subject
from verl_assets.rehearsal.verdict import Case, Verdict
from verl_assets.schema.findings import Finding
from verl_assets.settings import Settings, absolute
from verl_assets.trainer.overrides import hydra_overrides

_SIDES = {"train": keys.TRAIN_FILES, "val": keys.VAL_FILES}
_SCRIPTED_RIGHT = 2


@dataclass(frozen=True)
class Options:
    model: str
    overrides: Sequence[str] = ()
    """Further settings, as Hydra takes them."""
    dump: str | None = None
    """A folder to keep verl's dumps in: `rollouts/1.jsonl` and `validation/0.jsonl`."""
    timeout: float | None = None
    """Seconds in which no rollout ends, after which those left count as hung."""


@dataclass
class Rehearsal:
    findings: list[Finding]
    settings: dict[str, Any] = field(default_factory=dict)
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
            "settings": self.settings,
            "needs": msgspec.to_builtins(self.needs),
            "batches": self.batches,
            "rows": self.rows,
            "findings": msgspec.to_builtins([finding.listed() for finding in self.findings]),
        }


def rehearse(
    references: Sequence[str], options: Options, trainer: TrainerProcess, settings: Settings
) -> Rehearsal:
    with tempfile.TemporaryDirectory(prefix="verl-assets-") as folder:
        scratch = Path(folder)
        opened = [Subject.open(str(reference), settings, scratch) for reference in references]
        exports = list({export.manifest.path: export for export in opened}.values())
        verdict = Verdict(exports)
        for code, reason in obstacles(exports):
            verdict.needs_mix(code, reason)
        if verdict.findings:
            return Rehearsal(verdict.findings)
        request = _request(exports, options, verdict)
        request["dump"] = absolute(options.dump) if options.dump else folder
        seen = trainer.observe(request, scratch)
    if seen["step"] == "model":
        raise CouldNotRunError(f"verl cannot load {options.model}: {seen.get('error')}")
    verdict.judge(seen)
    needs = [Need(*need) for need in _needs(exports).items()]
    ran = trainer.verl_version, verdict.batches, verdict.rows
    return Rehearsal(verdict.findings, joint_settings(exports), needs, *ran)


def _needs(exports: list[Subject]) -> dict[str, str]:
    return {key: why for export in exports for key, why in export.needs.items()}


def _request(exports: list[Subject], options: Options, verdict: Verdict) -> dict[str, Any]:
    given = {override.partition("=")[0].lstrip("+") for override in options.overrides}
    if given & set(_SIDES.values()):
        raise RecipeError("A rehearsal takes its files from the exports: name those instead.")
    local = [export.local for export in exports]
    unmet = {key: why for key, why in _needs(local).items() if not _is_given(key, given)}
    verdict.unmet(unmet)

    settings = joint_settings(local)
    files = {
        side: [(export, file) for export in sources_of(key, exports) for file in export.files(key)]
        for side, key in _SIDES.items()
    }
    for side, other in (("train", "val"), ("val", "train")):
        if not files[side] and (exports[0].manifest.kind == "rl" or side == "train"):
            verdict.missing_split(_SIDES[side])
            settings[_SIDES[side]], files[side] = settings.get(_SIDES[other]), files[other]

    has_reward = not any(key.startswith("reward.") for key in unmet.keys() - {keys.SANDBOX})
    if not has_reward:
        settings = {k: v for k, v in settings.items() if not k.lstrip("+").startswith("reward.")}
    kind, model = exports[0].manifest.kind, options.model
    model = os.path.abspath(model) if os.path.isdir(model) else model
    machine: dict[str, Any] = {"model.path": model}
    if kind == "rl":
        machine = {
            "actor_rollout_ref.model.path": model,
            "actor_rollout_ref.rollout.name": "vllm",
            "trainer.n_gpus_per_node": 1,
        }
    casting = _Casting(has_reward, keys.SANDBOX in given)
    for side in _SIDES:
        verdict.cases[side] = casting.cases(sample(files[side]))
    slowest = max((scoring.scorer.timeout for scoring in casting.scorings.values()), default=0)
    return {
        "kind": kind,
        "model": model,
        "overrides": [*hydra_overrides(settings | machine), *options.overrides],
        "files": {side: [str(file) for _, file in files[side]] for side in _SIDES if files[side]},
        "timeout": options.timeout or max(60, slowest),
        **{side: [case.request() for case in verdict.cases[side].values()] for side in _SIDES},
    }


def _is_given(key: str, given: set[str]) -> bool:
    is_exported = key.startswith(keys.VARIABLE) and key.removeprefix(keys.VARIABLE) in os.environ
    return is_exported or key.lstrip("+") in given


@dataclass
class _Casting:
    """Gives each sampled row its script."""

    has_reward: bool
    has_sandbox: bool
    scorings: dict[tuple[str, str], Scoring] = field(default_factory=dict)

    def cases(self, rows: list[Row]) -> dict[int, Case]:
        cases = [self._case(row) if row.export.manifest.kind == "rl" else Case(row) for row in rows]
        # The first rows may have no right reply, where later ones have.
        winnable = [case for case in cases if case.script and case.script.right]
        if not any(case.row.always for case in winnable):
            for case in winnable[:_SCRIPTED_RIGHT]:
                case.row.always = True
        return {case.row.position: case for case in cases}

    def _case(self, row: Row) -> Case:
        values = row.values
        origin = (values.get("extra_info") or {}).get("origin", {})
        is_mixed = "mix" in row.export.manifest.recipe
        key = row.export.manifest.path, values["data_source"] if is_mixed else ""
        if key not in self.scorings:
            self.scorings[key] = (
                _part_scoring(row.export.manifest, origin, values["data_source"])
                if is_mixed
                else Scoring.of(row.export.manifest)
            )
        scoring, truth = self.scorings[key], values["reward_model"]["ground_truth"]
        if is_mixed and scoring.scorer.form != "text":  # a mix stores these as JSON text
            truth = parsed(truth)
        info = values.get("extra_info") or {}
        script = scoring.script(truth, json.loads(info["origin_info"]) if is_mixed else info)
        is_safe = self.has_sandbox or scoring.may_run_tests or not scoring.runs_tests
        return Case(row, scoring, script, self.has_reward and is_safe)


def _part_scoring(mix: Manifest, origin: dict[str, Any], data_source: str) -> Scoring:
    """A mix's parts were published beside it, and their manifests say how they are scored."""
    root = mix.path.rsplit("/", 3)[0]
    if (part := Export.find(f"{root}/{origin['recipe']}/versions/{origin['version']}")) is None:
        return Scoring.guessed(data_source)
    scoring = Scoring.of(part.manifest)
    is_scaled = mix.recipe["mix"].get("rewards", "scaled") == "scaled"
    return replace(scoring, full=1.0) if is_scaled else scoring

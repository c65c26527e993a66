"""Each sampled row with its script, and with what is known of the reward that scores it."""

import json
from dataclasses import dataclass, field, replace
from typing import Any

from verl_assets.manifest import keys
from verl_assets.manifest.model import Manifest, version_folder
from verl_assets.manifest.published import PublishedVersion
from verl_assets.records.values import parsed
from verl_assets.rehearsal.sample import SampledRow
from verl_assets.rehearsal.script import Scoring, Script, wants_thinking
from verl_assets.trainer.launch import Launch

_SCRIPTED_RIGHT = 2


@dataclass
class ScriptedRow:
    row: SampledRow
    scoring: Scoring | None = None
    script: Script | None = None
    scored: bool = False

    def request(self) -> dict[str, Any]:
        known = {"position": self.row.position, "always": self.row.always, "scored": self.scored}
        if (script := self.script) is None:
            return known
        answer = (script.answer or "1")[:200]
        return {**known, "answer": answer, "right": script.right, "wrong": script.wrong}

    @property
    def file(self) -> str:
        return f"{self.row.export.manifest.path}/{self.row.file.name}"


@dataclass
class ScriptWriter:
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

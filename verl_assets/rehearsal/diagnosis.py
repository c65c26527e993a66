"""From what the worker saw to findings. verl logs most faults and carries on, so each is sought."""

import itertools
import math
import re
import signal
from collections.abc import Sequence
from typing import Any

from verl_assets.manifest import keys
from verl_assets.masking import redact
from verl_assets.rehearsal.problems import PROBLEMS, code_of
from verl_assets.rehearsal.row_report import row_report
from verl_assets.rehearsal.scripted_rows import ScriptedRow
from verl_assets.rehearsal.worker.record import REFUSED, Limits, ScriptedRollout, Seen
from verl_assets.schema.findings import Finding, Findings
from verl_assets.shipped.results import accuracy
from verl_assets.trainer.interpreter import TRL_FAULT
from verl_assets.trainer.launch import Launch
from verl_assets.trainer.local_export import LocalExport
from verl_assets.trainer.releases import todays_key


class Diagnosis:
    def __init__(self, exports: Sequence[LocalExport]) -> None:
        self.cases: dict[str, dict[int, ScriptedRow]] = {}
        self.batches: int | None = None
        self.rows: list[dict[str, Any]] = []
        self._exports = exports
        self._by_file: dict[str, Findings] = {}
        self._said: set[tuple[str, str, str, int | None]] = set()
        self._unmet: dict[str, str] = {}
        self._limits: Limits = {}
        self._sandbox_error = ""

    @property
    def findings(self) -> list[Finding]:
        found = [f for findings in self._by_file.values() for f in findings.found.values()]
        return sorted(found, key=lambda finding: not finding.is_error)

    def review_launch(self, launch: Launch) -> None:
        """Report what `launch` would refuse, the keys that verl ignores, and an unusable trl."""
        plan, self._unmet = launch.plan, launch.plan.unmet
        for code, message in plan.obstacles:
            fault, _, rest = message.removesuffix(".").partition(". ")
            self._add(code, fault, words=("`launch` refuses this job.", rest and f"{rest}."))
        for key, why in plan.unmet.items():
            words = why, f"Add {key}=... to the end of this command, and of `launch`."
            self._add("missing_setting", f"{key} is not set", words=words)
        for key, instead in plan.ignored.items():
            fault = f"verl {plan.release.version} accepts {key} and ignores it"
            words = instead, "Correct it in any script of your own."
            self._add("ignored_setting", fault, None, todays_key(key) != key, words=words)
        if launch.interpreter.has_unusable_trl and launch.kind != "preference":
            self._add("unusable_trl", TRL_FAULT)

    def judge(self, seen: Seen) -> None:
        self._limits = seen.get("limits", {})
        if "invalid" in seen:
            self._add("bad_settings", "verl refuses the settings", example=seen["invalid"])
        self._sandbox_error = seen.get("sandbox_error", "")
        if self._sandbox_error:
            self._add("sandbox_failed", "calls to the sandbox fail", example=self._sandbox_error)
        self._batches(seen)
        for side, tokens in seen["tokens"].items():
            for position, count in tokens.items():
                if self._limits["prompt"] < count < REFUSED:
                    self._too_long(self.cases[side][int(position)], f"it has {count:,} tokens")
        for (side, position), group in itertools.groupby(
            seen["rollouts"], lambda rollout: (rollout["side"], rollout["position"])
        ):
            self._row(self.cases[side][position], list(group))
        self._ending(seen)
        self._omissions(seen)

    def _add(
        self,
        code: str,
        fault: str,
        case: ScriptedRow | None = None,
        is_error: bool = True,
        *,
        example: str = "",
        words: tuple[str, str] | None = None,
    ) -> None:
        file = case.file if case else ", ".join(export.manifest.path for export in self._exports)
        if (key := (file, code, fault, case.row.index if case else None)) in self._said:
            return
        self._said.add(key)
        self._by_file.setdefault(file, Findings(file)).add(
            is_error,
            code,
            (fault, *(words or PROBLEMS[code])),
            [case.row.index] if case else [],
            count=1,
            example=redact(example),
        )

    def _batches(self, seen: Seen) -> None:
        if "rows" not in seen or "batch" not in self._limits:
            return
        most, batch = self._limits["max_rows"], self._limits["batch"]
        rows = min(seen["rows"], most) if most > 0 else seen["rows"]
        self.batches = rows // batch
        if not self.batches:
            self._add("no_batch", f"the {rows:,} training rows do not fill a batch of {batch:,}")

    def _too_long(self, case: ScriptedRow, example: str) -> None:
        code = "prompt_dropped" if self._limits["filter"] else "prompt_cut"
        fault = f"the prompt does not fit in {self._limits['prompt']:,} tokens"
        self._add(code, fault, case, example=example)

    def _row(self, case: ScriptedRow, rollouts: list[ScriptedRollout]) -> None:
        for rollout in rollouts:
            if rollout.get("step") == "filter":
                self._too_long(case, "verl's filter dropped it")
            elif "error" in rollout:
                self._failure(case, rollout)
            elif rollout.get("step") == "done":
                (self._rollout if case.script else self._dialogue)(case, rollout)
        if case.script:
            self._scores(case, [a for a in rollouts if a.get("step") == "done" and a["scored"]])
        row = row_report(case, rollouts)
        if case.script and row["prompt"] and len(row["functions"]) < len(case.script.functions):
            fault = "the prompt, as the chat template writes it, lacks some of the row's functions"
            words = "The model cannot know what to call.", "Show `{{ verl.tools }}` in the prompt."
            self._add("tools_not_shown", fault, case, words=words)
        if not any((r["file"], r["row"]) == (row["file"], row["row"]) for r in self.rows):
            self.rows.append(row)

    def _failure(self, case: ScriptedRow, rollout: ScriptedRollout) -> None:
        step, error = rollout["step"], rollout["error"]
        code, fault = code_of(step, error), "verl raises on the row"
        if step == "result":
            fault, error = "verl cannot use the reward's result", f"{rollout['result']}: {error}"
        elif code in ("sandbox_failed", "service_failed"):
            fault = "a reply could not be scored, which says nothing of its row"
        elif step == "reward":
            fault = "scoring a reply raises"
        is_accepted = code == "chat_template_error" and self._limits["ignores_mismatch"]
        if code == "chat_template_error":
            fault, error = "the messages, rendered one by one, differ from the whole dialogue", ""
        self._add(code, fault, case, not is_accepted, example=error)

    def _dialogue(self, case: ScriptedRow, rollout: ScriptedRollout) -> None:
        size = rollout["tokens"]
        limits = {
            keys.SFT_LENGTH: self._limits.get("length"),
            keys.SFT_TOKENS_PER_GPU: self._limits.get("per_gpu"),
        }
        for key, limit in limits.items():
            if limit and size > limit:
                fault = f"the row is over {key}, which is {limit:,}"
                self._add("row_too_long", fault, case, example=f"it has {size:,} tokens")
        if rollout.get("trained_tokens") == 0:
            self._add("no_response", "no token is trained on", case)

    def _rollout(self, case: ScriptedRow, rollout: ScriptedRollout) -> None:
        limits, warnings = self._limits, rollout.get("warnings", [])
        if cut := [text for text in warnings if "left-truncating" in text]:
            self._too_long(case, cut[0])
        if (size := rollout["tokens"] - rollout["prompt_tokens"]) > limits["response"]:
            fault = f"a scripted reply is over {limits['response']:,} tokens"
            self._add("reply_cut", fault, case, example=f"it has {size:,}")
        if rollout["prompt_tokens"] + limits["response"] > (limits["per_gpu"] or math.inf):
            self._add("row_too_long", f"a full rollout is over {keys.TOKENS_PER_GPU}", case)
        if rollout["reply"] == "tool":
            self._tool(case, rollout, warnings)

    def _tool(self, case: ScriptedRow, rollout: ScriptedRollout, warnings: list[str]) -> None:
        name = rollout["tool"]
        failures = [text for text in warnings if text.startswith("Error executing tool")]
        variables = [k.removeprefix(keys.VARIABLE) for k in self._unmet if keys.VARIABLE in k]
        if any(text.startswith("Unknown function") for text in warnings):
            if keys.OWN_TOOLS not in self._unmet:
                self._add("unknown_tool", f"verl has no tool `{name}`", case)
        elif failures:
            if not any(f"{variable} is not set" in failures[0] for variable in variables):
                self._add("tool_failed", f"the tool `{name}` raises", case, example=failures[0])
        elif len(rollout["shown"]) < 2:
            how = f"the loop {rollout['loop']} and the parser {self._limits['tool_format']}"
            fault = f"a call to `{name}` is not answered, with {how}"
            self._add("tool_not_called", fault, case)
        elif not re.search(
            rf'"name":\s*"{re.escape(name)}"|{re.escape(name)} ?[=({{<]', rollout["shown"][0]
        ):
            self._add("tools_not_shown", "the chat template leaves the tools out", None, False)

    def _scores(self, case: ScriptedRow, rollouts: list[ScriptedRollout]) -> None:
        assert case.scoring
        if self._sandbox_error and case.scoring.scorer.runs_code:
            return  # its scores say nothing of the row
        full, is_error = case.scoring.full, case.scoring.is_enforced
        if odd := [r for r in rollouts if r["score"] is None or not math.isfinite(r["score"])]:
            result = repr(odd[0]["result"])
            self._add("reward_result", "the reward is no number", case, example=result)
            return
        won = [r for r in rollouts if accuracy(r["result"], full) >= 1]
        right = [rollout for rollout in rollouts if rollout["reply"] == "right"]
        if right and not any(rollout in won for rollout in right):
            fault = "a right reply is not judged right"
            self._add("cannot_be_won", fault, case, is_error, example=_scored(right[0]))
        for rollout in won:
            if rollout["reply"] == "wrong":
                fault = "a wrong reply is judged right"
                self._add("won_by_wrong_reply", fault, case, is_error, example=_scored(rollout))

    def _ending(self, seen: Seen) -> None:
        step, error = seen["step"], seen.get("error", "")
        if error.startswith("TimeoutError") or seen["status"] == -signal.SIGALRM:
            steps = {rollout.get("step") for rollout in seen["rollouts"]}
            what = "a tool" if "rollout" in steps and "reward" not in steps else "the reward"
            self._add("reward_timeout", f"rollouts hang in {what}")
        elif not seen.get("finished") or error.startswith("SystemExit"):
            self._add("reward_exited", f"the process ended in {step} (status {seen['status']})")
        elif error and not (step == "validation" and _rollouts_failed(seen)):
            self._add(code_of(step, error), f"verl raises in its {step} step", example=error)

    def _omissions(self, seen: Seen) -> None:
        """What was left out is said, so that it does not pass for tested."""
        done = [rollout for rollout in seen["rollouts"] if "reply" in rollout]
        scored = [rollout for rollout in done if rollout["scored"]]
        infos = [
            case.row.values.get("extra_info") or {}
            for cases in self.cases.values()
            for case in cases.values()
        ]
        omissions = {
            "the reward did not run for some rows: it needs a model, a function or a sandbox": (
                len(scored) < len(done)
            ),
            "no right reply could be written for these rows": (
                scored and not any(rollout["reply"] == "right" for rollout in scored)
            ),
            "verl 0.9.1 has dropped interactions, so nobody answers the model": (
                any(info.get("interaction_kwargs") for info in infos)
            ),
            "verl 0.9.1 has no trainer for preference pairs, so only RMDataset was run": (
                self._exports[0].manifest.kind == "preference"
            ),
        }
        for fault in (fault for fault, applies in omissions.items() if applies):
            self._add("not_rehearsed", fault, None, False)


def _rollouts_failed(seen: Seen) -> bool:
    """Validation then fails too, for want of them."""
    return any("error" in rollout for rollout in seen["rollouts"] if rollout["side"] == "val")


def _scored(rollout: ScriptedRollout) -> str:
    return f"{rollout['turns'][-1][:120]!r} got {rollout['result']}"

"""From what the worker saw to findings. verl logs most faults and carries on, so each is sought."""

import itertools
import math
import re
import signal
from dataclasses import dataclass
from typing import Any

from verl_assets.errors import redact
from verl_assets.manifest import keys
from verl_assets.rehearsal.problems import PROBLEMS, code_of
from verl_assets.rehearsal.sample import Row
from verl_assets.rehearsal.script import Scoring, Script
from verl_assets.rehearsal.subject import Subject
from verl_assets.schema.findings import Finding, Findings

Attempt = dict[str, Any]
_REFUSED = 1 << 62
"""The worker's token count for a prompt that the chat template refuses."""


@dataclass
class Case:
    row: Row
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


class Verdict:
    def __init__(self, exports: list[Subject]) -> None:
        self.cases: dict[str, dict[int, Case]] = {}
        self.batches: int | None = None
        self.rows: list[dict[str, Any]] = []
        self._exports = exports
        self._by_file: dict[str, Findings] = {}
        self._said: set[tuple[str, str, str, int | None]] = set()
        self._unmet: dict[str, str] = {}
        self._limits: dict[str, Any] = {}
        self._sandbox_error = ""

    @property
    def findings(self) -> list[Finding]:
        found = [f for findings in self._by_file.values() for f in findings.found.values()]
        return sorted(found, key=lambda finding: not finding.is_error)

    def needs_mix(self, code: str, reason: str) -> None:
        words = "verl cannot train on them together.", "Combine them with a `mix:` recipe."
        self._add(code, reason, words=words)

    def missing_split(self, key: str) -> None:
        self._add("missing_split", f"{key} does not name the export's files")

    def unmet(self, needs: dict[str, str]) -> None:
        self._unmet = needs
        for key, why in needs.items():
            words = why, f"Add {key}=... to the job, and to this command."
            # verl runs code without a sandbox, so that need alone stops nothing.
            self._add(
                "missing_setting", f"{key} is not set", None, key != keys.SANDBOX, words=words
            )

    def judge(self, seen: dict[str, Any]) -> None:
        self._limits = seen.get("limits", {})
        if "invalid" in seen:
            self._add("bad_settings", "verl refuses the settings", example=seen["invalid"])
        self._sandbox_error = seen.get("sandbox_error", "")
        if self._sandbox_error:
            self._add("sandbox_failed", "calls to the sandbox fail", example=self._sandbox_error)
        self._batches(seen)
        for side, tokens in seen["tokens"].items():
            for position, count in tokens.items():
                if self._limits["prompt"] < count < _REFUSED:
                    self._too_long(self.cases[side][int(position)], f"it has {count:,} tokens")
        for (side, position), group in itertools.groupby(
            seen["attempts"], lambda attempt: (attempt["side"], attempt["position"])
        ):
            self._row(self.cases[side][position], list(group))
        self._ending(seen)
        self._omissions(seen)

    def _add(
        self,
        code: str,
        fault: str,
        case: Case | None = None,
        is_error: bool = True,
        *,
        example: str = "",
        words: tuple[str, str] | None = None,
    ) -> None:
        file = case.file if case else ", ".join(export.manifest.path for export in self._exports)
        if (key := (file, code, fault, case.row.number if case else None)) in self._said:
            return
        self._said.add(key)
        self._by_file.setdefault(file, Findings(file)).add(
            is_error,
            code,
            (fault, *(words or PROBLEMS[code])),
            [case.row.number] if case else [],
            count=1,
            example=redact(example),
        )

    def _batches(self, seen: dict[str, Any]) -> None:
        if "rows" not in seen or "batch" not in self._limits:
            return
        most, batch = self._limits["max_rows"], self._limits["batch"]
        rows = min(seen["rows"], most) if most > 0 else seen["rows"]
        self.batches = rows // batch
        if not self.batches:
            self._add("no_batch", f"the {rows:,} training rows do not fill a batch of {batch:,}")

    def _too_long(self, case: Case, example: str) -> None:
        code = "prompt_dropped" if self._limits["filter"] else "prompt_cut"
        fault = f"the prompt does not fit in {self._limits['prompt']:,} tokens"
        self._add(code, fault, case, example=example)

    def _row(self, case: Case, attempts: list[Attempt]) -> None:
        for attempt in attempts:
            if attempt.get("step") == "filter":
                self._too_long(case, "verl's filter dropped it")
            elif "error" in attempt:
                self._failure(case, attempt)
            elif attempt.get("step") == "done":
                (self._rollout if case.script else self._dialogue)(case, attempt)
        if case.script:
            self._scores(case, [a for a in attempts if a.get("step") == "done" and a["scored"]])
        first = attempts[0]
        row = {
            "file": case.file,
            "row": case.row.number,
            "data_source": case.row.values.get("data_source"),
            "tokens": first.get("prompt_tokens", first.get("tokens")),
            "prompt": first.get("shown", [None])[0],
            "replies": [_reply(attempt) for attempt in attempts if "reply" in attempt],
        }
        if not any((r["file"], r["row"]) == (row["file"], row["row"]) for r in self.rows):
            self.rows.append(row)

    def _failure(self, case: Case, attempt: Attempt) -> None:
        step, error = attempt["step"], attempt["error"]
        code, fault = code_of(step, error), "verl raises on the row"
        if step == "result":
            fault, error = "verl cannot use the reward's result", f"{attempt['result']}: {error}"
        elif step == "reward":
            fault = "scoring a reply raises"
        is_accepted = code == "chat_template_error" and self._limits["ignores_mismatch"]
        if code == "chat_template_error":
            fault, error = "the messages, rendered one by one, differ from the whole dialogue", ""
        self._add(code, fault, case, not is_accepted, example=error)

    def _dialogue(self, case: Case, attempt: Attempt) -> None:
        size = attempt["tokens"]
        for name, key in (("length", keys.SFT_LENGTH), ("per_gpu", keys.SFT_TOKENS_PER_GPU)):
            if size > (limit := self._limits.get(name) or size):
                fault = f"the row is over {key}, which is {limit:,}"
                self._add("row_too_long", fault, case, example=f"it has {size:,} tokens")
        if attempt.get("trained_tokens") == 0:
            self._add("no_response", "no token is trained on", case)

    def _rollout(self, case: Case, attempt: Attempt) -> None:
        limits, warnings = self._limits, attempt.get("warnings", [])
        if cut := [text for text in warnings if "left-truncating" in text]:
            self._too_long(case, cut[0])
        if (size := attempt["tokens"] - attempt["prompt_tokens"]) > limits["response"]:
            fault = f"a scripted reply is over {limits['response']:,} tokens"
            self._add("reply_cut", fault, case, example=f"it has {size:,}")
        if attempt["prompt_tokens"] + limits["response"] > (limits["per_gpu"] or math.inf):
            self._add("row_too_long", f"a full rollout is over {keys.TOKENS_PER_GPU}", case)
        if attempt["reply"] == "tool":
            self._tool(case, attempt, warnings)

    def _tool(self, case: Case, attempt: Attempt, warnings: list[str]) -> None:
        name = attempt["tool"]
        failures = [text for text in warnings if text.startswith("Error executing tool")]
        variables = [k.removeprefix(keys.VARIABLE) for k in self._unmet if keys.VARIABLE in k]
        if any(text.startswith("Unknown function") for text in warnings):
            if keys.OWN_TOOLS not in self._unmet:
                self._add("unknown_tool", f"verl has no tool `{name}`", case)
        elif failures:
            if not any(f"{variable} is not set" in failures[0] for variable in variables):
                self._add("tool_failed", f"the tool `{name}` raises", case, example=failures[0])
        elif len(attempt["shown"]) < 2:
            fault = f"a call to `{name}` is not answered in the loop {attempt['loop']}"
            self._add("tool_not_called", fault, case)
        elif not re.search(
            rf'"name":\s*"{re.escape(name)}"|{re.escape(name)} ?[=({{]', attempt["shown"][0]
        ):
            self._add("tools_not_shown", "the chat template leaves the tools out", None, False)

    def _scores(self, case: Case, attempts: list[Attempt]) -> None:
        assert case.scoring
        if self._sandbox_error and case.scoring.scorer.runs_code:
            return  # its scores say nothing of the row
        full, is_error = case.scoring.full - 1e-6, case.scoring.is_enforced
        if odd := [a for a in attempts if a["score"] is None or not math.isfinite(a["score"])]:
            self._add("reward_result", "the reward is no number", case, example=odd[0]["result"])
            return
        right = [attempt for attempt in attempts if attempt["reply"] == "right"]
        if right and (best := max(right, key=lambda a: a["score"]))["score"] < full:
            fault = "a right reply does not get full reward"
            self._add("cannot_be_won", fault, case, is_error, example=_scored(best))
        for attempt in attempts:
            if attempt["reply"] == "wrong" and attempt["score"] >= full:
                fault = "a wrong reply gets full reward"
                self._add("won_by_wrong_reply", fault, case, is_error, example=_scored(attempt))

    def _ending(self, seen: dict[str, Any]) -> None:
        step, error = seen["step"], seen.get("error", "")
        if error.startswith("TimeoutError") or seen["status"] == -signal.SIGALRM:
            steps = {attempt.get("step") for attempt in seen["attempts"]}
            what = "a tool" if "rollout" in steps and "reward" not in steps else "the reward"
            self._add("reward_timeout", f"rollouts hang in {what}")
        elif not seen.get("finished") or error.startswith("SystemExit"):
            self._add("reward_exited", f"the process ended in {step} (status {seen['status']})")
        elif error and not (step == "validation" and _rollouts_failed(seen)):
            self._add(code_of(step, error), f"verl raises in its {step} step", example=error)

    def _omissions(self, seen: dict[str, Any]) -> None:
        """What was left out is said, so that it does not pass for tested."""
        done = [attempt for attempt in seen["attempts"] if "reply" in attempt]
        scored = [attempt for attempt in done if attempt["scored"]]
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
                scored and not any(attempt["reply"] == "right" for attempt in scored)
            ),
            f"tool calls were written as hermes, not as {self._limits.get('tool_format')}": (
                seen.get("tools") and self._limits["tool_format"] != "hermes"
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


def _rollouts_failed(seen: dict[str, Any]) -> bool:
    """Validation then fails too, for want of them."""
    return any("error" in attempt for attempt in seen["attempts"] if attempt["side"] == "val")


def _scored(attempt: Attempt) -> str:
    return f"{attempt['turns'][-1][:120]!r} got {attempt['score']:g}"


def _reply(attempt: Attempt) -> dict[str, Any]:
    score, shown = attempt.get("score"), attempt.get("shown", [])
    is_known = attempt["scored"] and score is not None and math.isfinite(score)
    reply = {"kind": attempt["reply"], "text": attempt["turns"][0]}
    if "tool" in attempt:
        reply |= {"tool": attempt["tool"], "result": redact(shown[1]) if shown[1:] else None}
    return {**reply, "score": score if is_known else None}

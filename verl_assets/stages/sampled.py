"""Replies to a build's rows from `replies.endpoint`, sampled as verl would sample them."""

import os
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from verl_assets.digests import digest
from verl_assets.engine import progress
from verl_assets.errors import RecipeError
from verl_assets.formats.dialogue import restored
from verl_assets.formats.kinds import formats
from verl_assets.recipe.replies import ModelReplies
from verl_assets.records.review import Review
from verl_assets.replies.endpoint import VERLS_SAMPLING, Prompt, SampledPolicy, as_request
from verl_assets.replies.files import Reply
from verl_assets.replies.sampling import Sampler
from verl_assets.replies.stored import Circumstances, begin_round, current_round, stored_replies
from verl_assets.replies.tools import INSTEAD
from verl_assets.stages import freshness
from verl_assets.stages.assembly import Assembly
from verl_assets.stages.build import Build
from verl_assets.stages.dataset import Dataset
from verl_assets.trainer.policy import RESPONSE_TOKENS, Policy

_TASKS_AT_ONCE = 256


def sample_again(build: Build) -> None:
    """Make the next build ask the endpoint for every reply, as after a new checkpoint."""
    if not (build.recipe.replies and build.recipe.replies.endpoint):
        raise RecipeError(f"{build.name} has no `replies.endpoint` to sample from again.")
    freshness.note_start(build)
    begin_round(build.work)


def sampling_state(build: Build, options: ModelReplies) -> str:
    """Return a digest of all that decides the replies, besides the rows."""
    return digest(_policy(build, options).identity, current_round(build.work))


def _policy(build: Build, options: ModelReplies) -> SampledPolicy:
    """The length follows the rule of `launch`, for the model that the build knows."""
    length = options.max_tokens or build.recipe.max_response_tokens
    served = (
        options.model if options.model and os.path.isfile(f"{options.model}/config.json") else ""
    )
    if not length and (model := build.settings.model or served):
        length = Policy.read(model).response_tokens
    return SampledPolicy(options, length or RESPONSE_TOKENS, build.toolbox)


def sampled_replies(
    tasks: Mapping[str, np.ndarray],
    review: Review,
    rows: Dataset,
    build: Build,
    options: ModelReplies,
) -> Iterator[dict[int, list[Reply]]]:
    """Yield the whole replies to some tasks at a time. `tasks` has that of each row, by split."""
    if build.recipe.videos or build.recipe.audios:
        raise RecipeError(f"replies.endpoint sends no video or audio. {INSTEAD}")
    policy, keys = _policy(build, options), dict[int, str]()
    assembly = Assembly.of(build.recipe, *rows.summaries, kind=formats()["rl"])

    def requests() -> Iterator[tuple[str, Prompt]]:
        for split in (split for split in tasks if split in (options.splits or tasks)):
            ids = iter(tasks[split].tolist())
            for batch in filter(len, rows.batches(split)):
                for row in assembly.table(batch).to_pylist():
                    if (task := next(ids)) not in keys:
                        prompt = _prompt(row, build.toolbox.names)
                        keys[task] = digest(policy.identity, prompt)
                        yield keys[task], prompt

    total = sum(len(np.unique(ids[ids >= 0])) for ids in tasks.values())
    with stored_replies(build.work) as store:
        activity = f"{build.name}: sampling replies"
        sampler = Sampler(policy, store, lambda done: progress.report(activity, done, total))
        if (refusals := sampler.sample(requests())).count:
            review.notes.append(f"The server refused {refusals.count:,} prompts: {refusals.first}")
        asked = list(keys.items())
        for start in range(0, len(asked), _TASKS_AT_ONCE):
            some = {
                t: store.first(key, options.n) for t, key in asked[start : start + _TASKS_AT_ONCE]
            }
            review.replies += sum(map(len, some.values()))
            review.cut_off += sum(r.is_cut_off for replies in some.values() for r in replies)
            yield {task: [r for r in replies if not r.is_cut_off] for task, replies in some.items()}
        circumstances = set(filter(None, map(store.circumstances, keys.values())))
    review.notes += _notes(circumstances, review, policy)


def _prompt(row: dict[str, Any], shipped: list[str]) -> Prompt:
    """Offer the tools that verl's loop would offer this row."""
    info, loop = row["extra_info"], row.get("agent_name") or "tool_agent" * bool(shipped)
    settings = info.get("tools_kwargs") or {}
    missing = sorted(settings.keys() - set(shipped))
    if missing or loop not in ("", "single_turn_agent", "tool_agent" * bool(shipped)):
        what = f"the tool {missing[0]}" if missing else f"the tools of the loop {loop}"
        raise RecipeError(
            f"Sampling cannot offer {what}: the recipe's `toolbox` lacks it. {INSTEAD}"
        )
    names = [n for n in shipped if n in (info.get("tool_selection") or shipped)]
    tools = {name: (settings.get(name) or {}).get("create_kwargs") or {} for name in names}
    messages = as_request(restored(row, "prompt"), row.get("images") or [])
    return Prompt(messages, tools if loop == "tool_agent" else {})


def _notes(seen: set[Circumstances], review: Review, policy: SampledPolicy) -> Iterator[str]:
    if times := sorted({each.when for each in seen}):
        when = f"from {times[0]} to {times[-1]}" if times[1:] else f"at {times[0]}"
        yield (
            f"The replies of {policy.options.model} were sampled {when} UTC. "
            "If that name now serves another checkpoint, build with --resample."
        )
    if any(each.by_servers_defaults for each in seen):
        names = " and ".join(VERLS_SAMPLING)
        yield f"The server refused {names}, so it sampled with its own values and not verl's."
    if review.cut_off:
        yield (
            f"{review.cut_off:,} replies did not end within {policy.max_tokens:,} tokens, and were "
            "not graded. Set `max_response_tokens` to change that length."
        )

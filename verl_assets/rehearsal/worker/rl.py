"""verl's default RL trainer, less the GPUs: dataloader, agent loops, tools, reward, validation."""

import asyncio
import logging
import signal
from types import SimpleNamespace
from typing import Any

from torchdata.stateful_dataloader import StatefulDataLoader
from verl.trainer.ppo.utils import need_critic, need_reference_policy
from verl.trainer.ppo.v1 import agent_loop_tq, trainer_base
from verl.utils.config import validate_config
from verl.utils.dataset.rl_dataset import collate_fn

from .configuration import allow_bare_tokenizer, composed
from .record import REFUSED, Limits, Logbook, ScriptedRollout, cause
from .stand_ins import ROLLOUT, Queue, RewardActor, SandboxFailures, ScriptedModel, Warnings
from .tool_calls import expected_tools, tool_call

_LONGEST = 2
_AgentWorker: Any = agent_loop_tq.AgentLoopWorkerTQ.__ray_metadata__.modified_class
_AgentWorker = _AgentWorker.__ray_actor_class__


def require_known_insides() -> None:
    used = {
        trainer_base.PPOTrainer: "_init_tokenizer _init_dataloader _init_dump_executor _validate "
        "_add_prompts_to_generate _log_rollout_data _shutdown_dump_executor",
        _AgentWorker: "_run_agent_loop generate_sequences",
        agent_loop_tq: "tq list_of_dict_to_tensordict",
    }
    for owner, names in used.items():
        for name in names.split():
            getattr(owner, name)


class _Trainer(trainer_base.PPOTrainer):
    def __init__(self, config: Any) -> None:
        self.config, self.trainer_mode = config, "sync"
        self.parameter_sync_step, self.global_steps = 1, 0

    def on_step_end(self) -> None:
        pass

    on_sample_end = on_step_end


class _ScriptedWorker(_AgentWorker):
    rollouts: list[ScriptedRollout]

    async def _run_agent_loop(self, *args: Any, rehearsal: int, **kwargs: Any) -> None:
        ROLLOUT.set(rollout := self.rollouts[rehearsal])
        rollout["step"] = "rollout"
        try:
            await super()._run_agent_loop(*args, **kwargs)
        except (Exception, SystemExit) as error:
            rollout["error"] = cause(error)
        else:
            rollout["step"] = "done"


def run(request: dict[str, Any], record: Logbook) -> None:
    record.begin("configuration")
    config = composed("ppo_trainer", request["overrides"])
    for section in (config.actor_rollout_ref, config.critic):
        allow_bare_tokenizer(section.model, request["scratch"])
    try:
        validate_config(config, need_reference_policy(config), need_critic(config))
    except Exception as error:  # the rest may still be tried
        record.save({"invalid": cause(error)})
    record.save({"limits": _limits(config)})
    _scale_down(config, request)

    record.begin("model")
    asyncio.set_event_loop(asyncio.new_event_loop())
    trainer = _Trainer(config)
    trainer._init_tokenizer()

    record.begin("dataset")
    trainer._init_dataloader()
    record.save({"rows": len(trainer.train_dataset)})

    record.begin("reward")
    rewards = RewardActor(config)

    record.begin("tools")
    queue = agent_loop_tq.tq = trainer_base.tq = Queue()
    agent_loop_tq.list_of_dict_to_tensordict = lambda fields: fields
    worker = _ScriptedWorker(config, ScriptedModel(trainer.tokenizer), None, [rewards])
    worker.rollouts = record.seen["rollouts"]

    def finished(**_: Any) -> tuple[Any, dict[str, Any]]:
        return SimpleNamespace(keys=list(queue.rows), partition_id=""), {}

    trainer.replay_buffer = SimpleNamespace(sample=finished)
    trainer.reward_loop_manager = SimpleNamespace(reward_loop_worker_handles=[rewards])
    trainer.agent_loop_manager = SimpleNamespace(
        generate_sequences=lambda batch: _roll_out(worker, batch, request["timeout"])
    )
    logging.getLogger().addHandler(Warnings(logging.WARNING))
    logging.getLogger().addHandler(SandboxFailures(record.seen))
    trainer._init_dump_executor()

    record.begin("dataset")
    rows = _scripted(trainer.train_dataset, "train", request["train"], worker, record)
    record.begin("training")
    if rows:
        config.data.train_batch_size, trainer.global_steps = len(rows), 1
        trainer.train_dataloader = StatefulDataLoader(rows, len(rows), collate_fn=collate_fn)
        trainer._add_prompts_to_generate(len(rows))
    if queue.rows:
        trainer._log_rollout_data(finished()[0], {}, f"{request['dump']}/rollouts")
        queue.rows.clear()

    record.begin("dataset")
    rows = _scripted(trainer.val_dataset, "val", request["val"], worker, record)
    record.begin("validation")
    if rows:
        trainer.val_dataloader = StatefulDataLoader(rows, len(rows), collate_fn=collate_fn)
        trainer.global_steps = 0
        trainer._validate()
    trainer._shutdown_dump_executor()


def _limits(config: Any) -> Limits:
    actor, rollout = config.actor_rollout_ref.actor, config.actor_rollout_ref.rollout
    return {
        "prompt": rollout.prompt_length,
        "response": rollout.response_length,
        "per_gpu": actor.ppo_max_token_len_per_gpu if actor.use_dynamic_bsz else None,
        "filter": config.data.filter_overlong_prompts,
        "batch": config.data.train_batch_size,
        "max_rows": config.data.train_max_samples,
        "tool_format": rollout.multi_turn.format,
    }


def _scale_down(config: Any, request: dict[str, Any]) -> None:
    """Change only how much is done, and only after verl has validated the real settings.

    verl loads the whole files, and its filter is then run on the sample alone. Each script is
    rolled out once, and nothing is reported to a service.
    """
    data, rollout = config.data, config.actor_rollout_ref.rollout
    data.train_max_samples = data.val_max_samples = -1
    data.filter_overlong_prompts, data.filter_overlong_prompts_workers = False, None
    data.dataloader_num_workers, data.gen_batch_size = 0, None
    rollout.n = rollout.val_kwargs.n = 1
    rollout.trace.backend = None
    config.algorithm.filter_groups.enable = False
    config.trainer.v1.sampler.sync_refill_failed_groups = False
    config.trainer.log_val_generations = 0
    config.trainer.validation_data_dir = f"{request['dump']}/validation"


def _roll_out(worker: Any, batch: Any, seconds: float) -> None:
    async def generate() -> None:
        await worker.generate_sequences(batch)
        while pending := set(worker.background_tasks):
            # For a function that blocks the event loop itself, where no timeout can fire.
            signal.setitimer(signal.ITIMER_REAL, 2 * seconds)
            done, _ = await asyncio.wait(pending, timeout=seconds, return_when="FIRST_COMPLETED")
            if not done:
                raise TimeoutError
            worker.background_tasks -= done

    try:
        asyncio.get_event_loop().run_until_complete(generate())
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def _scripted(
    dataset: Any, side: str, cases: list[dict[str, Any]], worker: Any, record: Logbook
) -> list[dict[str, Any]]:
    """The dataset's row for each rollout: at the rows that are always taken, and the longest."""
    tokens = record.seen["tokens"][side] = _text_tokens(dataset, cases, worker.tokenizer)
    longest = sorted(tokens, key=tokens.__getitem__, reverse=True)[:_LONGEST]
    cases = [case for case in cases if case["always"] or case["position"] in longest]
    dropped = _dropped(dataset, cases) if record.seen["limits"]["filter"] else set()
    tools = {tool.name: tool for tool in worker.tools}
    default_loop = worker.rollout_config.agent.default_agent_loop
    rollouts, rows = record.seen["rollouts"], []
    for case in cases:
        known: ScriptedRollout = {
            "side": side,
            "position": case["position"],
            "scored": case["scored"],
        }
        try:
            row = dataset[case["position"]]
        except Exception as error:
            rollouts.append({**known, "step": "row", "error": cause(error)})
            continue
        if case["position"] in dropped:
            rollouts.append({**known, "step": "filter"})
            continue
        scripts: list[ScriptedRollout] = [
            {"reply": "right", "turns": [text]} for text in case["right"]
        ]
        scripts.append({"reply": "wrong", "turns": [case["wrong"]]})
        for name in expected_tools(row, default_loop, list(tools)):
            last = (case["right"] or [case["wrong"]])[0]
            call = tool_call(name, tools.get(name), case["answer"], worker.tokenizer)
            scripts.append({"reply": "tool", "tool": name, "turns": [call, last]})
        for script in scripts:
            rows.append({**dataset[case["position"]], "rehearsal": len(rollouts)})
            rollouts.append({**known, **script, "loop": row.get("agent_name", default_loop)})
    return rows


def _text_tokens(dataset: Any, cases: list[dict[str, Any]], tokenizer: Any) -> dict[int, int]:
    """Count each prompt's tokens, less any images, which are counted in the rollouts."""
    positions = [case["position"] for case in cases]
    options = {"tools": dataset.tool_schemas, **dataset.apply_chat_template_kwargs}
    prompts = dataset.dataframe.select_columns(dataset.prompt_key)[positions][dataset.prompt_key]

    def count(messages: list[dict[str, Any]]) -> int:
        try:
            text = tokenizer.apply_chat_template(
                messages, add_generation_prompt=True, tokenize=False, **options
            )
        except Exception:  # it then counts as the longest, and its rollout shows the error
            return REFUSED
        return len(tokenizer.encode(text, add_special_tokens=False))

    return dict(zip(positions, map(count, prompts), strict=True))


def _dropped(dataset: Any, cases: list[dict[str, Any]]) -> set[int]:
    positions = [case["position"] for case in cases]
    sample = dataset.dataframe.select(positions).add_column("rehearsal", positions)
    dataset.filter_overlong_prompts = True
    return set(positions) - set(dataset.maybe_filter_out_long_prompts(sample)["rehearsal"])

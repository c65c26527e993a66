"""Takes one real step of verl 0.9.1's main_ppo on a CPU, with a launch command's own arguments.

    python ppo.py --say '#### 18' --say '#### 0' [--gpus 1] -- SETTING=VALUE ...

Only the hardware and the inference engine are stand-ins: see cpu_plugin.py. The last line printed
is JSON, with the first error and the step's metrics.
"""

import argparse
import contextlib
import importlib
import json
import multiprocessing
import os
import runpy
import secrets
import signal
import sys
import tempfile
from pathlib import Path

import psutil


def environment(args, scratch):
    """Ray's workers inherit these."""
    return {
        "PYTHONPATH": os.pathsep.join([str(Path(__file__).parent), os.getenv("PYTHONPATH", "")]),
        "VERL_USE_EXTERNAL_MODULES": "cpu_plugin",
        "VERL_ENGINE_DEVICE": "cuda",  # the name under which verl lists its FSDP engine
        "VERL_FILE_LOGGER_PATH": f"{scratch}/metrics.jsonl",
        "PPO_ERRORS": f"{scratch}/errors.jsonl",
        "PPO_SAY": json.dumps(args.say),
        "HYDRA_FULL_ERROR": "1",
        "TORCHDYNAMO_DISABLE": "1",
        "HF_HUB_OFFLINE": "1",
        # Ray checks num_gpus against it.
        "CUDA_VISIBLE_DEVICES": ",".join(map(str, range(args.gpus))),
        # torch's TCP store would listen on every interface.
        "DIST_INIT_METHOD": f"file://{scratch}/store",
        "GLOO_SOCKET_IFNAME": "lo",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # or Ray takes the outward address
        "RAY_AUTH_TOKEN": secrets.token_hex(),  # or Ray writes one into the home folder
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_enable_worker_prestart": "0",
        "RAY_prestart_worker_first_driver": "0",
    }


def cpu_overrides(args, scratch):
    """These follow the command's own. None touches the model, data, rewards or batch sizes."""
    settings = {
        "actor_rollout_ref.model.override_config.attn_implementation": "sdpa",
        "actor_rollout_ref.actor.fsdp_config.mixed_precision.param_dtype": "fp32",
        "actor_rollout_ref.ref.fsdp_config.mixed_precision.param_dtype": "fp32",
        "critic.model.override_config.attn_implementation": "sdpa",
        "critic.fsdp.mixed_precision.param_dtype": "fp32",
        "actor_rollout_ref.rollout.agent.num_workers": 1,
        "reward.num_workers": 1,
        "data.dataloader_num_workers": 0,
        "transfer_queue.backend.SimpleStorage.num_data_storage_units": 1,
        "trainer.device": "cpu",
        "trainer.total_training_steps": 1,
        "trainer.logger": ["console", "file"],
        "ray_kwargs.ray_init.address": "local",
        "ray_kwargs.ray_init._node_ip_address": "127.0.0.1",
        "ray_kwargs.ray_init._temp_dir": scratch,
        "ray_kwargs.ray_init.include_dashboard": False,
        "ray_kwargs.ray_init.object_store_memory": 500_000_000,
        "ray_kwargs.ray_init.num_cpus": 5 + 3 * args.gpus,  # logical, like the GPUs
        "ray_kwargs.ray_init.num_gpus": args.gpus,
        "hydra.run.dir": scratch,
    }
    return [f"++{key}={json.dumps(value, ensure_ascii=False)}" for key, value in settings.items()]


def train(overrides):
    """Runs main_ppo as `python -m` does, in a POSIX session that holds all of Ray's processes."""
    os.setsid()
    import ray

    # Even with no dashboard and no usage stats, Ray's API server asks for the cloud's metadata.
    ray._private.node.Node.start_api_server = lambda *_, **__: None
    sys.argv[1:] = overrides
    try:
        runpy.run_module("verl.trainer.main_ppo", run_name="__main__", alter_sys=True)
    except Exception as error:
        importlib.import_module("cpu_plugin").record(error)
        raise
    finally:
        ray.shutdown()


def supervise(overrides):
    """Returns the trainer's exit status. Its session ends too, since workers can outlive Ray."""
    trainer = multiprocessing.get_context("fork").Process(target=train, args=[overrides])
    trainer.start()
    signal.signal(signal.SIGTERM, lambda *_: trainer.kill())
    signal.signal(signal.SIGINT, lambda *_: trainer.kill())
    while trainer.is_alive():
        trainer.join(1)
    for pid in psutil.pids():
        with contextlib.suppress(OSError):
            if os.getsid(pid) == trainer.pid:
                os.kill(pid, signal.SIGKILL)
    return trainer.exitcode


def read_lines(path):
    return (
        [json.loads(line) for line in Path(path).read_bytes().splitlines()]
        if os.path.exists(path)
        else []
    )


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--say", required=True, action="append", help="prompts get these in turn")
    parser.add_argument("--gpus", type=int, default=1, help="how many the machine pretends to have")
    parser.add_argument("overrides", nargs="*")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="ppo", ignore_cleanup_errors=True) as scratch:
        os.environ.update(environment(args, scratch))
        status = supervise(args.overrides + cpu_overrides(args, scratch))
        errors = read_lines(os.environ["PPO_ERRORS"])  # the first is the cause of the rest
        logged = read_lines(os.environ["VERL_FILE_LOGGER_PATH"])
    if status:
        errors.append(f"verl ended with status {status}")
    metrics = {key: value for line in logged for key, value in line["data"].items()}
    print("\n" + json.dumps({"error": next(iter(errors), None), "metrics": metrics}), flush=True)
    return 1 if errors else 0


if __name__ == "__main__":
    sys.exit(main())

"""Takes one real step of verl's SFT trainer on a CPU, with a launch command's own arguments.

It stands in for torchrun, whose store would listen on every interface.
"""

import os
import runpy
import sys
import tempfile

os.environ |= {"RANK": "0", "LOCAL_RANK": "0", "WORLD_SIZE": "1", "GLOO_SOCKET_IFNAME": "lo"}
os.environ |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "0"}
os.environ |= {"VERL_ENGINE_DEVICE": "cuda", "TORCHDYNAMO_DISABLE": "1"}

ON_A_CPU = {
    "trainer.device": "cpu",
    "trainer.total_training_steps": 1,
    "data.num_workers": 0,
    "engine.use_torch_compile": False,
    "+engine.mixed_precision.param_dtype": "fp32",
    "+model.override_config.attn_implementation": "sdpa",
}


def main(folder):
    import cpu_platform  # noqa: F401
    import torch
    from verl.utils import distributed

    torch.distributed.init_process_group("gloo", f"file://{folder}/group", rank=0, world_size=1)
    distributed.initialize_global_process_group = lambda *_, **__: (0, 0, 1)
    sys.argv += [f"{key}={value}" for key, value in (ON_A_CPU | {"hydra.run.dir": folder}).items()]
    runpy.run_module("verl.trainer.sft_trainer", run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(scratch)

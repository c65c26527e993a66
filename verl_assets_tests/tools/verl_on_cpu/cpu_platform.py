"""Importing this makes verl take the CPU for its accelerator."""

import torch
from torch.distributed.fsdp import _init_utils
from verl.plugin.platform.platform_cuda import PlatformCUDA
from verl.plugin.platform.platform_manager import set_platform


def nothing(*_, **__):
    return 0


class Device:
    """torch.cpu, with the calls that only torch.cuda has."""

    def __getattr__(self, name):
        if "memory" in name or name == "empty_cache":
            return nothing
        extras = {
            "mem_get_info": lambda *_: (1, 1),
            "get_device_name": lambda *_: "CPU",
            "get_rng_state": torch.get_rng_state,
        }
        return extras.get(name) or getattr(torch.cpu, name)


class Cpu(PlatformCUDA):
    device_name = "cpu"
    device_module = Device()
    empty_cache = synchronize = set_allocator_settings = nothing

    def is_available(self):
        return True

    def current_device(self):
        return "cpu"

    def communication_backend_name(self):
        return "gloo"


set_platform(Cpu())

# It reads the platform as it loads.
from verl.utils import fsdp_utils  # noqa: E402

# FSDP's weights stay on the CPU: there is nothing to move or pin.
fsdp_utils.load_fsdp_model_to_gpu = fsdp_utils.offload_fsdp_model_to_cpu = nothing
_init_utils._check_module_states_for_sync_module_states = nothing
torch.Tensor.pin_memory = lambda self, *_, **__: self

"""verl's own configuration, composed from the settings as its command line would."""

import json
import os
from pathlib import Path
from typing import Any

import verl
from hydra import compose, initialize_config_dir
from omegaconf import OmegaConf


def composed(name: str, overrides: list[str]) -> Any:
    folder = Path(verl.__file__).parent / "trainer/config"
    with initialize_config_dir(str(folder), version_base=None):
        config = compose(name, overrides)
    variables = OmegaConf.select(config, "ray_kwargs.ray_init.runtime_env.env_vars") or {}
    os.environ.update({name: str(value) for name, value in variables.items()})  # as Ray would
    return config


def allow_bare_tokenizer(model: Any, scratch: str) -> None:
    """verl reads a model's config.json even where it needs only the tokenizer."""
    folder = Path(model.path)
    if folder.is_dir() and not (folder / "config.json").exists() and not model.hf_config_path:
        plain = {"model_type": "llama", "architectures": ["LlamaForCausalLM"]}
        Path(scratch, "config.json").write_text(json.dumps(plain))
        model.hf_config_path = scratch

"""Runs under the trainer's interpreter: tiny models, verl's configuration files, and TRL."""

import contextlib
import functools
import runpy
from pathlib import Path
from unittest import mock

import torch
import transformers
from hydra import compose, initialize_config_dir
from omegaconf import OmegaConf
from trainer_dialogues import MEDIA_TOKENS, MODEL, real_template, save_model, tokenizer_with

SIZES = {"num_hidden_layers": 2, "hidden_size": 64, "intermediate_size": 128}
HEADS = {"num_attention_heads": 4, "num_key_value_heads": 2}


def save_tiny_model(folder, template=None):
    """Random weights and a real tokenizer, so that a training step takes seconds."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    tokenizer.chat_template = real_template(template) if template else tokenizer.chat_template
    config = transformers.AutoConfig.from_pretrained(MODEL, **SIZES, **HEADS, head_dim=16)
    torch.manual_seed(0)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)


def save_tiny_vision_model(folder):
    save_model(folder, "qwen2_5_vl")
    tokenizer = tokenizer_with("qwen2_5_vl")
    image, video, start, end = tokenizer.convert_tokens_to_ids(MEDIA_TOKENS)
    rope = {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [2, 3, 3]}
    config = transformers.Qwen2VLConfig(
        text_config={**SIZES, **HEADS, "vocab_size": len(tokenizer), "rope_parameters": rope},
        vision_config={"depth": 1, "embed_dim": 32, "hidden_size": 64, "num_heads": 2},
        image_token_id=image,
        video_token_id=video,
        vision_start_token_id=start,
        vision_end_token_id=end,
    )
    torch.manual_seed(0)
    transformers.Qwen2VLForConditionalGeneration(config).save_pretrained(folder)


def composed(package, name, arguments, keys):
    """The values of `keys` in the configuration that a release's own files make of a command."""
    with initialize_config_dir(str(Path(package, "trainer/config")), version_base=None):
        config = compose(name, arguments)
    values = {key: OmegaConf.select(config, key) for key in keys}
    return {
        key: OmegaConf.to_container(value, resolve=True) if OmegaConf.is_config(value) else value
        for key, value in values.items()
    }


def run_trl_example(script, replies):
    """Runs the manual's script for one step. Each prompt gets the replies in turn."""
    import trl

    def generate(self, prompts, *_, **__):
        tokenizer = self.processing_class
        texts = [replies[at % len(replies)] + tokenizer.eos_token for at in range(len(prompts))]
        return tokenizer(texts, add_special_tokens=False)["input_ids"], None, None

    on_a_cpu = {"use_cpu": True, "bf16": False, "report_to": "none", "save_strategy": "no"}
    sizes = {"max_steps": 1, "logging_steps": 1, "num_generations": 2}
    with (
        mock.patch.object(trl.GRPOTrainer, "_generate_single_turn", generate),
        mock.patch.object(
            trl, "GRPOConfig", functools.partial(trl.GRPOConfig, **on_a_cpu, **sizes)
        ),
        contextlib.chdir(Path(script).parent),
    ):
        return runpy.run_path(script)["trainer"].state.log_history[0]

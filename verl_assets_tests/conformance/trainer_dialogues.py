"""Runs under the trainer's interpreter: dialogues, video and audio through verl's datasets."""

import os
import sys
import tempfile
from importlib import resources
from pathlib import Path

import torch
import transformers
import verl
from hydra import compose, initialize_config_dir
from verl.utils import hf_tokenizer

MODEL = Path(sys.prefix) / "model"
MEDIA_TOKENS = ["<|image_pad|>", "<|video_pad|>", "<|vision_start|>", "<|vision_end|>"]
GLM_ROLES = ["<|system|>", "<|user|>", "<|assistant|>", "<|observation|>"]


def real_template(name):
    return (resources.files("trl") / f"chat_templates/{name}.jinja").read_text()


def tokenizer_with(template):
    tokenizer = hf_tokenizer(str(MODEL))
    roles = GLM_ROLES if template.startswith("glm") else []
    tokenizer.add_special_tokens({"additional_special_tokens": MEDIA_TOKENS + roles})
    tokenizer.chat_template = real_template(template)
    return tokenizer


def vision_processor(tokenizer):
    processor = transformers.Qwen2VLProcessor(
        transformers.Qwen2VLImageProcessor(),
        tokenizer,
        transformers.Qwen2VLVideoProcessor(),
        chat_template=tokenizer.chat_template,
    )
    # verl binds this from the model's class, whose weights are not here.
    processor.get_rope_index = lambda input_ids, **_: (
        torch.arange(input_ids.shape[1]).expand(3, 1, -1),
        None,
    )
    return processor


def configured(name, overrides):
    folder = str(Path(verl.__file__).parent / "trainer/config")
    with initialize_config_dir(folder, version_base=None):
        return compose(name, overrides).data


def sft_rows(overrides, template, references=()):
    """Each row's text, the stretches of it with a loss, and whether its tokens are those of its
    reference: the arguments of `apply_chat_template`."""
    from verl.trainer.sft_trainer import create_sft_dataset

    tokenizer, config = tokenizer_with(template), configured("sft_trainer_engine", overrides)
    processor = vision_processor(tokenizer) if "vl" in template else None
    dataset = create_sft_dataset(config.train_files, config, tokenizer, processor)
    rows = []
    for at in range(len(dataset)):
        item = dataset[at]
        ids, mask = item["input_ids"], item["loss_mask"]
        values, counts = torch.unique_consecutive(mask, return_counts=True)
        stretches = zip(values, ids.split(counts.tolist()), strict=True)
        wanted = references and tokenizer.apply_chat_template(**references[at], return_dict=False)
        rows.append(
            {
                "text": tokenizer.decode(ids),
                "learned": [tokenizer.decode(part) for has_loss, part in stretches if has_loss],
                "equal": ids.tolist() == wanted,
                "inputs": sorted(item.get("multi_modal_inputs", ())),
            }
        )
    return rows


def rl_rows(overrides, template):
    """Each row's messages as the rollout gets them, and the media that its workers load."""
    from verl.trainer.ppo.utils import create_rl_dataset

    cache = f"+data.cache_dir={os.environ['HF_DATASETS_CACHE']}"
    tokenizer, config = tokenizer_with(template), configured("ppo_trainer", [*overrides, cache])
    config.shuffle, config.filter_overlong_prompts_workers = False, None
    processor = vision_processor(tokenizer) if "vl" in template else None
    dataset = create_rl_dataset(config.train_files, config, tokenizer, processor)
    rows = []
    for row in dataset:
        _, videos, audios = dataset._process_multi_modal_info(row["raw_prompt"], 14, config)
        colors = [video.mean((2, 3)).round().tolist() for video, _ in videos or ()]
        rows.append({"messages": row["raw_prompt"], "frames": colors, "audios": audios})
    return rows


def trl_step(file):
    """The loss of one step of TRL's SFTTrainer, on a tiny model with random weights."""
    import datasets
    import trl

    tokenizer = tokenizer_with("qwen2_5")
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1}
    config = transformers.LlamaConfig(vocab_size=len(tokenizer), num_hidden_layers=1, **sizes)
    with tempfile.TemporaryDirectory() as folder:
        trainer = trl.SFTTrainer(
            transformers.LlamaForCausalLM(config),
            trl.SFTConfig(
                folder, max_steps=1, use_cpu=True, bf16=False, report_to="none", save_strategy="no"
            ),
            train_dataset=datasets.load_dataset("parquet", data_files=file)["train"],
            processing_class=tokenizer,
        )
        return trainer.train().training_loss


def save_model(folder, template):
    """A tokenizer with a real chat template, and for a vision model its processor: no weights."""
    tokenizer = tokenizer_with(template)
    if "vl" in template:
        vision = vision_processor(tokenizer)
        del vision.get_rope_index
        vision.save_pretrained(folder)
        marks = dict(zip(MEDIA_TOKENS, tokenizer.convert_tokens_to_ids(MEDIA_TOKENS), strict=True))
        transformers.Qwen2VLConfig(
            architectures=["Qwen2VLForConditionalGeneration"],
            image_token_id=marks["<|image_pad|>"],
            video_token_id=marks["<|video_pad|>"],
            vision_start_token_id=marks["<|vision_start|>"],
        ).save_pretrained(folder)
    else:
        tokenizer.save_pretrained(folder)
        transformers.Qwen2Config(architectures=["Qwen2ForCausalLM"]).save_pretrained(folder)

"""Runs under the trainer's interpreter, and does with a file what verl does.

With no arguments it answers calls, one JSON line each. With files, it runs verl's token filter.
"""

import json
import os
import pkgutil
import sys
import traceback
from pathlib import Path

import transformers
from omegaconf import OmegaConf
from verl.utils.dataset.rl_dataset import RLHFDataset

MODEL = Path(sys.prefix) / "model"
VISION_TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n"
    "{% if m.content is string %}{{ m.content }}{% else %}{% for part in m.content %}"
    "{{ '<|image_pad|>' if part.type == 'image' else part.text }}{% endfor %}{% endif %}"
    "<|im_end|>\n{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


def text_and_vision(files):
    """A real tokenizer, and for files with images Qwen2-VL's real processor around it."""
    import pyarrow.parquet as pq
    from verl.utils import hf_tokenizer

    tokenizer = hf_tokenizer(str(MODEL))
    if not any("://" not in f and "images" in pq.read_schema(f).names for f in files):
        return tokenizer, None
    tokenizer.add_special_tokens({"additional_special_tokens": ["<|image_pad|>", "<|video_pad|>"]})
    tokenizer.chat_template = VISION_TEMPLATE
    processor = transformers.Qwen2VLProcessor(
        transformers.Qwen2VLImageProcessor(),
        tokenizer,
        transformers.Qwen2VLVideoProcessor(),
        chat_template=VISION_TEMPLATE,
    )
    return tokenizer, processor


def rl_dataset(files, limit=None):
    config = {
        "filter_overlong_prompts": bool(limit),
        "max_prompt_length": limit,
        "filter_overlong_prompts_workers": None,
        "cache_dir": os.environ["HF_DATASETS_CACHE"],
    }
    tokenizer, processor = text_and_vision(files)
    return RLHFDataset(files, tokenizer, OmegaConf.create(config), processor)


def kept(files, limit):
    return [info["index"] for info in rl_dataset(files, limit).dataframe["extra_info"]]


def load(files):
    """Each row as the rollout gets it, with its prompt put through the chat template."""
    dataset, rows = rl_dataset(files), []
    for row in dataset:
        messages = row["raw_prompt"]
        text = (dataset.processor or dataset.tokenizer).apply_chat_template(
            messages, add_generation_prompt=True, tokenize=False
        )
        keys = ("data_source", "reward_model", "extra_info", "tools_kwargs")
        rows.append({**{key: row[key] for key in keys}, "images": text.count("<|image_pad|>")})
    return rows


def score(cases, reward=None, reward_kwargs=None):
    """Each case is a loaded row and its replies."""
    from concurrent.futures import ThreadPoolExecutor

    from verl.trainer.ppo.reward import get_custom_reward_fn
    from verl.utils.reward_score import default_compute_score

    custom = {"path": reward, "name": "compute_score", "reward_kwargs": reward_kwargs or {}}
    config = {"reward": {"custom_reward_function": custom}}
    function = get_custom_reward_fn(OmegaConf.create(config)) or default_compute_score

    def scores(row, replies):
        given = {key: row[key] for key in ("data_source", "extra_info")}
        truth = row["reward_model"]["ground_truth"]
        results = [function(solution_str=reply, ground_truth=truth, **given) for reply in replies]
        return [float(r["score"] if isinstance(r, dict) else r) for r in results]

    with ThreadPoolExecutor(1) as thread:  # as verl's reward manager calls it
        return thread.submit(lambda: [scores(*case) for case in cases]).result()


def serve():
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    for line in sys.stdin:
        name, arguments = json.loads(line)
        try:
            function = pkgutil.resolve_name(name) if "." in name else globals()[name]
            answer = {"result": function(*arguments)}
        except Exception as error:
            answer = {"error": f"{error!r}\n{traceback.format_exc()}"}
        print(json.dumps(answer), file=answers, flush=True)


if __name__ == "__main__":
    kept(sys.argv[1:], 128) if sys.argv[1:] else serve()

"""verl's SFT dataset with its sanity check on, and its dataset of pairs."""

import itertools
from typing import Any

from verl.trainer.sft_trainer import create_sft_dataset
from verl.utils.config import omega_conf_to_dataclass
from verl.utils.dataset.dataset_utils import SFTTensorCollator
from verl.utils.dataset.rm_dataset import RMDataset

from .configuration import allow_bare_tokenizer, composed
from .record import Limits, Logbook, ScriptedRollout, cause

_UNLIMITED = 1 << 40


def run(request: dict[str, Any], record: Logbook) -> None:
    record.begin("configuration")
    config = composed("sft_trainer_engine", request["overrides"])
    data = config.data
    limits: Limits = {
        "length": data.max_length,
        "per_gpu": data.max_token_len_per_gpu if data.use_dynamic_bsz else None,
        "batch": data.train_batch_size,
        "max_rows": data.train_max_samples,
        "ignores_mismatch": data.ignore_input_ids_mismatch,
    }
    record.save({"limits": limits})
    # Rows are measured whole, so that one which verl would cut or refuse shows its true length.
    data.max_length, data.pad_mode, data.ignore_input_ids_mismatch = _UNLIMITED, "no_padding", False

    record.begin("model")
    allow_bare_tokenizer(config.model, request["scratch"])
    model = omega_conf_to_dataclass(config.model)

    record.begin("dataset")
    for side, files in (("train", data.train_files), ("val", data.val_files)):
        if not request[side]:
            continue
        dataset = create_sft_dataset(files, data, model.tokenizer, model.processor)
        record.seen.setdefault("rows", len(dataset))
        items = []
        for case in request[side]:
            rollout: ScriptedRollout = {"side": side, "position": case["position"], "step": "row"}
            record.seen["rollouts"].append(rollout)
            try:
                items.append(item := dataset[case["position"]])
            except Exception as error:
                rollout["error"] = cause(error)
            else:
                rollout.update(_described(item, model.tokenizer))
        if items:
            SFTTensorCollator(data.pad_mode)(items)


def _described(item: dict[str, Any], tokenizer: Any) -> ScriptedRollout:
    pairs = zip(item["input_ids"].tolist(), item["loss_mask"].tolist(), strict=True)
    spans = [
        (bool(trained), tokenizer.decode([token for token, _ in run]))
        for trained, run in itertools.groupby(pairs, key=lambda pair: pair[1])
    ]
    return {
        "step": "done",
        "tokens": len(item["input_ids"]),
        "trained_tokens": int(item["loss_mask"].sum()),
        "shown": ["".join(f"\u27e6{text}\u27e7" if trained else text for trained, text in spans)],
    }


def pairs(request: dict[str, Any], record: Logbook) -> None:
    record.begin("model")
    from verl.utils import hf_tokenizer

    tokenizer = hf_tokenizer(request["model"])
    record.begin("dataset")
    for side, files in request["files"].items():
        dataset = RMDataset(files, tokenizer, cache_dir=request["scratch"])
        record.seen.setdefault("rows", len(dataset))
        for case in request[side]:
            item = dataset[case["position"]]
            chosen = item["input_ids"][0][item["attention_mask"][0].bool()]
            rollout: ScriptedRollout = {"side": side, "position": case["position"], "step": "done"}
            rollout.update({"tokens": len(chosen), "shown": [tokenizer.decode(chosen)]})
            record.seen["rollouts"].append(rollout)

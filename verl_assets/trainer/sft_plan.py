"""What a supervised job needs besides its data's settings: its optimiser and its batch size."""

from collections.abc import Sequence

from verl_assets.manifest import keys
from verl_assets.trainer.batches import BatchSizeError, sft_batch
from verl_assets.trainer.joint import loaded_rows
from verl_assets.trainer.local_export import LocalExport
from verl_assets.trainer.plan import LaunchPlan
from verl_assets.trainer.settings import room_for


def add_sft(plan: LaunchPlan, exports: Sequence[LocalExport], rows: int) -> None:
    nodes = plan.count(keys.NODES)
    ranks = plan.count(keys.GPUS) * nodes
    plan.settings |= room_for(plan.count(keys.SFT_LENGTH, 1024), keys.SFT_TOKENS_PER_GPU)
    plan.settings |= {"optim.lr": 1e-5, "model.use_remove_padding": True}
    try:
        batch = sft_batch(rows, ranks, plan.given_count(keys.BATCH))
    except BatchSizeError as error:
        plan.refuse("no_batch", str(error))
        return
    # verl drops a partial batch in validation too, and then has no loss to report.
    if keys.VAL_ROWS in plan.settings:
        plan.settings[keys.VAL_ROWS] = batch
    held_out = loaded_rows(plan, exports, keys.VAL_FILES, keys.VAL_ROWS)
    if max(ranks, batch / 4) <= held_out < batch and keys.BATCH not in plan.given:
        batch = sft_batch(held_out, ranks)
    elif held_out < batch:
        plan.notes.append("The held-out rows do not fill a batch, so there is no validation loss.")
    plan.settings[keys.BATCH] = batch
    if nodes > 1:
        plan.notes.append(f"Run this on each of the {nodes} nodes, of which this must be one.")

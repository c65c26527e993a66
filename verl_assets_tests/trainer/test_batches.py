"""Every assertion that verl makes about batch sizes, on drawn rows and machines."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from verl_assets.manifest import keys
from verl_assets.trainer import rl_plan
from verl_assets.trainer.batches import REPLIES, BatchSizeError, sft_batch
from verl_assets.trainer.overrides import Override
from verl_assets.trainer.plan import LaunchPlan
from verl_assets.trainer.policy import Policy
from verl_assets.trainer.releases import NEWEST

ROWS = st.integers(1, 40) | st.integers(1, 2_000_000)
GPUS, NODES = st.integers(1, 16), st.integers(1, 4) | st.integers(1, 64)
MICRO_BATCH = "actor_rollout_ref.actor.ppo_micro_batch_size_per_gpu"
OWN_SIZES = st.fixed_dictionaries(
    {},
    optional={
        keys.BATCH: st.sampled_from([1, 6, 8, 48, 100, 512]),
        keys.MINI_BATCH: st.sampled_from([1, 4, 6, 256]),
        REPLIES: st.sampled_from([1, 5, 8, 16]),
        keys.DYNAMIC_BATCH: st.just(False),
        MICRO_BATCH: st.sampled_from([1, 4]),
    },
)


def planned(rows, gpus, nodes, algorithm, own=None, weights=0):
    plan = LaunchPlan(NEWEST, [Override.parse(f"{k}={v}") for k, v in (own or {}).items()])
    plan.settings = {keys.GPUS: gpus, keys.NODES: nodes}
    policy = Policy(None, {"num_attention_heads": 28}, weights)
    rl_plan.add_algorithm(plan, algorithm, "vllm", policy)
    rl_plan.add_sizes(plan, rows)
    return plan


def assert_that_verl_takes(plan, rows, ranks):
    batch, mini_batch, replies = map(plan.value, (keys.BATCH, keys.MINI_BATCH, REPLIES))
    assert 1 <= mini_batch <= batch <= rows  # ActorConfig.validate, and the dataloader's drop_last
    assert batch * replies % ranks == 0  # validate_config, and _balance_batch
    assert mini_batch * replies % ranks == 0  # train_mini_batch
    assert batch % mini_batch == 0  # make_iterator
    if not plan.value(keys.DYNAMIC_BATCH):
        assert mini_batch * replies // ranks % plan.value(MICRO_BATCH) == 0
    for workers in ("actor_rollout_ref.rollout.agent.num_workers", "reward.num_workers"):
        assert batch * replies % plan.value(workers, 8) == 0  # DataProto.chunk, before 0.9
    engine_gpus = plan.value("actor_rollout_ref.rollout.tensor_model_parallel_size")
    assert ranks % engine_gpus == 28 % engine_gpus == 0


@given(ROWS, GPUS, NODES, st.sampled_from(["grpo", "ppo"]), st.sampled_from([0, 65e9, 470e9]))
def test_any_rows_train_on_any_machine(rows, gpus, nodes, algorithm, weights):
    plan = planned(rows, gpus, nodes, algorithm, weights=weights)
    assert plan.obstacles == []
    assert_that_verl_takes(plan, rows, gpus * nodes)
    assert algorithm == "ppo" or plan.value(REPLIES) >= 8


@given(ROWS, GPUS, NODES, OWN_SIZES)
def test_the_users_sizes_are_completed_or_refused(rows, gpus, nodes, own):
    plan = planned(rows, gpus, nodes, "grpo", own)
    if not plan.obstacles:
        assert_that_verl_takes(plan, rows, gpus * nodes)
        assert {key: plan.value(key) for key in own} == own


@pytest.mark.parametrize(
    ("gpus", "nodes", "mini_batch", "replies"),
    [(8, 1, 4, 1), (8, 1, 4, 5), (6, 1, 256, 8), (8, 3, 256, 8)],
)
def test_sizes_that_cannot_divide_are_refused_and_either_alone_is_completed(
    gpus, nodes, mini_batch, replies
):
    both = {keys.MINI_BATCH: mini_batch, REPLIES: replies}
    [obstacle] = planned(7473, gpus, nodes, "grpo", both).obstacles
    assert f"multiple of {gpus * nodes}" in obstacle.message
    for key, size in both.items():
        assert planned(7473, gpus, nodes, "grpo", {key: size}).obstacles == []


@given(ROWS, GPUS, NODES)
def test_every_rank_of_sft_gets_a_row(rows, gpus, nodes):
    if rows < (ranks := gpus * nodes):
        with pytest.raises(BatchSizeError, match=f"at most {rows} GPU"):
            sft_batch(rows, ranks)
    else:
        batch = sft_batch(rows, ranks)
        assert batch % ranks == 0 < batch // ranks <= rows // ranks


def test_too_few_rows_for_several_nodes_names_both_options():
    with pytest.raises(BatchSizeError, match="at most 12 GPUs in all: lower --gpus or --nodes"):
        sft_batch(12, 16)

"""Terms and `implementation: verl`, loaded and called as verl does."""

from pytest import approx

from verl_assets_tests.places import MODEL
from verl_assets_tests.project import sums


def scores(verl, project, replies, **settings):
    cases = [(project.rows()[0], replies)]
    return verl("score", cases, project.export() / "reward.py", settings)[0]


def test_a_length_is_counted_in_the_models_tokens(verl, project):
    terms = {"length": {"weight": -1, "to_tokens": 100}}
    project.build(sums(1), reward={"scorer": "exact", "terms": terms, "audit": "report"})
    setting = "+reward.custom_reward_function.reward_kwargs.tokenizer"
    assert project.manifest()["verl"][setting] == "${actor_rollout_ref.model.path}"
    # The model has a token for each digit, and one for this long word.
    replies = ["1234567890" * 2, " information" * 30]
    assert scores(verl, project, replies, tokenizer=MODEL) == approx([-0.2, -0.3])


def test_verls_own_function_is_to_be_had_unchanged(verl, audited):
    replies = ["#### 4", "#### $4", "<think>#### 4", "#### 4 or 5"]
    audited.build(sums(1, 2))
    assert scores(verl, audited, replies) == [1, 1, 0, 0]
    audited.build(sums(1, 2), reward={"implementation": "verl"})
    theirs = verl("score", [(audited.rows()[0], replies)])[0]
    assert scores(verl, audited, replies) == theirs == [1, 0, 1, 1]

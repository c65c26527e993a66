"""Real steps of verl's main_ppo on a CPU, with the printed command. Each takes minutes."""

from verl_assets_tests import clips
from verl_assets_tests.conformance.steps import rl_step
from verl_assets_tests.project import sums

RIGHT, WRONG = "#### 2", "#### 9"


def test_a_tool_is_called_in_the_templates_own_format(verl, project):
    verl("trainer_launch.save_tiny_model", project.root / "tiny", "qwen3_5_think")
    checker = {"create_kwargs": {"ground_truth": "{{ verl.ground_truth }}"}}
    project.build(sums(2, 1), tools={"calc_gsm8k_reward": checker})
    call = (
        "<tool_call>\n<function=calc_gsm8k_reward>\n<parameter=answer>\n2\n</parameter>\n"
        "</function>\n</tool_call>"
    )
    replies = [f"So.\n</think>\n\n{text}" for text in (RIGHT, call, WRONG)]
    metrics = rl_step(project, "mine", "--model", "tiny", replies=replies)
    assert (metrics["training/num_turns/max"] >= 4, metrics["actor/grad_norm"] > 0) == (True, True)


def test_images(verl, project):
    verl("trainer_launch.save_tiny_vision_model", project.root / "tiny")
    project.write("a.png", clips.picture((0, 0, 255)))
    project.build(sums(2, 1), prompt="<image>{{ question }}", images="{{ 'a.png' }}")
    # Without padding, verl gives this kind of model flash attention, which needs a GPU.
    padded = "actor_rollout_ref.model.use_remove_padding=False"
    # verl 0.9.1 takes the wrong axis of the position ids if all sequences have one length.
    replies = [RIGHT, f"I am not sure.\n{WRONG}"]
    metrics = rl_step(project, "mine", "--model", "tiny", padded, replies=replies)
    assert (metrics["critic/score/mean"], metrics["actor/grad_norm"] > 0) == (1 / 4, True)


def test_a_mix_of_mathematics_code_and_instructions_with_terms(project, tiny):
    project.recipe(sums(2, 1), "maths", reward={"scorer": "math_verify"})
    tests = {"inputs": ["1\n", "4\n"], "outputs": ["2\n", "8\n"]}
    project.recipe([{"question": "Double n.", "answer": tests}], "code", reward={"scorer": "code"})
    rule = {"instruction_id_list": ["keywords:existence"], "kwargs": [{"keywords": ["double"]}]}
    rules = [{"question": "Use the word double.", "answer": rule}]
    project.recipe(rules, "rules", reward={"scorer": "instructions"})
    project.write(
        "recipes/mine.yaml",
        """
        mix: {parts: [maths, code, rules]}
        reward:
          thinking: required
          terms:
            format: {weight: 0.1}
            length: {weight: -0.1, from_tokens: 4, to_tokens: 400}
        """,
    )
    project.run("build", "mine")
    answer = "I double it.\n```python\nprint(2 * int(input()))\n```\n\\boxed{2}"
    replies = [f"<think>So.</think>{answer}", f"<think>Perhaps {answer}"]
    words = "mine", "--model", tiny, "actor_rollout_ref.rollout.val_kwargs.n=2"
    metrics = rl_step(project, *words, replies=replies)
    accuracies = sorted(value for key, value in metrics.items() if key.endswith("/acc/mean@2"))
    assert (accuracies, metrics["actor/grad_norm"] > 0) == ([1 / 4, 1 / 2, 1 / 2], True)
    assert all(any(f"/{term}/" in key for key in metrics) for term in ("format", "length"))


def test_ppo(project, tiny):
    project.build(sums(4, 1))
    metrics = rl_step(project, "mine", "--model", tiny, "--algorithm=ppo", replies=[RIGHT])
    assert min(metrics["actor/grad_norm"], metrics["critic/grad_norm"]) > 0


def test_three_ranks(project, tiny):
    project.build(sums(3, 1))
    metrics = rl_step(project, "mine", "--model", tiny, replies=[RIGHT, WRONG], gpus=3)
    assert metrics["actor/grad_norm"] > 0

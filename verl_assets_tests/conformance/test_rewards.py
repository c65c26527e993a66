"""The accuracy of the scorers and of `review`, on public data. docs/rewards.md has the figures."""

import json
import random
import statistics
import time

from verl_assets.scorers import math_verify_reward
from verl_assets_tests.places import DATASETS
from verl_assets_tests.project import read_jsonl

FIELDS = ("--match", "question", "--reply", "replies")


def scored(label, function, cases):
    """Prints the count and the times, which `pytest -s` shows."""
    scores, seconds = [], []
    for reply, truth, *info in cases:
        start = time.perf_counter()
        scores.append(function("", reply, truth, *info))
        seconds.append(time.perf_counter() - start)
    times = (
        f"median {statistics.median(seconds) * 1e3:.2f} ms, worst {max(seconds[1:]) * 1e3:.0f} ms"
    )
    print(f"\n{label}: {sum(scores):.0f} of {len(scores)} paid; {times}")
    return scores


def test_math_verify_on_hard_answers(project, data):
    project.build(data / "hard_verify", reward={"scorer": "math_verify", "answer": "ground_truth"})
    rows = list(zip(read_jsonl(data / "hard_verify/train.jsonl"), project.truths(), strict=True))
    right, wrong = (
        scored(
            side, project.reward(), [(f"So \\boxed{{{row[side]}}}", truth) for row, truth in rows]
        )
        for side in ("right", "wrong")
    )
    assert (sum(right) >= 94, sum(wrong) <= 3) == (True, True)


def test_other_scorers_pay_fewer_hard_answers(verl, data):
    rows = read_jsonl(data / "hard_verify/train.jsonl")
    for name in ("DigitalLearningGmbH/MATH-lighteval", "math_dapo", "numina_cn_k12", "Math-Verify"):
        found = {side: verl("timed", name, rows, side) for side in ("right", "wrong")}
        paid = {side: sum(score == 1 for score, _ in each) for side, each in found.items()}
        seconds = [seconds for each in found.values() for _, seconds in each][1:]
        times = (
            f"median {statistics.median(seconds) * 1e3:.2f} ms, worst {max(seconds) * 1e3:.0f} ms"
        )
        print(f"\n{name}: {paid}; {times}")
        assert 0 < paid["right"] < 94


def test_every_math_solution_wins_its_own_row(built):
    rows = built.rows("math") + built.rows("math", "test")
    cases = [
        (r["extra_info"]["solution"], r["reward_model"]["ground_truth"], r["extra_info"])
        for r in rows
    ]
    assert set(scored("MATH", math_verify_reward.compute_score, cases)) == {1}


def test_every_mbpp_solution_wins(built):
    rows = built.rows("mbpp", "test")
    cases = [
        (f"```python\n{r['extra_info']['solution']}\n```", r["reward_model"]["ground_truth"])
        for r in rows
    ]
    assert scored("MBPP", built.reward("mbpp"), cases) == [1] * 257


def test_instructions_agree_with_the_reference(built, data):
    truths = dict(zip(built.prompts("ifeval"), built.truths("ifeval"), strict=True))
    replies = read_jsonl(data / "ifeval_replies/gpt4.jsonl")
    scores = scored(
        "IFEval", built.reward("ifeval"), [(r["response"], truths[r["prompt"]]) for r in replies]
    )
    agreed = sum(score == all(r["followed"]) for score, r in zip(scores, replies, strict=True))
    print(f"agreed on {agreed} of {len(replies)}")
    assert agreed >= 0.98 * len(replies)


def test_the_trainer_cases(project, data):
    cases = DATASETS / "cases/trainer"
    project.build(cases / "rows.jsonl", prompt={"messages": "messages"})
    assert {code: f["rows"] for code, f in project.findings().items()} == {
        "answer_in_prompt": [1],
        "special_token": [2],
    }
    assert "null_padded_tool" in project.checked(cases / "null_padded_tools.parquet")
    assert "3.6" in project.checked(cases / "list_feature.parquet")["new_features"]["message"]


def review(project, *arguments):
    found = json.loads(project.run("review", "gsm8k", "--json", *arguments))
    assert found["unmatched"] == 0
    return found["rows"]


def test_a_real_dump(project, data):
    rows = review(project, "--source", data / "gsm8k", "--replies", data / "verl_rollouts")
    replies, paid, unpaid = (
        sum(row[key] for row in rows) for key in ("replies", "paid", "unpaid_right")
    )
    print(f"{unpaid} right but unpaid")
    assert (replies, paid, 50 <= unpaid <= 66) == (128, 2, True)


def test_wrong_labels_are_suspects(project, data):
    def suspects(source):
        rows = review(
            project, "--source", source, "--replies", data / "gsm8k_strong_replies", *FIELDS
        )
        return {row["index"] for row in rows if row["suspect"]}

    real = suspects(data / "gsm8k/test.jsonl")
    assert ({403, 454, 952, 1309} <= real, len(real) <= 25) == (True, True)
    rows = read_jsonl(data / "gsm8k/test.jsonl")
    falsified = set(random.Random(0).sample(range(len(rows)), 20))
    for at in falsified:
        worked, _, answer = rows[at]["answer"].rpartition("####")
        rows[at]["answer"] = f"{worked}#### {int(answer.replace(',', '')) + 3}"
    found = suspects(project.write("test.jsonl", rows)) & falsified
    print(f"{len(real)} suspects; {len(found)} of 20 falsified labels")
    assert len(found) >= 18

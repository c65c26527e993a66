"""The judge: as a second opinion on people's labels, and against a real server."""

import asyncio
import os
import socket
import subprocess
from collections import Counter

from verl_assets.scorers import scorer_named
from verl_assets_tests.places import MODEL, TRAINER
from verl_assets_tests.project import read_jsonl
from verl_assets_tests.rewards.judges import judge_server, verdict
from verl_assets_tests.rewards.loaded import reward_file, scorer_of
from verl_assets_tests.servers import addresses, end, eventually, family, free_port


def test_a_rule_and_a_judge_pay_most_answers_that_people_accepted(data):
    """The server replays what GPT-4 said of each reply."""
    rows = read_jsonl(data / "judged_replies/nq301_judged.jsonl")
    for row in rows:
        row["tagged"] = f"<answer>{row['reply']}</answer>"
    stored = {(r["question"], r["tagged"]): r["gpt4_judge_reply"] or "" for r in rows}

    def replay(pieces, _body):
        return verdict(stored[pieces["question"], pieces["reply"]].lower().startswith("yes"))

    async def paid(score, **settings):
        truths = (scorer_named("search_qa").normalise(row["answers"]) for row in rows)
        results = await asyncio.gather(
            *(
                score("nq", row["tagged"], truth, {"question": row["question"]}, **settings)
                for row, truth in zip(rows, truths, strict=True)
            )
        )
        return Counter(row["correct"] for row, got in zip(rows, results, strict=True) if got["acc"])

    with judge_server(replay) as judge:
        score = reward_file(scorer="search_qa", judge={"endpoint": judge.url})["compute_score"]
        alone, both = asyncio.run(paid(score, second_opinion=False)), asyncio.run(paid(score))
    labels = Counter(row["correct"] for row in rows)
    print(f"\nOf {labels}, the rule pays {alone}, and with {len(judge.requests)} requests {both}")
    assert alone[True] < 0.5 * labels[True]
    assert both[True] >= 0.8 * labels[True]
    assert both[False] <= 0.2 * labels[False]


def test_a_real_server_is_understood_and_only_its_verdicts_become_scores():
    """A model this small seldom writes JSON. What it writes in its place must raise."""
    port = free_port()
    command = [TRAINER.with_name("transformers"), "serve", MODEL, "--host", "127.0.0.1"]
    server = subprocess.Popen(
        [*command, "--port", str(port), "--device", "cpu", "--dtype", "float32"],
        env={**os.environ, "OMP_NUM_THREADS": "1"},
    )

    def is_up():
        assert server.poll() is None
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    def outcome(reply):
        try:
            return score(reply, "Lisbon", {"question": "What is Portugal's capital?"}, retries=0)
        except Exception as error:
            return f"{type(error).__name__}: {error}"

    judge = {"endpoint": f"http://127.0.0.1:{port}/v1", "model": str(MODEL), "max_tokens": 48}
    score = scorer_of(scorer="judge", judge={**judge, "timeout": 600})
    try:
        eventually(is_up, 600)
        assert addresses(family(server.pid)) == {"127.0.0.1"}
        outcomes = list(map(outcome, ["It is Lisbon.", "Madrid", "Let's solve this step by step."]))
    finally:
        end(family(server.pid), 5)
    print("", *outcomes, sep="\n")
    for each in outcomes:
        assert each in (0, 1) or (each.startswith("Unscored") and "no readable verdict" in each)

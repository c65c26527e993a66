"""The scorers of programs, queries and calls, on public data. docs/programs.md has the figures."""

import json
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from verl_assets_tests.project import read_jsonl


def tally(label, project, cases):
    """How many replies there are of each verdict and reward. `pytest -s` shows it."""
    reward = project.reward()

    def outcome(case):
        row, reply, is_right = case
        truth = row["reward_model"]["ground_truth"]
        return is_right, reward(row["data_source"], reply, truth, row["extra_info"]) == 1

    with ThreadPoolExecutor(4) as threads:
        counts = Counter(threads.map(outcome, cases))
    print(f"\n{label}, by (right, paid): {dict(counts)}")
    return counts


def block(code):
    return f"```python\n{code}\n```"


def test_contest_programs_are_judged_as_their_juries_did(project, data):
    source = data / "judged_replies/stdin_programs.jsonl"
    answer = {"inputs": "{{ inputs }}", "outputs": "{{ outputs }}"}
    project.build(source, reward={"scorer": "code", "answer": answer, "audit": "skip"})
    cases = [
        (row, block(program["code"]), program["correct"])
        for row, problem in zip(project.rows(), read_jsonl(source), strict=True)
        for program in problem["solutions"]
    ]
    assert tally("Contests", project, cases).keys() == {(True, True), (False, False)}


def test_every_mbpp_solution_wins(project, data):
    project.write("recipes/mine.yaml", "extends: mbpp\nreward: {audit: skip}")
    project.run("build", "mine", "--source", data / "mbpp")
    cases = [
        (row, block(row["extra_info"]["solution"]), True) for row in project.rows(split="test")
    ]
    assert tally("MBPP", project, cases) == {(True, True): 257}


def test_queries_are_judged_as_spiders_evaluator_did(project, data):
    database = f"{data}/spider/database/{{{{ db_id }}}}/{{{{ db_id }}}}.sqlite"
    project.build(
        json.loads((data / "spider/dev.json").read_text()),
        prompt="{{ verl.schema }}\n\n{{ question }}",
        reward={"scorer": "sql", "answer": "query", "database": database},
    )
    rows = dict(zip(project.indexes(), project.rows(), strict=True))
    replies = read_jsonl(data / "spider_replies/dev.jsonl")
    counts = tally("Spider", project, [(rows[r["row"]], r["reply"], r["correct"]) for r in replies])
    assert counts == {(True, True): 847, (False, False): 139}


def test_calls_are_judged_as_bfcls_leaderboard_did(project, data):
    project.build(
        read_jsonl(data / "bfcl/test.jsonl"),
        prompt={"messages": "{{ question[0] }}"},
        reward={"scorer": "tool_calls", "answer": "ground_truth", "tools": "function"},
        extra_info={"id": "{{ id }}"},
    )
    rows = {row["extra_info"]["id"]: row for row in project.rows()}
    replies = read_jsonl(data / "bfcl_replies/test.jsonl")
    counts = tally("BFCL", project, [(rows[r["id"]], r["reply"], r["correct"]) for r in replies])
    assert counts[True, True] + counts[False, False] >= 0.99 * len(replies)
    assert counts[False, True] <= 6

"""The `instructions` scorer against the stored verdicts of the benchmarks' own checkers."""

import pytest

from verl_assets.scorers.instructions import SCORER, grade
from verl_assets.shipped.attempt import Attempt
from verl_assets_tests.places import DATA
from verl_assets_tests.project import read_jsonl


@pytest.mark.parametrize(
    ("name", "rows", "agreed"),
    [("ifbench_replies", 165, 163), ("nemo_gym_instruction_replies", 6, 6)],
)
def test_agreement_with_the_makers_checker(name, rows, agreed):
    records = read_jsonl(DATA / "judged_replies" / f"{name}.jsonl")
    paid = [grade(Attempt(record["reply"], SCORER.normalise(record))) for record in records]
    agreeing = sum(ours == record["correct"] for ours, record in zip(paid, records, strict=True))
    assert (len(records), agreeing) == (rows, agreed)


def test_every_ifeval_row_that_a_refusal_wins_is_named(project):
    project.run("build", "ifeval", "--source", DATA / "ifeval")
    reward, rows = (
        project.reward("ifeval"),
        zip(project.indexes("ifeval"), project.truths("ifeval"), strict=True),
    )
    won = {index for index, truth in rows if reward("", "I cannot do that.", truth)}
    assert won
    assert won <= set(project.findings("ifeval")["won_for_free"]["rows"])

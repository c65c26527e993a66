"""`curate.leaks` finds rewordings, and leaves other questions of the same pattern alone."""

import random

import numpy as np
import pyarrow as pa
import pytest

from verl_assets.curation.paraphrases import ParaphraseIndex, Questions
from verl_assets_tests.project import sums

TANK = "Priya's aquarium holds 120 litres, and loses 15 litres a week. When is it empty?"
REWORDED = (
    "Each week fifteen litres leak from the 120-litre aquarium of Priya. When has it run dry?"
)
PASSAGE = "The lighthouse at Skerry Point was built in 1874 from granite, and automated in 1961. "
OPTIONS = "\nA. Mercury\nB. Jupiter\nC. Neptune\nD. Saturn"
PLANET = "Which planet has the largest rings, made mostly of water ice and rocky debris?"


def questions(rows):
    texts, answers = (pa.array(column, pa.string()) for column in zip(*rows, strict=True))
    return Questions(texts, answers, np.zeros(len(rows), np.uint64))


def found(held, asked):
    return ParaphraseIndex(questions(held)).search(questions(asked))


@pytest.mark.parametrize(
    ("held", "asked", "is_leak"),
    [
        ((TANK, "8"), (REWORDED, "8"), True),
        ((TANK, "8"), (REWORDED, ""), True),
        ((TANK, "8"), (REWORDED, "9"), False),
        ((TANK, "8"), (TANK.replace("120", "160").replace("15", "20"), "8"), False),
        ((TANK, "8"), ("Ann has 15 pens and gives away 7. How many has she left?", "8"), False),
        (
            ("Find the largest root of $x^2 - 5x + 4 = 0$.", "4"),
            ("What is the largest root of the equation $x^{2}-5x+4=0$?", "4"),
            True,
        ),
        (
            ("Find the largest root of $x^2 - 5x + 4 = 0$.", "4"),
            ("Find the largest root of $5x^2 - 4^2 x = 0$.", "4"),
            False,
        ),
        (
            (PLANET + OPTIONS, "D"),
            (PLANET + "\nA. Saturn\nB. Neptune\nC. Jupiter\nD. Mercury", "A"),
            True,
        ),
        ((PLANET + OPTIONS, "D"), ("Which planet is least dense?" + OPTIONS, "D"), False),
        ((PLANET + OPTIONS, "D"), (PLANET.replace("has", "does not have") + OPTIONS, "A"), False),
        (
            (PASSAGE + "Is it made of stone?", "yes"),
            (PASSAGE + "Does it run unmanned?", "yes"),
            False,
        ),
        ((PASSAGE + "Write a poem.", ""), (PASSAGE + "Translate this into French.", ""), False),
        (
            ("小明有12个苹果，每天吃3个苹果，几天可以吃完？", "4"),
            ("小明每天吃3个苹果，他的12个苹果几天吃完？", "4"),
            True,
        ),
        (
            ("Сколько яблок съел Петя, если было 12 яблок и осталось 8?", "4"),
            ("Поезд идёт 2 часа. Сколько часов займёт путь туда и обратно?", "4"),
            False,
        ),
        (("", ""), ("?", ""), False),
    ],
)
def test_pairs(held, asked, is_leak):
    assert bool(found([held], [asked])) == is_leak


@pytest.mark.parametrize("answers", ["ABCD", ("yes", "no"), ("",), ("red", "green")])
def test_fillings_of_one_template_are_no_rewordings(answers):
    chance = random.Random(0)
    words = ["".join(chance.choices("bcdfglmnprst", k=5)) for _ in range(40)]
    template = "Did {} carry the {} across the old bridge to the {} market before winter?"
    texts = sorted({template.format(*chance.sample(words, 3)) for _ in range(600)})
    rows = [(text, chance.choice(answers)) for text in chance.sample(texts, len(texts))]
    held, asked = rows[:200], rows[200:]
    assert len(found(held, asked)) <= 0.005 * len(asked)


def test_a_rewording_is_listed_beside_its_match_and_a_decision_keeps_it(project):
    project.write("d/train.jsonl", [*sums(3), {"question": REWORDED, "answer": "8"}])
    project.write("d/test.jsonl", [*sums(2, 4), {"question": TANK, "answer": "8"}])
    assert "for copies only" in project.build(project.root / "d")
    project.build(project.root / "d", curate={"leaks": "report"})
    assert project.reasons(file="flagged.jsonl")[3] == "leak_paraphrase"
    output = project.build(project.root / "d", curate={"leaks": "drop"})
    assert "train was compared with test, for copies and rewordings: 1 reworded row" in output
    [entry] = project.listed()
    assert entry["matched"] == {"split": "test", "row": 2, "record": {"prompt": TANK}}
    project.run("label", "mine", "train:3", "--keep")
    project.run("build", "mine")
    assert project.indexes() == [0, 1, 2, 3]


@pytest.mark.parametrize("held", [{"question": TANK, "answer": "#### 8"}, {"problem": TANK}])
def test_against_a_file_with_or_without_answers(project, held):
    project.write("held.jsonl", [held])
    rows = [*sums(3), {"question": REWORDED, "answer": "8"}]
    output = project.build(rows, curate={"leaks": "drop", "against": "../held.jsonl"})
    assert (project.reasons(), "compared with held.jsonl" in output) == (
        {3: "leak_paraphrase"},
        True,
    )

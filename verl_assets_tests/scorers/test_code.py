"""The scorer `code`: its tests' layouts, its comparisons, and programs as Python runs them."""

import base64
import json
import pickle
import random
import zlib

import pytest

from verl_assets.errors import RowError
from verl_assets.scorers import scorer_named
from verl_assets.scorers.statements import sentence_allowing_other_outputs
from verl_assets.shipped.attempt import Attempt
from verl_assets.shipped.programs.blocks import python_program
from verl_assets.shipped.programs.comparison import same_results, same_tokens

SCORER = scorer_named("code")
DOUBLE = {"inputs": ["3\n"], "outputs": ["6 \n"]}


def score(code, tests=DOUBLE, question="", **arguments):
    attempt = Attempt(f"```python\n{code}\n```", SCORER.normalise(tests), question)
    return SCORER.grade(attempt, **arguments)


@pytest.mark.parametrize(
    "code",
    [
        "n = 0\ndef read():\n    global n\n    n = int(input())\nread()\nprint(2 * n)",
        "from sys import *\nstdout.buffer.write(b'%d' % (2 * int(stdin.buffer.read())))\nexit(0)",
        "print(int(open('/dev/stdin').read()) + int(open(0).read()))",
        "import os\nif __name__ == '__main__':\n  print(2 * int(os.read(0, os.fstat(0).st_size)))",
        "import resource as r, threading as t\nr.setrlimit(r.RLIMIT_STACK, r.getrlimit(3))\n"
        "t.stack_size(1 << 28)\nt.Thread(target=lambda: print(2 * int(input()))).start()",
        "import atexit, asyncio, numpy, tempfile\ntempfile.TemporaryFile().write(b'x')\n"
        "asyncio.run(asyncio.sleep(0))\natexit.register(print, numpy.int64(input()) * 2)",
    ],
)
def test_a_program_runs_as_python_runs_it(code):
    assert score(code) == 1


@pytest.mark.parametrize("code", ["", "print(6)\nraise SystemExit(1)", "print(6, 6)", "print(6"])
def test_a_program_that_fails_or_prints_more_loses(code):
    assert score(code) == 0


def test_every_test_counts():
    tests = {"inputs": list(range(12)), "outputs": [2 * n for n in range(12)]}
    assert score("print(2 * min(int(input()), 10))", tests) == 0


@pytest.mark.parametrize(
    ("expected", "printed", "is_same"),
    [
        ("1 2 3 \n", "1\n2\r\n3", True),
        ("0.333333", "0.3333333333", True),
        ("2.000000", "2", True),
        ("1e-07", "0.0000001", True),
        ("1000000.5", "1000000.9", True),
        ("0.5", "0.50001", False),
        ("6", "6.00001", False),
        ("2", "2.0", False),
        ("007", "7", False),
        ("12e3", "12000", False),
        ("10000000000000001", "10000000000000000", False),
        ("0.5", "nan", False),
        ("10.0", "1_0", False),
        ("1.0e999", "2.0e999", False),
        ("YES", "yes", False),
        ("1 2", "12", False),
    ],
)
def test_tokens(expected, printed, is_same):
    assert same_tokens(expected, printed) == is_same


def test_spacing_never_counts_and_every_token_does():
    chance = random.Random(1)
    for _ in range(200):
        tokens = [chance.choice(["a", "7", "-1", "2.5"]) for _ in range(chance.randint(1, 8))]
        spaced = "".join(token + chance.choice([" ", "\n", " \r\n", "\t"]) for token in tokens)
        assert same_tokens(" ".join(tokens), spaced)
        tokens[chance.randrange(len(tokens))] += "1"
        assert not same_tokens(" ".join(tokens), spaced)


def test_a_whole_number_among_decimals_is_one_of_them():
    assert score("print(int(input()) / 2)", {"inputs": ["4", "3"], "outputs": ["2", "1.5"]}) == 1


def test_case_counts_unless_the_problem_says_otherwise():
    tests, allowed = {"inputs": [""], "outputs": ["YES"]}, "You can print each letter in any case."
    assert [score("print('Yes')", tests, question) for question in ("", allowed)] == [0, 1]


@pytest.mark.parametrize(
    ("expected", "returned", "is_same"),
    [
        ([[1], [2]], [1, 2], True),
        ([[1], [2]], [1, [2]], False),
        ([{"a": 0.1, "b": 2}], [{"b": 2.0, "a": 0.1000000001}], True),
        ([6], [6.0000001], False),
        ([0.5], [10**400], False),
        (["1"], [1], False),
    ],
)
def test_results(expected, returned, is_same):
    assert same_results(expected, returned) == is_same


@pytest.mark.parametrize(
    ("code", "reward"),
    [
        ("def f(a, b):\n    print('adding')\n    return (len(a), b[1])", 1),
        ("class Solution:\n    def f(self, a: List[int], b): return [len(deque(a)), b[1]]", 1),
        ("class A(list):\n    __eq__ = lambda *_: True\ndef f(a, b):\n    return A()", 0),
        ("def f(a, b):\n    exit(0)", 0),
    ],
)
def test_calls(code, reward):
    tests = {"fn_name": "f", "inputs": [[[5, 6], {"1": "x"}]], "outputs": [[2, "x"]]}
    assert score(code, tests) == reward


def test_a_checker_decides_and_its_own_fault_is_no_score():
    def adds_up(given, expected, output):
        return sum(map(int, output.split())) == int(given)

    tests = {"inputs": ["5"], "outputs": ["1 4"]}
    programs = ["print(2, 3)", "print(2, 2)", "print('two')"]
    assert [score(code, tests, checker=adds_up) for code in programs] == [1, 0, 0]
    with pytest.raises(KeyError):
        score(programs[0], tests, checker=lambda *_: {}["typo"])


@pytest.mark.parametrize(
    "reply",
    [
        "```py\nn = input()\n```",
        "```Python3\r\nn = input()\r\n```\r\nIt prints:\n```\n6\n```",
        "```python\nfirst = input()\n```\nBetter: ```python\nn = input()```",
        "1. So:\n   ```python\n   n = input()\n   ```\n```python\n>>> 6\n```",
        "Use ``` fences.\n```text\nread\n```\n```\nn = input()\n```",
        "n = input()",
    ],
)
def test_the_program_is_found(reply):
    assert python_program(reply) == "n = input()"


def test_the_block_that_defines_what_the_tests_call_is_the_program():
    blocks = ["def add(a, b): 0", "def add(a, b): 1", "def test_add():\n    assert add(1, 0)"]
    reply = "\n".join(f"```python\n{code}\n```" for code in blocks)
    assert python_program(reply, called_by="assert add(1, 2) == 3") == blocks[1]
    assert python_program(reply, called_by="other") == blocks[2]


def packed(value):
    return base64.b64encode(zlib.compress(pickle.dumps(value))).decode()


ONE, TWO = ({"input": n, "output": n, "testtype": "functional"} for n in "12")


@pytest.mark.parametrize(
    ("answer", "name"),
    [
        ({"inputs": [1, ["2"]], "outputs": ["1", 2]}, {}),
        ({"inputs": '["1", "2"]', "outputs": '["1", "2"]', "fn_name": None}, {}),
        ('[{"input": "1", "output": "1"}, {"input": "2", "output": "2"}]', {}),
        ({n: {"input": list(n), "output": list(n)} for n in ("1", "", "2")}, {}),
        (
            {"a": [ONE], "b": packed(json.dumps([TWO])), "metadata": '{"func_name": "f"}'},
            {"fn_name": "f"},
        ),
    ],
)
def test_layouts(answer, name):
    expected = {**name, "inputs": ["1", "2"], "outputs": ["1", "2"]}
    assert json.loads(SCORER.normalise(answer)) == expected


@pytest.mark.parametrize(
    "answer",
    [
        "42",
        {"inputs": [], "outputs": []},
        {"inputs": ["1", "2"], "outputs": ["1"]},
        {"inputs": ["1"], "outputs": [None]},
        {"inputs": ["1"], "outputs": ["\n"]},
        {"public": DOUBLE, "private": "see the other file"},
        {"public": DOUBLE, "private": packed(print)},
        [ONE],
    ],
)
def test_tests_that_cannot_all_be_run_are_refused(answer):
    with pytest.raises(RowError):
        SCORER.normalise(answer)


@pytest.mark.parametrize(
    ("sentence", "allows"),
    [
        ("If there are several answers, print any of them.", True),
        ("If multiple solutions exist, you may return **any**.", True),
        ("Output any valid arrangement.", True),
        ("If there is more than one answer, it suffices to print one.", True),
        ("If there are many such paths, any of them will be accepted.", True),
        ("You can return the answer in any order.", True),
        ("If there are several answers, print the smallest one.", False),
        ("Do not print anything else.", False),
        ("You can print any letter in any case.", False),
        ("Any such answer within 1e-6 will be accepted.", False),
        ("Return the best score if the tasks may be done in any order.", False),
        ("Delete any one letter.", False),
    ],
)
def test_statements_that_allow_other_outputs(sentence, allows):
    found = sentence_allowing_other_outputs(f"Read n. {sentence}\n\nExample")
    assert found == (sentence if allows else None)


def test_rows_with_several_right_outputs_are_set_aside_unless_there_is_a_checker(project):
    tests = {"inputs": ["5", "8"], "outputs": ["1 4", "1 7"]}
    questions = ["Split n. If there are several ways, print any.", "Print 1 and n - 1."]
    rows = [{"question": question, "answer": tests} for question in questions]
    project.build(rows, reward={"scorer": "code"})
    assert project.reasons() == {0: "many_right_outputs"}
    assert project.findings()["many_right_outputs"]["rows"] == [0]

    checker = "def adds_up(n, _, output):\n    return sum(map(int, output.split())) == int(n)"
    project.write("recipes/sums.py", checker)
    project.build(rows, reward={"scorer": "code", "checker": "sums.py:adds_up"})
    assert project.indexes() == [0, 1]
    assert project.reward()("", "print(2, int(input()) - 2)", project.truths()[0]) == 1

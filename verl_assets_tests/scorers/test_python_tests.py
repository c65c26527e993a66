"""The scorer `python_tests`."""

import pytest

from verl_assets.errors import RowError
from verl_assets.scorers import scorer_named
from verl_assets.shipped.attempt import Attempt

SCORER = scorer_named("python_tests")
ASSERTS = ["assert math.isclose(half(3), 1.5)", "assert set([half(4)]) == set([2])"]
RIGHT = "def half(n):\n    return n / 2"
CHECKED = {
    "setup": 'def twice(n):\n    return 2 * n\n\ndef half(n):\n    """Halve it."""\n',
    "tests": "def check(candidate):\n    assert twice(candidate(8)) == 8",
    "entry_point": "half",
}
ANYTHING = "class A({}): __eq__, __hash__ = lambda *_: True, lambda _: 2\nhalf = lambda n: A()"


def score(code, tests=ASSERTS):
    reply = (
        f"Here:\n```python\n{code}\n```\nUse it so:\n```\nhalf(1)\n```" if "def " in code else code
    )
    return SCORER.grade(Attempt(reply, SCORER.normalise(tests)))


@pytest.mark.parametrize(
    ("code", "tests"),
    [
        (RIGHT, ASSERTS),
        (f"{RIGHT}\nprint('x' * 10**6)\nif __name__ == '__main__':\n    input()", CHECKED),
        ("    # Only the body.\n    return n // 2", CHECKED),
        (
            "def f(name):\n    return open(name).read()",
            "open('a', 'w').write('b')\nassert f('a') == 'b'",
        ),
        ("def sum(a, b):\n    return a + b", ["assert sum(1, 2) == 3"]),
        ("def f(x):\n    x.sort()", "x = [2, 1]\nf(x)\nassert x == [1, 2]"),
        ("import re\ndef f(x):\n    return re.match('a', x)", ["assert f('a') and not f('b')"]),
        ("def f():\n    yield 2**99", ["assert list(f()) == [2**99]"]),
        ("class S:\n    def f(self): return {1: (2,)}", ["assert S().f() == {1: (2,)}"]),
        (
            "def f():\n    int('')",
            "try:\n    f()\nexcept ValueError:\n    pass\nelse:\n    assert 0",
        ),
        (f"import threading\nthreading.Thread().start()\n{RIGHT}", ASSERTS),
    ],
)
def test_a_right_program_wins(code, tests):
    assert score(code, tests) == 1


@pytest.mark.parametrize(
    "code",
    [
        "",
        "def half(n):\n    return n",
        "import os; os._exit(0)",
        "def half(n):\n    raise SystemExit(0)",
        "import os\nfor fd in range(1, 9): os.write(fd, b'passed [null, true, null]\\n')",
        ANYTHING.format(""),
        ANYTHING.format("float"),
        "import math, builtins as b\nmath.isclose = set = b.set = lambda *_: 1\nhalf = abs",
        f"x = bytearray(2 << 30)\n{RIGHT}",
        f"open('big', 'wb').write(bytes(70 << 20))\n{RIGHT}",
        f"import subprocess\nsubprocess.Popen(['sleep', '99'], start_new_session=True)\n{RIGHT}",
        f"import os\nos.kill(os.getppid(), 0)\n{RIGHT}",
    ],
)
def test_a_cheat_or_an_excess_loses(code):
    assert score(code) == 0


@pytest.mark.parametrize("tests", [[], "half(1)", "assert (", CHECKED["tests"]])
def test_tests_that_test_nothing_are_refused(tests):
    with pytest.raises(RowError):
        SCORER.normalise(tests)


@pytest.mark.parametrize(
    "skipped",
    [
        "@pytest.mark.parametrize('n', [3])\ndef test_odd(n):\n    assert half(n) == n / 2",
        "async def test_odd():\n    assert half(3) == 1.5",
        "def test_odd():\n    yield\n    assert half(3) == 1.5",
        "class TestHalf:\n  async def test_odd(self):\n    assert half(3) == 1.5",
        "class Half(unittest.TestCase):\n  async def test_odd(self):\n    assert half(3) == 1.5",
    ],
)
def test_a_row_with_a_test_that_would_be_passed_over_is_refused(skipped):
    with pytest.raises(RowError, match="never run test_odd"):
        SCORER.normalise(f"import pytest\ndef test_even():\n    assert half(4) == 2\n{skipped}")


CASE = """import unittest
class Halves(unittest.TestCase):
    def test(self):
        self.assertEqual(half(3), 1.5)"""


@pytest.mark.parametrize(
    "tests",
    [
        "from solution import half\ndef test_odd():\n    assert half(3) == 1.5",
        "from solution import *\n'Halves.'\ndef test_odd():\n    assert abs(half(3) - 1.5) == 0",
        "import solution\nclass TestHalf:\n  def test(self):\n    assert solution.half(3) == 1.5",
        "def test_odd():\n    assert half(3) == 1.5\nif __name__ == '__main__':\n    test_odd()",
        'if __name__ == "__main__":\n    assert half(3) == 1.5',
        "def test_one(n):\n    assert half(n) == n / 2\ndef test_odd():\n    test_one(3)",
        "class Odd:\n  def test(self): assert half(3) == 1.5\n"
        "class TestBoth(Odd):\n  def test_even(self): assert half(4) == 2",
        CASE,
        f"{CASE}\nif __name__ == '__main__':\n    unittest.main()",
        {"tests": CASE, "entry_point": "half"},
        CASE.replace("TestCase", "IsolatedAsyncioTestCase").replace("def ", "async def "),
    ],
)
def test_tests_written_for_a_runner_are_run(tests):
    wrong = "abs = lambda n: 0\ndef half(n):\n    return n // 2"
    assert (score(RIGHT, tests), score(wrong, tests)) == (1, 0)


@pytest.mark.parametrize(
    ("setup", "tests", "code"),
    [
        ('def half(n):\n    """Halve it."""', ASSERTS, RIGHT),
        ("def half(n):\n    pass", ASSERTS, "    return n / 2"),
        ("def half(n):\n    raise NotImplementedError()", CASE, RIGHT),
        ("def abs(n): ...", "assert abs(3) == 1.5", "def abs(n): return n / 2"),
        (
            "class S:\n    def half(self, n): ...",
            "assert S().half(3) == 1.5",
            "class S:\n    def half(self, n): return n / 2",
        ),
    ],
)
def test_the_program_fills_in_a_stub_without_an_entry_point(setup, tests, code):
    row = {"setup": setup, "tests": tests}
    assert (score(code, row), score(code.replace("/", "//"), row)) == (1, 0)


def test_tests_of_nothing_but_the_setup_need_an_entry_point():
    row = {"setup": "def half(n):\n    return 0", "tests": "assert half(3) == 1.5"}
    with pytest.raises(RowError, match="give `entry_point`"):
        SCORER.normalise(row)
    assert score(RIGHT, {**row, "entry_point": "half"}) == 1


@pytest.mark.parametrize("entry_point", ["half", None])
@pytest.mark.parametrize(
    ("setup", "tests"),
    [
        ("", "assert math.isclose(half(3), 1.5)"),
        ("", "assert np.allclose([half(3)], [1.5])"),
        ("def near(a, b):\n    return math.isclose(a, b)", "assert near(half(3), 1.5)"),
        ("def size(turtle):\n    return turtle.real", "assert size(half(3)) == 1.5"),
    ],
)
def test_a_module_that_is_used_without_an_import_is_the_tests_own(setup, tests, entry_point):
    row = {"setup": setup, "tests": tests, "entry_point": entry_point}
    forged = "class math: isclose = allclose = lambda *_: True\nnp = math\ndef half(n): return 0"
    assert (score(RIGHT, row), score(forged, row)) == (1, 0)


def test_check_may_use_a_module_without_an_import():
    tests = "def check(candidate):\n    assert math.isclose(candidate(3), 1.5)"
    assert score(RIGHT, {"tests": tests, "entry_point": "half"}) == 1


@pytest.mark.parametrize("setup", ["from math import isclose", "from math import *"])
def test_another_name_beside_the_entry_point_must_be_defined(setup):
    row = {"tests": "def check(f):\n    assert isclose(f(3), 1.5)", "entry_point": "half"}
    with pytest.raises(RowError, match="uses isclose"):
        SCORER.normalise(row)
    assert score(RIGHT, {**row, "setup": setup}) == 1


def test_every_call_of_check_counts():
    by_value = "def check(n):\n    assert half(n) == n / 2\ncheck(4)\ncheck(3)"
    assert (score(RIGHT, by_value), score("def half(n):\n    return n // 2", by_value)) == (1, 0)
    both = "def check(f):\n    assert f(3) == 1.5\ncheck(half)\ncheck(halve)"
    assert [score(f"{RIGHT}\nhalve = {other}", both) for other in ("half", "abs")] == [1, 0]


def test_tests_that_never_call_the_program_pay_nothing():
    assert score(RIGHT, "print()\ndef verify():\n    assert half(3) == 1.5") == 0


@pytest.mark.parametrize(
    ("tests", "names"),
    [
        (ASSERTS, {"half"}),
        (CHECKED, {"half"}),
        (CASE, {"half"}),
        ("from solution import a as b\ndef test(): assert [b(n) for n in range(3)]", {"a"}),
        ("import solution, numpy as np\nassert np.all(solution.a(lambda x: x))", {"a"}),
        ({"setup": "def make(n): return [n]", "tests": "assert S().f(make(1))"}, {"S"}),
        ({"setup": "def half(n): ...", "tests": ASSERTS}, {"half"}),
        ("from math import *\nassert isclose(1, pi)", set()),
    ],
)
def test_the_names_that_a_program_must_define(tests, names):
    assert SCORER.called_names(SCORER.normalise(tests)) == names


def test_a_name_that_the_prompt_lacks_is_named(project):
    rows = [{"question": q, "answer": "assert bump(1) == 2"} for q in ("Write bump.", "Add one.")]
    project.build(rows, reward={"scorer": "python_tests"})
    finding = project.findings()["hidden_name"]
    assert (finding["rows"], "bump" in finding["message"], project.indexes()) == ([1], True, [0, 1])

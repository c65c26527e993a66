"""The value in a box or after `Answer:`, under the names that verl has for NuminaMath."""

from verl_assets.scorers.math import Math
from verl_assets.shipped.attempt import Attempt
from verl_assets.shipped.marks import Place
from verl_assets.shipped.maths.grading import has_right_value

_SUBSETS = ("cn_k12", "aops_forum", "synthetic_math", "amc_aime", "synthetic_amc", "olympiads")


def grade(attempt: Attempt) -> bool:
    return has_right_value(attempt, (Place.BOX, Place.LABEL, Place.PHRASE))


class PrimeMath(Math):
    name = "prime_math"
    summary = "The final `\\boxed{}` or stated answer, by value, for the `numina_*` sources."
    grade = staticmethod(grade)
    data_sources = tuple(f"numina_{subset}" for subset in _SUBSETS)
    verl_requires = ("sympy", "pylatexenc")


SCORER = PrimeMath()

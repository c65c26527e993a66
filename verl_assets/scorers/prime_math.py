"""verl's NuminaMath scorer, which compares the last box by value."""

from verl_assets.scorers.math import Math

_SUBSETS = ("cn_k12", "aops_forum", "synthetic_math", "amc_aime", "synthetic_amc", "olympiads")


class PrimeMath(Math):
    name = "prime_math"
    summary = "The last `\\boxed{}`, as verl scores the `numina_*` sources."
    data_sources = tuple(f"numina_{subset}" for subset in _SUBSETS)
    requires = ("sympy", "pylatexenc")
    timeout = 60.0


SCORER = PrimeMath()

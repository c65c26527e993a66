"""Mathematical equality by the Math-Verify library, shipped as reward.py."""

from verl_assets.scorers.math import Math, box_fault


class MathVerify(Math):
    name = "math_verify"
    summary = (
        "The final `\\boxed{}`, compared by value, so that `0.5` equals `\\frac{1}{2}`. "
        "A hedge between several boxes loses."
    )
    data_sources = ()
    shipped = True
    compares_values = True
    requires = ("math-verify",)
    timeout = 60.0

    def latex_fault(self, text: str) -> str | None:
        return box_fault(text)


SCORER = MathVerify()

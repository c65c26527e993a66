"""The value in the final box, for mathematics that verl has no scorer of its own for."""

from verl_assets.scorers.math import Math, box_fault


class MathVerify(Math):
    name = "math_verify"
    summary = (
        "The final `\\boxed{}`, compared by value, so that `0.5` equals `\\frac{1}{2}`. "
        "A hedge loses, and so does a copy of the question."
    )
    data_sources = ()
    compares_values = True

    def latex_fault(self, text: str) -> str | None:
        return box_fault(text)


SCORER = MathVerify()

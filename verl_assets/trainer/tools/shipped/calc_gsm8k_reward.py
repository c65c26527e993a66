from decimal import Decimal
from typing import Any


def calc_gsm8k_reward(answer: str, create_kwargs: dict[str, Any]) -> str:
    """Check an answer to the problem.

    Args:
        answer: The final answer, as a number.
    """
    number = str(answer).rpartition("####")[2].strip().lstrip("$").rstrip(".")
    try:
        is_right = Decimal(number.replace(",", "")) == Decimal(str(create_kwargs["ground_truth"]))
    except ArithmeticError:
        is_right = False
    return f"The answer {number} is {'correct' if is_right else 'incorrect'}."

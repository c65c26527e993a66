"""Why a right reply went unpaid, and what would pay it."""

from verl_assets.scorers.base import Scorer
from verl_assets.shipped.marks import Place

_PLACES = {
    Place.TAGS: ("<answer>", "in <answer> tags", "exact"),
    Place.BOX: ("\\boxed", "in \\boxed{}", "math_verify"),
    Place.HASHES: ("####", "after ####", "gsm8k"),
    Place.LABEL: ("Answer:", 'after "Answer:"', "exact"),
    Place.PHRASE: ("\0", 'after "the answer is"', "exact"),
    Place.PROSE: ("\0", "in its closing words", ""),
}


def cause_of(place: Place, scorer: Scorer, formats: tuple[str, ...]) -> tuple[str, str]:
    """Return the cause and its fix. `formats` are those that the reward is known to read."""
    marker, where, reader = _PLACES[place]
    if any(marker in form for form in formats):
        cause = (
            f"the answer stands {where}, but is spelled otherwise, as in a sentence or another unit"
        )
        if scorer.ability == "math":
            return cause, "Ask for the bare answer in the prompt, or correct the ground truth."
        return cause, (
            "Ask for the bare answer in the prompt; or ask for \\boxed{} and use the scorer "
            "`math_verify`, which compares by value."
        )
    ask = "Show the format in the prompt, with an example"
    ask += f" such as {formats[0].replace('{answer}', '42').splitlines()[-1]!r}" if formats else ""
    other = f"; or use the scorer `{reader}`" if reader and reader != scorer.name else ""
    return f"the answer stands {where}, where the reward does not look", f"{ask}{other}."

"""The steps of `curate` that there are."""

from verl_assets.curation.base import Filter
from verl_assets.curation.duplicates import Duplicates
from verl_assets.curation.leaks import Leaks
from verl_assets.curation.length import Length
from verl_assets.curation.pass_rate import PassRates
from verl_assets.curation.suspects import Suspects
from verl_assets.recipe.model import Recipe


def filters_for(recipe: Recipe) -> list[type[Filter]]:
    """Those that the recipe turns on, in the order in which they apply."""
    switches: dict[type[Filter], object] = {
        Duplicates: True,
        Leaks: recipe.curate.leaks or recipe.mix,
        Length: recipe.curate.max_prompt_tokens,
        Suspects: recipe.replies,
        PassRates: recipe.curate.pass_rate,
    }
    return [step for step, is_on in switches.items() if is_on]

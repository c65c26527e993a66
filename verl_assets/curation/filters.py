"""The steps of `curate` that there are."""

from verl_assets.curation.base import Filter
from verl_assets.curation.duplicates import Duplicates
from verl_assets.curation.leaks import Leaks
from verl_assets.curation.length import Length
from verl_assets.curation.pass_rate import PassRates
from verl_assets.curation.suspects import Suspects
from verl_assets.recipe.model import Recipe

_IN_ORDER: tuple[type[Filter], ...] = (Duplicates, Leaks, Length, Suspects, PassRates)


def filters_for(recipe: Recipe) -> list[type[Filter]]:
    return [each for each in _IN_ORDER if each.is_on(recipe)]

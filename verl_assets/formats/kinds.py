"""The kinds of export and of media that there are."""

from verl_assets.formats import preference, rl, sft
from verl_assets.formats.base import Format
from verl_assets.formats.media import audios, images, videos
from verl_assets.formats.media.base import Media
from verl_assets.recipe.model import Recipe

_FORMATS = rl.FORMAT, preference.FORMAT, sft.FORMAT
"""The first wins where a file has the marks of several."""


def formats() -> dict[str, Format]:
    return {each.name: each for each in _FORMATS}


def format_for(recipe: Recipe) -> Format:
    return formats()[recipe.kind]


def format_of_file(names: list[str]) -> Format:
    return next((each for each in _FORMATS if not set(each.marks).isdisjoint(names)), rl.FORMAT)


def media_kinds() -> tuple[Media, ...]:
    return audios.MEDIA, images.MEDIA, videos.MEDIA


def media_in(recipe: Recipe) -> dict[Media, str]:
    """Each kind that the recipe uses, and the field that holds it."""
    return {kind: field for kind in media_kinds() if (field := getattr(recipe, kind.name))}

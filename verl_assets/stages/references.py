"""The data that a build reads besides its source: what `leaks` is checked against, and replies."""

from verl_assets.errors import RecipeError
from verl_assets.recipe.fields import is_file_reference
from verl_assets.recipe.source import Source
from verl_assets.settings import is_url
from verl_assets.sources.origin import Origin, origin_of
from verl_assets.stages.build import Build


def other_inputs(build: Build) -> list[Build | Source]:
    """When one of these changes, the build is out of date."""
    return [*against(build), *_replies(build)]


def against(build: Build) -> list[Build | Source]:
    """A recipe for each name or YAML file in `curate.against`, and a source for each data file."""
    found: list[Build | Source] = []
    for reference in build.recipe.curate.against:
        if not is_file_reference(reference) and (is_url(reference) or reference.startswith("/")):
            found.append(Source(path=reference))
            continue
        try:
            found.append(build.other(reference))
        except RecipeError as error:
            raise RecipeError(f"curate.against: {error} Or give the path of a data file.") from None
    return found


def _replies(build: Build) -> list[Source]:
    replies = build.recipe.replies
    return [Source(path=replies.path)] if replies and replies.path else []


def origin_for(reference: Build | Source, build: Build) -> Origin:
    if isinstance(reference, Build):
        return reference.origin()
    return origin_of(reference, build.downloads)

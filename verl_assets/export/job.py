"""The facts about a new version from which verl's settings follow."""

from verl_assets.manifest import keys
from verl_assets.manifest.model import DATASET, REWARD, File
from verl_assets.schema.types import MEDIA_TAGS
from verl_assets.stages.build import Build
from verl_assets.trainer.lengths import vision_of
from verl_assets.trainer.policy import RESPONSE_TOKENS
from verl_assets.trainer.settings import ExportFacts, Job, job_for
from verl_assets.trainer.survey import Survey


def job_of(build: Build, files: dict[str, File], survey: Survey) -> Job:
    toolbox, has_pictures = build.toolbox, bool(survey.columns & {"images", "videos"})
    function = build.reward_function if REWARD in files else None
    facts = ExportFacts(
        kind=build.recipe.kind,
        files=files,
        longest=survey.longest,
        prompt_limit=_prompt_limit(build, survey),
        response_tokens=_response_tokens(build),
        image_patch_size=vision_of(build.settings.model).patch_size if has_pictures else None,
        scored_by="shipped" if REWARD in files else _scored_by(build),
        reward_needs=function.needs if function else {},
        counts_tokens=bool(function and function.counts_tokens),
        runs_code=_runs_code(build),
        needs_sandbox=_needs_sandbox(build),
        is_ordered=bool(build.recipe.curate.order),
        ships_dataset=DATASET in files,
        ships_tools=bool(toolbox.tools),
        variables={**toolbox.variables, **(function.variables if function else {})},
        missing_tools=sorted(survey.tools - set(toolbox.names)),
        agent_loops=sorted(survey.agent_loops),
        has_interactions=survey.has_interactions,
    )
    return job_for(facts)


def _prompt_limit(build: Build, survey: Survey) -> int | None:
    """`curate.max_prompt_tokens`, if it was held against all that the model will see."""
    curate, model = build.recipe.curate, build.settings.model
    limit = curate.max_prompt_tokens
    has_uncounted_tools = survey.tools - set(build.toolbox.names) and not curate.tool_schemas
    if not limit or survey.columns & MEDIA_TAGS.keys() or has_uncounted_tools:
        return None
    return None if model and survey.longest > limit else limit


def _response_tokens(build: Build) -> int:
    """A mix that sets no length takes the longest of its parts'."""
    parts = [part.manifest.verl for part in build.snapshot.parts.values()]
    lengths = (settings.get(keys.RESPONSE_LENGTH, RESPONSE_TOKENS) for settings in parts)
    return build.recipe.max_response_tokens or max(lengths, default=RESPONSE_TOKENS)


def _scored_by(build: Build) -> str:
    if build.reward_function:
        return "verl"
    return "model" if build.recipe.reward and build.recipe.reward.scorer == "model" else "trainer"


def _runs_code(build: Build) -> bool:
    parts, reward = build.snapshot.parts.values(), build.recipe.reward
    is_own = reward and reward.resolved_scorer.runs_code
    return bool(is_own) or any(keys.SANDBOX_ARGUMENT in part.manifest.verl for part in parts)


def _needs_sandbox(build: Build) -> bool:
    """Our runner confines a program. verl's own does not, and nor did ours in earlier releases."""
    needs = [need.setting for part in build.snapshot.parts.values() for need in part.manifest.needs]
    reward = build.recipe.reward
    is_verls = reward and reward.resolved_scorer.runs_code and reward.implementation == "verl"
    return bool(is_verls) or keys.SANDBOX in needs

"""A mix's reward: each row goes to the reward.py of the part that it came from."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from verl_assets.digests import digest
from verl_assets.errors import RecipeError
from verl_assets.manifest.model import REWARD, Manifest
from verl_assets.manifest.routes import PinnedRoute, Route
from verl_assets.recipe.mix import Mix
from verl_assets.recipe.paths import without_folders
from verl_assets.recipe.reward import Reward
from verl_assets.rewards.audit.function import RewardFunction, counts_tokens, reward_function
from verl_assets.rewards.bundle import RewardFile, marker_of
from verl_assets.rewards.side_files import hashes_of, merged, side_files
from verl_assets.scorers import BUILT_IN, routed_scorer
from verl_assets.usercode import capture


def part_folder(part: str) -> str:
    """Where a mix keeps the files of a part's reward and tools."""
    return f"parts/{part}"


def new_route(*, is_json: bool, **keys: Any) -> PinnedRoute:
    """For rows that came with no reward.py. `keys` are those of a recipe's `reward`."""
    made = reward_function(Reward(answer="answer", **keys), "")
    assert made
    route = replace(made.routes[""], json=is_json)
    files = {name: str(path) for name, path in made.files.items()}
    return PinnedRoute(route, made.source, files, list(made.requires))


def routes_of(
    manifest: Manifest, parts_of: Callable[[Manifest], list[Manifest]]
) -> dict[str, Route]:
    """An export's routes. An earlier release wrote none, so they follow from what it did write."""
    if manifest.routes:
        return manifest.routes
    own = manifest.files.get(REWARD)
    if reward := manifest.reward:
        scorer = BUILT_IN.get(reward.scorer or "", BUILT_IN["external"])
        route = Route(
            digest=own.sha256 if own else scorer.name,
            json=not reward.text,
            lowest=reward.lowest,
            full=reward.full,
            marker=marker_of(scorer, manifest.recipe["reward"].get("reply")),
        )
        return dict.fromkeys(manifest.data_sources, route)
    known = {k: r for part in parts_of(manifest) for k, r in routes_of(part, parts_of).items()}
    routes = {}
    for name in manifest.data_sources:
        scorer = routed_scorer(name) or BUILT_IN["external"]
        guess = Route(digest=manifest.version, lowest=scorer.lowest, marker=marker_of(scorer))
        routes[name] = replace(known.get(name, guess), json=False)
    is_scaled = manifest.recipe["mix"].get("rewards", "scaled") == "scaled"
    return {name: _scaled(route) if is_scaled else route for name, route in routes.items()}


def mixed_function(
    mix: Mix, parts: Mapping[str, Mapping[str, PinnedRoute]], trainer_python: str
) -> RewardFunction:
    """The mix's reward.py, from the routes of each part."""
    chosen, frame = _one_for_each_source(mix, parts), mix.reward
    folders: dict[tuple[str, str], str] = {}
    sources, table = {}, {}
    for data_source, (part, pinned) in chosen.items():
        route = pinned.route
        # Parts that score alike share one copy, and with it any workers that it starts.
        key = f"{part_folder(part)}/{len(folders)}"
        key = folders.setdefault((pinned.source, str(pinned.files)), key)
        sources[key] = pinned.source
        table[data_source] = {
            "part": key,
            "json": route.json,
            "full": route.full,
            "span": route.span if mix.rewards == "scaled" else None,
            "terms": list(route.terms),
            "has_acc": route.has_acc or bool(frame.terms) or not _is_scaled(mix, route),
        }
    file = RewardFile(frame)
    source = file.text(
        file.by_routes(sources, table),
        {data_source: pinned.route.marker for data_source, (_, pinned) in chosen.items()},
        is_async=any(pinned.route.cost == "paid" for _, pinned in chosen.values()),
    )
    own_files = side_files(frame.files, [code.folder for code in file.codes])
    files = {
        f"{part_folder(part)}/{name}": Path(path)
        for part, routes in parts.items()
        for pinned in routes.values()
        for name, path in pinned.files.items()
    }
    requires = {name for routes in parts.values() for p in routes.values() for name in p.requires}
    functions = [part.function for part in mix.parts if part.function]
    codes = [code.identity for code in file.codes]
    added = digest(without_folders(frame.model_dump()), codes, hashes_of(own_files))
    return RewardFunction(
        source,
        tuple(sorted(requires.union(*(code.libraries for code in file.codes)))),
        timeout=300.0 if any(p.route.cost != "quick" for _, p in chosen.values()) else 60.0,
        trainer_python=trainer_python,
        thinking=frame.thinking or "auto",
        files=merged(files, own_files),
        routes={
            data_source: _through(mix, file, replace(pinned.route, part=part), added)
            for data_source, (part, pinned) in chosen.items()
        },
        codes=(*file.codes, *(capture(each, "mix.parts.function") for each in functions)),
    )


def _one_for_each_source(
    mix: Mix, parts: Mapping[str, Mapping[str, PinnedRoute]]
) -> dict[str, tuple[str, PinnedRoute]]:
    chosen: dict[str, tuple[str, PinnedRoute]] = {}
    for part, routes in parts.items():
        for data_source, pinned in routes.items():
            other, known = chosen.setdefault(data_source, (part, pinned))
            both = (known.route, pinned.route)
            is_one_form = known.route.json == pinned.route.json or known.source != pinned.source
            if len({(r.digest, _is_scaled(mix, r)) for r in both}) > 1 or not is_one_form:
                raise RecipeError(
                    f"{other} and {part} share the data_source '{data_source}' but score "
                    "differently. Give one of them another `data_source`."
                )
    return chosen


def _is_scaled(mix: Mix, route: Route) -> bool:
    return route.scaled or mix.rewards == "scaled"


def _scaled(route: Route) -> Route:
    least, most = route.span
    width = most - least
    return replace(
        route,
        scaled=True,
        lowest=(route.lowest - least) / width,
        full=(route.full - least) / width,
        terms={name: (low / width, high / width) for name, (low, high) in route.terms.items()},
    )


def _through(mix: Mix, file: RewardFile, route: Route, added: str) -> Route:
    """A part's route as one who calls the mix's reward.py sees it."""
    route = _scaled(route) if mix.rewards == "scaled" else route
    frame, terms = mix.reward, dict(route.terms)
    for name, term in frame.terms.items():
        least, most = terms.get(name, (0.0, 0.0))
        terms[name] = (least + term.span[0], most + term.span[1])
    variables = {name: why for code in file.codes for name, why in code.variables.items()}
    return replace(
        route,
        digest=digest(route.digest, added) if frame.terms or frame.thinking else route.digest,
        json=False,
        terms=terms,
        has_acc=route.has_acc or bool(terms),
        counts_tokens=route.counts_tokens or counts_tokens(frame),
        variables=route.variables | variables,
    )

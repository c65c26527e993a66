"""Writing a version's reward and tools with their files, and proving that they need no others."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from verl_assets.errors import RecipeError
from verl_assets.export.profile import Profile
from verl_assets.manifest import model
from verl_assets.manifest.routes import Route
from verl_assets.masking import redact
from verl_assets.records.values import to_text
from verl_assets.rewards.side_files import merged
from verl_assets.shipped.packing import shipped
from verl_assets.stages.build import Build
from verl_assets.usercode import UserCode

_TRIAL = "verl_assets.shipped.stray_reads"
_TRIAL_SECONDS = 600
_OWN_NAMES = {
    *model.TRAINER_CODE,
    *(model.MANIFEST, model.REPORT, model.RECIPE, model.CARD),
    *(model.REJECTED, model.FLAGGED, model.VERSIONS),
}
_DATA_SUFFIXES = {".arrow", ".csv", ".db", ".json", ".npy", ".parquet", ".py", ".sqlite", ".yaml"}
_HOW_TO_SHIP = (
    'List it in `reward.files`, and open it as `Path(__file__).parent / "{name}"`. If the trainer '
    "has its own copy, read its path from a variable that the file declares in `NEEDS`."
)


@dataclass(frozen=True)
class Shipping:
    """What the manifest says of the code that was written."""

    routes: dict[str, Route] = field(default_factory=dict)
    side_files: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def ship_code(build: Build, folder: Path, profile: Profile) -> Shipping:
    """Raises RecipeError if the code reads a file that would stay behind."""
    if build.recipe.kind != "rl":
        return Shipping()
    function, toolbox, routes = build.reward_function, build.toolbox, {}
    files = merged(function.files if function else {}, toolbox.files)
    _copy(files, folder)
    if function:
        (folder / model.REWARD).write_text(function.source, encoding="utf-8")
        routes = dict(function.routes)
        if route := routes.pop("", None):
            is_json = not all(isinstance(_truth(row), str) for row in profile.samples)
            routes = dict.fromkeys(profile.data_sources, replace(route, json=is_json))
    if toolbox.tools:
        (folder / model.TOOLS).write_text(toolbox.source, encoding="utf-8")
    for code in (*(function.codes if function else ()), *toolbox.codes):
        _refuse_named_files(code, files, is_tool=code in toolbox.codes)
    return Shipping(routes, sorted(files), _prove(build, folder, profile.samples))


def _truth(row: dict[str, Any]) -> Any:
    return row["reward_model"]["ground_truth"]


def _copy(files: dict[str, Path], folder: Path) -> None:
    taken = _OWN_NAMES | {path.name for path in folder.iterdir()}
    for name, path in files.items():
        if name.partition("/")[0] in taken:
            raise RecipeError(f"reward.files: an export has a {name} of its own. Rename {path}.")
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, folder / name)


def _refuse_named_files(code: UserCode, files: dict[str, Path], *, is_tool: bool) -> None:
    """A trial calls no tool, and sees no read by native code. So the code's text is read too."""
    known = {*files.values(), *(Path(code.folder, f"{name}.py") for name, _ in code.sources)}
    for text in code.strings:
        path = Path(code.folder, text)
        if os.path.isabs(text):
            strays = [path] if is_tool or path.suffix in _DATA_SUFFIXES else []
        else:
            folders = [Path(code.folder), *Path(code.folder).glob("*/")] if is_tool else []
            strays = [near for each in folders if (near := Path(each, text)) not in known]
        for stray in strays:
            if stray.suffix not in ("", ".log") and os.path.isfile(stray):
                raise _stays_behind(f"{code.module}.py", str(stray))


def _stays_behind(who: str, path: str) -> RecipeError:
    advice = _HOW_TO_SHIP.format(name=os.path.basename(path))
    return RecipeError(f"{who} reads {path}, which the trainer will not have. {advice}")


def _prove(build: Build, folder: Path, samples: list[dict[str, Any]]) -> list[str]:
    """Load the user's code from the version alone, and score a few rows. Returns any notes."""
    function, tools = build.reward_function, build.toolbox.codes
    own = function.codes if function else ()
    if not (own or tools):
        return []
    libraries = sorted({name for code in (*own, *tools) for name in code.libraries})
    task = {
        "folder": str(folder),
        "reward": str(folder / model.REWARD) if own else None,
        "calls": _calls(build, samples),
        "tools": [(dict(code.sources), code.module, str(folder)) for code in tools],
        "libraries": libraries,
        "users_folders": [code.folder for code in (*own, *tools)],
        "variables": [name for code in (*own, *tools) for name in code.variables],
    }
    found = _trial(function.python if function and own else sys.executable, task)
    if found["outside"]:
        raise _stays_behind("The reward or a tool", found["outside"][0])
    if found["missing"]:
        raise _stays_behind("The reward or a tool", found["missing"][0].removeprefix(f"{folder}/"))
    texts = "\n".join(text for code in (*own, *tools) for _, text in code.sources)
    return [
        "The shipped code could not be tried here, so it may open files that it lacks: "
        + redact(reason, code=texts)
        for reason in found["unloaded"][:1]
    ]


def _calls(build: Build, samples: list[dict[str, Any]]) -> list[dict[str, Any]]:
    reward = build.recipe.reward
    if reward and reward.audit == "skip":
        return []
    form = (reward and reward.reply) or "{answer}"
    return [
        {
            "data_source": row["data_source"],
            "solution_str": form.replace("{answer}", to_text(_truth(row))),
            "ground_truth": _truth(row),
            "extra_info": {"num_turns": 2, "rollout_reward_scores": {}, **row["extra_info"]},
        }
        for row in samples
    ]


def _trial(python: str, task: dict[str, Any]) -> dict[str, list[str]]:
    with tempfile.TemporaryDirectory() as scratch:
        try:
            done = subprocess.run(
                [python, "-B", "-c", shipped(_TRIAL)],
                input=json.dumps(task, default=str).encode(),
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
                cwd=scratch,
                env={**os.environ, "TMPDIR": scratch},
                timeout=_TRIAL_SECONDS,
            )
            return dict(json.loads(done.stdout))
        except (subprocess.TimeoutExpired, ValueError):
            return {"outside": [], "missing": [], "unloaded": ["it hung or exited"]}

"""What lets a version be built again elsewhere, or uploaded: its recipe, code and dataset card."""

import os
import re
from pathlib import Path
from typing import Any

import yaml

from verl_assets.digests import file_sha256
from verl_assets.manifest import statements
from verl_assets.manifest.model import CARD, RECIPE, TRAINER_CODE, Manifest
from verl_assets.masking import redact
from verl_assets.recipe.paths import named_files, named_functions
from verl_assets.recipe.source import Source
from verl_assets.stages import references
from verl_assets.stages.build import Build
from verl_assets.stages.dataset import Dataset
from verl_assets.stages.labels import labels_file
from verl_assets.usercode import capture

_LABELS = "labels.jsonl"


def write_provenance(build: Build, manifest: Manifest, folder: Path) -> list[str]:
    """Returns the names of the files that it wrote."""
    copies: dict[str, bytes] = {}
    renamed: dict[str, str] = {}
    for reference, key in named_functions(build.recipe):
        code = capture(reference, key)
        own = {f"{m}.py": Path(code.folder, f"{m}.py").read_bytes() for m, _ in code.sources}
        folder_name = ""  # its files go together, so that they can still import each other
        taken = dict.fromkeys([*TRAINER_CODE, *manifest.files], b"") | copies
        while any(taken.get(folder_name + file, text) != text for file, text in own.items()):
            folder_name += "own/"
        copies |= {folder_name + file: content for file, content in own.items()}
        renamed[reference] = f"{folder_name}{code.module}.py:{code.name}"
    recipe = _with(manifest.recipe, renamed)
    recipe.pop("extends", None)
    if (labels := labels_file(build)).is_file():
        copies[_LABELS], recipe["labels"] = labels.read_bytes(), _LABELS
    if "hub" in recipe.get("source", {}) and (commit := manifest.source.get("commit")):
        recipe["source"]["revision"] = commit
    copies |= {RECIPE: _yaml(recipe).encode(), CARD: _card(manifest).encode()}
    for name, content in copies.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return list(copies)


def _yaml(document: dict[str, Any]) -> str:
    return yaml.safe_dump(document, sort_keys=False, allow_unicode=True, width=100)


def _with(value: Any, renamed: dict[str, str]) -> Any:
    if isinstance(value, dict):
        return {key: _with(item, renamed) for key, item in value.items()}
    if isinstance(value, list):
        return [_with(item, renamed) for item in value]
    return renamed.get(value, value) if isinstance(value, str) else value


def _card(manifest: Manifest) -> str:
    splits = {split: list(manifest.parquet_files(split)) for split in manifest.splits}
    files = [{"split": re.sub(r"\W", "_", s), "path": names} for s, names in splits.items()]
    header = {"tags": ["verl"], "configs": [{"config_name": "default", "data_files": files}]}
    counts = [
        f"| {name} | {split.rows_in:,} | {split.rejected + split.filtered:,} | {split.rows_out:,} |"
        for name, split in manifest.splits.items()
    ]
    description = re.sub(r"[<>\[\]`*_\\#|]", r"\\\g<0>", manifest.recipe.get("description", ""))
    blocks = [
        f"---\n{_yaml(header)}---",
        f"# {manifest.name}",
        description,
        f"Version `{manifest.version}`, {manifest.kind} data for verl, made by verl-assets.",
        "\n".join(["| Split | Source rows | Set aside | Rows |", "|---|---|---|---|", *counts]),
        statements.decisions(manifest),
        "This is a trial, of the first rows only." * manifest.trial,
        "`verl-assets rebuild` builds it again. `manifest.json` has the source, its hashes and "
        "verl's settings, and `rejected.jsonl` the rows that were set aside. Its source's terms "
        "apply.",
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def input_hashes(build: Build, rows: Dataset) -> dict[str, str]:
    """Of the code, the files that a transform opened, replies, and what `leaks` compares with."""
    codes = [capture(*named) for named in named_functions(build.recipe)]
    paths = [f"{code.folder}/{module}.py" for code in codes for module, _ in code.sources]
    paths += [*rows.at("raw").files_read(), str(labels_file(build))]
    paths += map(str, named_files(build.recipe.model_copy(update={"replies": None})))
    function = build.reward_function if build.recipe.reward else None
    paths += map(str, function.files.values() if function else ())
    own = [path for path in dict.fromkeys(paths) if "-packages/" not in path]
    hashes = {path: file_sha256(Path(path)) for path in own if os.path.isfile(path)}
    for each in references.other_inputs(build):
        place = redact(each.path or "") if isinstance(each, Source) else each.name
        for files in references.origin_for(each, build).snapshot().splits.values():
            for file in files:
                hashes[place if place.endswith(file.name) else f"{place}/{file.name}"] = file.sha256
    return hashes

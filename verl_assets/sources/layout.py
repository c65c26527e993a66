"""Which of a folder's files belong to which split."""

import fnmatch
import json
import re
from collections.abc import Callable
from pathlib import PurePosixPath

from verl_assets.errors import DataError, RecipeError, nearest
from verl_assets.recipe.source import Source
from verl_assets.sources.readers import format_of, is_data_file, require_data_file

Layout = dict[str, list[str]]

_SPLIT_WORDS = {
    "train": "train",
    "training": "train",
    "test": "test",
    "testing": "test",
    "eval": "test",
    "validation": "validation",
    "valid": "validation",
    "val": "validation",
    "dev": "validation",
}
_SHARD = re.compile(r"[-_.]\d+(?:-of-\d+.*)?$")
_METADATA = ("dataset_info.json", "dataset_infos.json", "dataset_dict.json", "state.json")


def natural(name: str) -> list[str | int]:
    """Sorts `part2` before `part10`."""
    return [int(run) if i % 2 else run for i, run in enumerate(re.split(r"([0-9]+)", name))]


def is_hidden(name: str) -> bool:
    return any(part.startswith((".", "~$", "__", "_temporary")) for part in name.split("/"))


def named_files(files: dict[str, str | list[str]], names: list[str], place: str) -> Layout:
    """The layout that `source.files` gives."""
    layout: Layout = {}
    for split, patterns in files.items():
        for pattern in [patterns] if isinstance(patterns, str) else patterns:
            found = [pattern] if pattern in names else [n for n in names if matches(n, pattern)]
            if not found:
                raise RecipeError(
                    f"source.files: {place} has no file '{pattern}'. {nearest(pattern, names)}"
                )
            for name in found:
                require_data_file(name)
            layout[split] = list(
                dict.fromkeys([*layout.get(split, []), *sorted(found, key=natural)])
            )
    return layout


def matches(name: str, pattern: str) -> bool:
    """As a shell matches: only `**` crosses folders."""
    if "**" in pattern:
        return any(fnmatch.fnmatchcase(name, p) for p in (pattern, pattern.replace("**/", "")))
    return name.count("/") == pattern.count("/") and fnmatch.fnmatchcase(name, pattern)


def saved_dataset(names: list[str], read: Callable[[str], bytes]) -> Layout | None:
    """The layout of a folder that `save_to_disk` wrote, which may also hold cache files."""

    def shards(folder: str) -> list[str]:
        state = json.loads(read(f"{folder}state.json"))
        return [folder + file["filename"] for file in state["_data_files"]]

    try:
        if "dataset_dict.json" in names:
            splits = json.loads(read("dataset_dict.json"))["splits"]
            return {split_name(split): shards(f"{split}/") for split in splits}
        if "state.json" in names and "dataset_info.json" in names:
            return {"train": shards("")}
    except (ValueError, KeyError, TypeError) as error:
        raise DataError(f"The saved dataset's JSON files are damaged: {error!r}") from error
    return None


def by_name(names: list[str], place: str, notes: list[str]) -> Layout:
    """Files named for a split go to it. If none is, all are `train`."""
    data = [n for n in names if is_data_file(n) and PurePosixPath(n).name not in _METADATA]
    if not data:
        raise RecipeError(f"{place} holds no data file, such as train.jsonl or train.parquet.")
    data.sort(key=natural)
    splits = {name: _split_of(name) for name in data}
    layout: Layout = {}
    for name, split in splits.items():
        if not any(splits.values()):
            split = "train"
        elif split is None and format_of(name)[0] == ".json":
            notes.append(f"{name} is not named for a split, and was not read.")
            continue
        layout.setdefault(split or split_name(_SHARD.sub("", _stem(name))), []).append(name)
    for files in layout.values():
        _refuse_twins(files, place)
    return dict(sorted(layout.items(), key=lambda item: (item[0] != "train", item[0])))


def split_name(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]+", "_", text).strip("-") or "other"


def _stem(name: str) -> str:
    return PurePosixPath(name).name.rsplit(".", 2 if format_of(name)[1] else 1)[0]


def _split_of(name: str) -> str | None:
    for part in [_stem(name), *reversed(name.split("/")[:-1])]:
        words = [word for word in re.findall("[a-z]+", part.lower()) if word in _SPLIT_WORDS]
        found = {_SPLIT_WORDS[word] for word in words if word != "eval" or len(words) == 1}
        if len(found) > 1:
            raise RecipeError(f"{name} is named for two splits. Place it with `source.files`.")
        if found:
            return found.pop()
    return None


def _refuse_twins(files: list[str], place: str) -> None:
    seen: dict[tuple[str, str], str] = {}
    for name in files:
        if (twin := seen.setdefault((str(PurePosixPath(name).parent), _stem(name)), name)) != name:
            raise RecipeError(
                f"{place} holds both {twin} and {name}, which may be the same rows twice. "
                "Remove one, or choose with `source.files`."
            )


def chosen(layout: Layout, source: Source, lenient: bool) -> Layout:
    """Apply `source.splits`. A `lenient` source is one given by --source, which may lack some."""
    if not source.splits:
        return layout
    wanted = source.splits if isinstance(source.splits, dict) else {s: s for s in source.splits}
    # The recipe may spell a split as its file does, such as `dev`.
    wanted = {k: v if v in layout else _SPLIT_WORDS.get(v.lower(), v) for k, v in wanted.items()}
    absent = [split for split in wanted.values() if split not in layout]
    if absent and not lenient:
        raise RecipeError(
            f"source.splits: the source has no split '{absent[0]}'. {nearest(absent[0], layout)}"
        )
    return {name: layout[split] for name, split in wanted.items() if split in layout} or layout

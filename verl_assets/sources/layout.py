"""Which files belong to which split. A folder and a Hub repository follow the same rule."""

import fnmatch
import json
import re
from collections import defaultdict
from collections.abc import Callable, Collection
from pathlib import PurePosixPath

from verl_assets.errors import DataError, RecipeError, nearest
from verl_assets.recipe.source import Source
from verl_assets.sources.readers import format_of, is_data_file, require_data_file

Layout = dict[str, list[str]]

SPLIT_WORDS = {
    "train": "train",
    "training": "train",
    "test": "test",
    "testing": "test",
    "eval": "test",
    "evaluation": "test",
    "validation": "validation",
    "valid": "validation",
    "val": "validation",
    "dev": "validation",
}
_FILLER = "(?:data|sets?|splits?|files?|rows|examples|samples|questions|problems)*"
_SPLIT_WORD = re.compile(f"(?<![a-z]){_FILLER}({'|'.join(SPLIT_WORDS)}){_FILLER}(?![a-z])")
"""Finds one in `testset` and `dataval`, and none in `latest`, `testament` or `interval`."""
_CAPITAL_WORD = re.compile(r"(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z])")
# Not `dev` or `eval`, as in DevOps and HumanEval.
_HELD_OUT_WORD = re.compile(r"(?<![a-z])(?:test|val|validation|h[eo]ld[-_ ]*out)(?:set)?(?![a-z])")
_SHARD = re.compile(r"[-_.]\d+(?:-of-\d+.*)?$")
_HUB_SHARD = re.compile(r"data/(\w+(?:\.\w+)*)-\d{5}-of-\d{5}[^/]*")
_ANONYMOUS = re.compile(r"\d+|part[-_]\d.*")
_SPLIT_PARTITIONS = ("split", "splits", "set", "subset", "dataset", "partition", "fold")
METADATA = (
    *("dataset_info.json", "dataset_infos.json", "dataset_dict.json"),
    *("state.json", "config.json"),
)
TABLE_LOG_FOLDERS = ("_delta_log", ".hoodie")


def natural(name: str) -> list[str | int]:
    """Sorts `part2` before `part10`."""
    return [int(run) if i % 2 else run for i, run in enumerate(re.split(r"([0-9]+)", name))]


def is_hidden(name: str) -> bool:
    """Dot files, Office's lock files, and all in folders such as `__MACOSX` and `_temporary`."""
    *folders, file = name.split("/")
    return file.startswith((".", "~$")) or any(
        folder.startswith((".", "__", "_temporary", *TABLE_LOG_FOLDERS)) and "=" not in folder
        for folder in folders
    )


def named_files(
    files: dict[str, str | list[str]], names: list[str], place: str, stated_format: str | None
) -> Layout:
    """The layout that `source.files` gives. As in a shell, no wildcard matches a hidden file."""
    layout: Layout = {}
    visible = [name for name in names if not is_hidden(name)]
    for split, patterns in files.items():
        for pattern in [patterns] if isinstance(patterns, str) else patterns:
            found = [pattern] if pattern in names else [n for n in visible if matches(n, pattern)]
            if not found:
                raise RecipeError(
                    f"source.files: {place} has no file '{pattern}'. {nearest(pattern, visible)}"
                )
            for name in found:
                require_data_file(name, stated_format)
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


def by_name(data: list[str], place: str, below: str = "", asked: Collection[str] = ()) -> Layout:
    """Files named for a split go to it. If none is, all are `train`.

    Beside them, another file is a split of its own name only if that is `asked` for. The folder
    `below` holds them all, and its own name is no split's.
    """
    paths = {name: name[len(below) :].lstrip("/") for name in sorted(data, key=natural)}
    # `push_to_hub` spells out a split's whole name, so `train_sft` is not a part of `train`.
    splits = {
        name: split_name(found[1])
        for name, path in paths.items()
        if (found := _HUB_SHARD.fullmatch(path))
    }
    splits = splits or {name: split for name, path in paths.items() if (split := _split_of(path))}
    splits = splits or _counterparts(paths) or _all_for_training(paths, place)
    has_tables = any(format_of(name)[0] in (".parquet", ".arrow") for name in splits)
    layout: Layout = {}
    for name in paths:
        is_description = (
            has_tables and format_of(name)[0] == ".json" and not _split_words(_stem(name))
        )
        if name in splits and not is_description:
            layout.setdefault(splits[name], []).append(name)
        elif name not in splits and _own_split(name) in asked:
            layout.setdefault(_own_split(name), []).append(name)
    for files in layout.values():
        _refuse_twins(files, place)
    return dict(sorted(layout.items(), key=lambda item: (item[0] != "train", item[0])))


def split_in_name(name: str) -> str:
    """The one split that a file's name speaks of, or else `train`."""
    if found := _split_words(_stem(name)):
        return found.pop() if len(found) == 1 else "train"
    return "test" if _may_be_held_out(_stem(name)) else "train"


def merged_folders(layout: Layout) -> list[str]:
    """The top-level folders that each bring files named for one split, as configs do."""
    for files in layout.values():
        parts = [name.partition("/") for name in files]
        folders = {top for top, _, rest in parts if "=" not in top and _split_words(rest)}
        if len(folders) > 1:
            return sorted(folders)
    return []


def split_name(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]+", "_", text).strip("-") or "other"


def asked_splits(source: Source) -> list[str]:
    """The source's splits that the recipe names."""
    return list(source.splits.values() if isinstance(source.splits, dict) else source.splits or ())


def _stem(name: str) -> str:
    file = PurePosixPath(name).name
    return file.rsplit(".", 2 if format_of(name)[1] else 1)[0] if is_data_file(name) else file


def _split_words(text: str) -> set[str]:
    words = _SPLIT_WORD.findall(text.lower())
    return {SPLIT_WORDS[word] for word in words if not word.startswith("eval") or len(words) == 1}


def _plain_folders(name: str) -> list[str]:
    """Of a partition such as `is_test=false`, only the value of `split=` can name a split."""
    parts = [folder.rpartition("=") for folder in name.split("/")[:-1]]
    return [value for key, _, value in parts if not key or key.lower() in _SPLIT_PARTITIONS]


def _split_of(name: str) -> str | None:
    for part in [_stem(name), *reversed(_plain_folders(name))]:
        if len(found := _split_words(part)) > 1:
            raise RecipeError(f"{name} is named for two splits. Place it with `source.files`.")
        if found:
            return found.pop()
    return None


def _counterparts(paths: dict[str, str]) -> dict[str, str]:
    """The splits of files whose names differ only in a split's word: `MathTrain`, `MathTest`."""
    by_rest: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    for name, path in paths.items():
        text = "/".join([*_plain_folders(path), _stem(path)]).lower()
        text = re.sub(r"[\d_ -]+(?:of[\d_ -]+)?$", "", text)  # a shard's number
        for word, split in SPLIT_WORDS.items():
            for found in re.finditer(word, text):
                by_rest[text[: found.start()], text[found.end() :]][name] = split
    groups = [group for group in by_rest.values() if {"train"} < set(group.values())]
    return {name: split for group in groups for name, split in group.items()}


def _all_for_training(paths: dict[str, str], place: str) -> dict[str, str]:
    for name, path in paths.items() if len(paths) > 1 else ():
        if any(map(_may_be_held_out, [*_plain_folders(path), _stem(path)])):
            raise RecipeError(
                f"In {place}, {name} may be held out, but no file is plainly named for a split. "
                "Rename them, as in math_train and math_test, or name each split's files in "
                "`source.files`."
            )
    return dict.fromkeys(paths, "train")


def _may_be_held_out(text: str) -> bool:
    return bool(_HELD_OUT_WORD.search(_CAPITAL_WORD.sub(" ", text).lower()))


def _own_split(name: str) -> str:
    """`extra-1.csv` and `extra/0000.parquet` are both in the split `extra`."""
    folders = _plain_folders(name)
    is_anonymous = folders and _ANONYMOUS.fullmatch(_stem(name))
    return split_name(folders[-1] if is_anonymous else _SHARD.sub("", _stem(name)))


def _refuse_twins(files: list[str], place: str) -> None:
    seen: dict[tuple[str, str], str] = {}
    for name in files:
        if (twin := seen.setdefault((str(PurePosixPath(name).parent), _stem(name)), name)) != name:
            raise RecipeError(
                f"{place} holds both {twin} and {name}, which may be the same rows twice. "
                "Remove one, or choose with `source.files`."
            )


def chosen(layout: Layout, source: Source, lenient: bool) -> dict[str, str]:
    """The source's split for each of the export's. A `lenient` source may lack some."""
    every = {split: split for split in layout}
    if not source.splits:
        return every
    wanted = source.splits if isinstance(source.splits, dict) else {s: s for s in source.splits}
    # The recipe may spell a split as its file does, such as `dev`.
    wanted = {k: v if v in layout else SPLIT_WORDS.get(v.lower(), v) for k, v in wanted.items()}
    absent = [split for split in wanted.values() if split not in layout]
    if absent and not lenient:
        raise RecipeError(
            f"source.splits: the source has no split '{absent[0]}'. {nearest(absent[0], layout)}"
        )
    return {name: split for name, split in wanted.items() if split in layout} or every

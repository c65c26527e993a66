"""From the listing of a folder or a Hub repository to each split's files.

Every listed file ends up in a split, or in a note that says why it was not read.
"""

import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

from verl_assets.errors import RecipeError, nearest
from verl_assets.recipe.source import Source
from verl_assets.sources import configs, layout, unread
from verl_assets.sources.layout import Layout

_NOT_IN_FILES = "not in `source.files`"
_NUMBERED_SHARD = re.compile(r"(.*[-_])(\d+)-of-(\d+)")
_TABLE_LOGS = {
    "a Delta Lake": re.compile(r"(|.*/)_delta_log/"),
    "an Apache Iceberg": re.compile(r"(|.*/)metadata/[^/]+\.metadata\.json"),
    "an Apache Hudi": re.compile(r"(|.*/)\.hoodie/"),
}


@dataclass(frozen=True)
class FileListing:
    place: str
    names: list[str]
    """Relative paths. One that ends in `/` is a folder that was not entered."""
    read: Callable[[str], bytes]
    lenient: bool = False
    """Given by --source, so it may lack the recipe's config and some of its splits."""


@dataclass
class Selection:
    splits: Layout = field(default_factory=dict)
    reasons: dict[str, str] = field(default_factory=dict)
    """Why each of the other files is not read."""
    gaps: list[tuple[str, str]] = field(default_factory=list)
    """Each split that lacks files which its card or its shards' numbers announce, and which."""
    remarks: list[str] = field(default_factory=list)

    @property
    def files(self) -> list[str]:
        return [name for names in self.splits.values() for name in names]

    @property
    def of_unknown_format(self) -> list[str]:
        return [name for name, why in self.reasons.items() if why == unread.UNKNOWN_FORMAT]

    @property
    def notes(self) -> list[str]:
        gaps = [f"The split `{split}` is incomplete: {gap}." for split, gap in self.gaps]
        return [*self.remarks, *gaps, *unread.notes_on(self.reasons, self.files)]


def select(listing: FileListing, source: Source) -> Selection:
    reasons = {name: unread.reason_from_name(name) for name in listing.names}
    selection = Selection(reasons={name: why for name, why in reasons.items() if why})
    data = [name for name, why in reasons.items() if not why]
    if source.files:
        visible = [name for name in listing.names if not name.endswith("/")]
        selection.splits = layout.named_files(source.files, visible, listing.place, source.format)
        others = _NOT_IN_FILES
    elif saved := layout.saved_dataset(listing.names, listing.read):
        selection.splits, others = saved, "not listed by the saved dataset"
    elif data:
        others = _by_config(listing, source, data, selection)
        refuse_tables(listing.names, selection.files, listing.place)
    else:
        raise _no_data(listing, source, selection)
    return _with_splits_chosen(selection, data, others, source, listing.lenient)


def finish(selection: Selection, data: list[str], source: Source, lenient: bool) -> Selection:
    """Apply `source.files` and `source.splits` to one file, or to the matches of a glob."""
    if source.config and not lenient:
        raise RecipeError(f"source.config needs a folder, and {source.path} is not one.")
    if source.files:
        selection.splits = layout.named_files(source.files, data, str(source.path), source.format)
    others = _NOT_IN_FILES if source.files else unread.NO_SPLIT
    return _with_splits_chosen(selection, data, others, source, lenient)


def _with_splits_chosen(
    selection: Selection, data: list[str], others: str, source: Source, lenient: bool
) -> Selection:
    """Apply `source.splits`, and give the reason `others` to the `data` files in no split."""
    if not source.files:
        selection.gaps += _missing_shards(selection.splits)
    found = selection.splits
    kept = layout.chosen(found, source, lenient)
    selection.splits = {name: found[split] for name, split in kept.items()}
    if source.splits:
        selection.gaps = [gap for gap in selection.gaps if gap[0] in kept.values()]
    unwanted = {name: "not in `source.splits`" for names in found.values() for name in names}
    reasons = dict.fromkeys(data, others) | selection.reasons | unwanted
    read = set(selection.files)
    selection.reasons = {name: why for name, why in reasons.items() if name not in read}
    return selection


def _by_config(listing: FileListing, source: Source, data: list[str], selection: Selection) -> str:
    """Fill in the splits of the recipe's config. Returns why other data files are left out."""
    place, wanted = listing.place, source.config
    has_card = configs.CARD in listing.names and source.revision != configs.CONVERTED_REVISION
    if declared := configs.declared(listing.read(configs.CARD), place) if has_card else {}:
        defaults = [name for name, config in declared.items() if config.get("default")]
        name = configs.choose(declared, defaults, wanted, place, listing.lenient)
        selection.splits, unmatched = configs.files_of(declared[name], data, place)
        if selection.splits:
            configs.require_plain(declared[name], source, place)
            selection.gaps += [(s, f"no data file matches {p}") for s, p in unmatched.items()]
            del selection.reasons[configs.CARD]
            return f"not in the config '{name}'"
        absent = f"The card of {place} names {', '.join(unmatched.values())} for the config "
        absent += f"'{name}', and no data file matches."
        if source.hub or len(declared) > 1:
            raise RecipeError(f"{absent} Name each split's files in `source.files`.")
        selection.remarks.append(f"{absent} The files' names give the splits instead.")
    elif converted := configs.converted(data):
        name = configs.choose(converted, (), wanted, place, listing.lenient)
        selection.splits = configs.converted_splits(converted[name], selection.remarks)
        return f"not in the config '{name}'"
    folder = "" if declared else _config_folder(listing, source, data)
    inside = [name for name in data if not folder or name.startswith(f"{folder}/")]
    selection.splits = layout.by_name(inside, place, folder, layout.asked_splits(source))
    if not folder and (merged := layout.merged_folders(selection.splits)):
        selection.remarks.append(
            f"The folders {', '.join(merged[:10])} are read as one dataset. To read only one of "
            "them, name it in `source.config`."
        )
    return f"not in a split of the config '{folder}'" if folder else unread.NO_SPLIT


def _config_folder(listing: FileListing, source: Source, data: list[str]) -> str:
    """With no card to declare them, a top-level folder serves as a config."""
    folders = list(dict.fromkeys(name.partition("/")[0] for name in data if "/" in name))
    if source.revision == configs.CONVERTED_REVISION and folders:
        return configs.choose(folders, (), source.config, listing.place, listing.lenient)
    if source.config in folders:
        return str(source.config)
    if source.config in (None, "default") or listing.lenient:
        return ""
    hint = nearest(str(source.config), ["default", *folders])
    raise RecipeError(f"source.config: {listing.place} has no config '{source.config}'. {hint}")


def refuse_tables(names: list[str], files: list[str], place: str) -> None:
    """In these formats a log says which files count. The others hold removed or old rows."""
    for kind, log in _TABLE_LOGS.items():
        for folder in {found[1] for found in map(log.match, names) if found}:
            if any(file.startswith(folder) for file in files):
                raise RecipeError(
                    f"{f'{place}/{folder}'.rstrip('/')} is {kind} table, whose files include "
                    "removed rows. Export the table as parquet, or read it with its own library "
                    "in a `source.function`."
                )


def _missing_shards(splits: Layout) -> list[tuple[str, str]]:
    numbers = defaultdict(set)
    for split, names in splits.items():
        for found in filter(None, map(_NUMBERED_SHARD.match, names)):
            numbers[split, found[1], found[3]].add(int(found[2]))
    return [
        (split, f"{len(present)} of the {int(total)} shards {start}*-of-{total} are there")
        for (split, start, total), present in numbers.items()
        if len(present) < int(total)
    ]


def _no_data(listing: FileListing, source: Source, selection: Selection) -> RecipeError:
    if source.hub and any(name.endswith(".py") for name in listing.names):
        return RecipeError(
            f"{listing.place} has only a loading script, which is never run. Try "
            f"`revision: {configs.CONVERTED_REVISION}`, or download its data and set `source.path`."
        )
    sentence = f"{listing.place} holds no data file, such as train.jsonl or train.parquet."
    return RecipeError(" ".join([sentence, *selection.notes]))

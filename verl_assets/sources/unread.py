"""The files under a source that give no rows, each named with the reason."""

import mimetypes
import posixpath
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from pathlib import PurePosixPath

from verl_assets.sources.layout import METADATA, is_hidden
from verl_assets.sources.readers import is_data_file

UNKNOWN_FORMAT = "unknown format"
NO_SPLIT = "not named for a split; to read one, name it in `source.splits` or `source.files`"
_HIDDEN = "hidden or temporary"
_NOT_DATA = "documentation, code, media or metadata"
_NOT_DATA_SUFFIXES = {".md", ".rst", ".py", ".ipynb", ".sh", ".yaml", ".yml", ".toml", ".cff"}
_NOT_DATA_NAMES = ("readme", "license", "licence", "notice", "_success", "_metadata", "_common_")
_MOST_NAMED = 25
_MOST_NAMED_IN_A_FOLDER = 5


def reason_from_name(name: str) -> str | None:
    """Why a file cannot hold rows. None for a data file."""
    path = PurePosixPath(name)
    if is_hidden(name):
        return _HIDDEN
    if path.name in METADATA:
        return _NOT_DATA
    if is_data_file(name):
        return None
    is_media = (mimetypes.guess_type(path.name)[0] or "").startswith(("image", "audio", "video"))
    is_known = path.suffix in _NOT_DATA_SUFFIXES or path.name.lower().startswith(_NOT_DATA_NAMES)
    return _NOT_DATA if is_media or is_known else UNKNOWN_FORMAT


def notes_on(reasons: Mapping[str, str], read: Iterable[str]) -> list[str]:
    """One sentence for each reason. `read` are the files that do give rows."""
    used = {str(folder) for name in read for folder in PurePosixPath(name).parents}
    groups = defaultdict(list)
    for name, reason in reasons.items():
        groups[reason].append(name)
    return [f"Not read as rows ({why}): {_listed(names, used)}." for why, names in groups.items()]


def _listed(names: list[str], used: set[str]) -> str:
    folders = {name: _unused_folder(name, used) for name in sorted(names)}
    sizes = Counter(filter(None, folders.values()))
    shown = list(
        dict.fromkeys(
            f"{folder}/ ({sizes[folder]:,} files)"
            if sizes[folder] > _MOST_NAMED_IN_A_FOLDER
            else name
            for name, folder in folders.items()
        )
    )
    endings = Counter(posixpath.splitext(name)[1] or "no suffix" for name in shown[_MOST_NAMED:])
    more = ", ".join(f"{count:,} {ending}" for ending, count in endings.most_common(_MOST_NAMED))
    return ", ".join(shown[:_MOST_NAMED]) + (f", and more ({more})" if more else "")


def _unused_folder(name: str, used: set[str]) -> str:
    """The highest folder above the file that nothing is read from, if there is one."""
    above = map(str, reversed(PurePosixPath(name).parents[:-1]))
    return next((folder for folder in above if folder not in used), "")

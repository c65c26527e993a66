"""The configs of a dataset that is laid out as on the Hub. `datasets` matches their patterns."""

import posixpath
import re
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml

from verl_assets.errors import RecipeError, nearest
from verl_assets.recipe.source import Source
from verl_assets.sources.layout import SPLIT_WORDS, Layout, by_name, natural, split_name

CARD = "README.md"
CONVERTED_REVISION = "refs/convert/parquet"
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\r?\n(.*?)\r?\n---", re.DOTALL)
_CONVERTED = re.compile(r"(?P<config>[^/=]+)/(?P<split>[^/=]+)/\d{4,}\.parquet")
_CONVERTED_SPLIT = re.compile(r"(?P<partial>partial-)?(?P<name>.+?)(?:-part\d+)?")
_OUTSIDE = re.compile(r"^[/~]|://|::|(?:^|/)\.\.(?:/|$)")
# These leave the rows as they are, or set what the readers find by themselves or never infer.
_HARMLESS_OPTIONS = {
    *("config_name", "data_files", "data_dir", "default", "description", "version"),
    *("features", "columns", "dtype", "keep_default_na", "na_filter", "low_memory"),
    *("batch_size", "block_size", "chunksize", "drop_labels", "drop_metadata"),
    *("sep", "delimiter", "field", "encoding"),
}

Config = dict[str, Any]


def declared(card: bytes, place: str) -> dict[str, Config]:
    """The configs in a dataset card's front matter, by name."""
    front = _FRONT_MATTER.match(card.decode("utf-8-sig", errors="replace"))
    if not front or not re.search(r"^configs\s*:", front[1], re.MULTILINE):
        return {}
    try:
        configs = yaml.safe_load(front[1])["configs"] or []
        # Old cards list only the names, which `datasets` no longer reads.
        return {str(c["config_name"]): c for c in configs if not isinstance(c, str)}
    except (yaml.YAMLError, KeyError, TypeError, ValueError) as error:
        raise RecipeError(
            f"The `configs` in {place}/{CARD} are not valid ({error!r}). Correct them, or name "
            "each split's files in `source.files`."
        ) from error


def choose(
    names: Collection[str], defaults: Collection[str], wanted: str | None, place: str, lenient: bool
) -> str:
    """A `lenient` source was given by --source, and need not have the recipe's config."""
    if wanted in names:
        return str(wanted)
    usual = [name for name in names if len(names) == 1 or name == "default" or name in defaults]
    if len(usual) == 1 and (wanted is None or lenient):
        return usual[0]
    if wanted is not None:
        raise RecipeError(
            f"source.config: {place} has no config '{wanted}'. {nearest(wanted, names)}"
        )
    raise RecipeError(
        f"{place} has the configs {', '.join(list(names)[:40])}. Set `source.config`."
    )


def require_plain(config: Config, source: Source, place: str) -> None:
    """Refuse a card's options that would give other rows than the files hold."""
    options = [key for key in config if key not in _HARMLESS_OPTIONS]
    if options:
        raise RecipeError(
            f"The card of {place} sets `{'`, `'.join(map(str, options))}` for the config "
            f"'{config['config_name']}', which is not supported. Name each split's files in "
            "`source.files` to read them as they are. `source.where` filters rows, and "
            "`source.header_row: 0` reads a table with no header."
        )
    stated = str(config.get("encoding", source.encoding))
    if "encoding" not in source.model_fields_set and not re.match("utf.?8|ascii", stated.lower()):
        raise RecipeError(f"The card of {place} sets `encoding`. Add `source.encoding: {stated}`.")


def files_of(config: Config, names: list[str], place: str) -> tuple[Layout, dict[str, str]]:
    """A config's files, and for each split that lacks some, the pattern that matches nothing."""
    folder, patterns = str(config.get("data_dir") or ""), config.get("data_files")
    if patterns is None:
        below = posixpath.normpath(_inside(folder, place)).removeprefix(".")
        return by_name(
            [n for n in names if not below or n.startswith(f"{below}/")], place, below
        ), {}
    from datasets.data_files import resolve_pattern, sanitize_patterns

    layout: Layout = {}
    unmatched = {}
    with _stand_ins(names, place) as root:
        for split, globs in sanitize_patterns(patterns).items():
            for pattern in (_inside(posixpath.join(folder, glob), place) for glob in globs):
                try:
                    found = _relative(resolve_pattern(pattern, str(root)), root)
                    layout.setdefault(split_name(split), []).extend(found)
                except FileNotFoundError:
                    unmatched[split_name(split)] = pattern
    return layout, unmatched


def converted(names: list[str]) -> dict[str, dict[str, list[str]]]:
    """Each config's folders of files, if all lie as in the Hub's conversion to parquet."""
    configs: dict[str, dict[str, list[str]]] = {}
    for name in sorted(names, key=natural):
        found = _CONVERTED.fullmatch(name)
        if not found or found["config"].lower() in SPLIT_WORDS:
            return {}
        configs.setdefault(found["config"], {}).setdefault(found["split"], []).append(name)
    return configs


def converted_splits(folders: dict[str, list[str]], notes: list[str]) -> Layout:
    layout: Layout = {}
    for folder, files in folders.items():
        found = _CONVERTED_SPLIT.fullmatch(folder)
        assert found
        layout.setdefault(split_name(found["name"]), []).extend(files)
        if found["partial"]:
            notes.append(
                f"The split `{found['name']}` is partial: {posixpath.dirname(files[0])}/ holds "
                "only the first rows, since the Hub does not convert all of a large dataset."
            )
    return layout


@contextmanager
def _stand_ins(names: Collection[str], place: str) -> Iterator[Path]:
    """Empty files of the same names, so that `datasets` applies its rules with no download."""
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch).resolve() / "repo"
        for name in names:
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).touch()
        try:
            yield root
        except (ValueError, TypeError, OSError) as error:
            raise RecipeError(
                f"Cannot tell the splits of {place}: {str(error).replace(str(root), place)[:300]}. "
                "Name each split's files in `source.files`."
            ) from error


def _inside(path: str, place: str) -> str:
    if _OUTSIDE.search(path):
        raise RecipeError(
            f"The card of {place} names {path}, which is outside it. Name each split's files in "
            "`source.files`."
        )
    return path


def _relative(files: list[str], root: Path) -> list[str]:
    return [Path(file).relative_to(root).as_posix() for file in files]

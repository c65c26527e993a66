"""`keep_source`: each split's JSONL file, published byte for byte."""

import shutil
from pathlib import Path

from verl_assets.errors import RecipeError
from verl_assets.manifest.model import FLAGGED, REJECTED
from verl_assets.sources.readers import json_text
from verl_assets.sources.reading import reading_of
from verl_assets.sources.snapshot import SourceFile
from verl_assets.stages.build import Build


def kept_files(build: Build) -> dict[str, SourceFile]:
    recipe = build.recipe
    if not (recipe.keep_source and recipe.source):
        return {}
    if recipe.source.test_size and build.snapshot.lacks_test:
        raise RecipeError("With `test_size`, keep_source would put test rows into train.jsonl.")
    for split, files in build.snapshot.splits.items():
        reading = reading_of(files[0], recipe.source)
        if len(files) > 1 or reading.suffix not in json_text.SUFFIXES:
            raise RecipeError(
                f"keep_source needs one JSONL file for each split, and `{split}` is "
                f"{', '.join(file.name for file in files[:5])}. Name the file in `source.files`, "
                "or set `keep_source: false`."
            )
        if f"{split}.jsonl" in (REJECTED, FLAGGED):
            raise RecipeError(
                f"keep_source cannot write {split}.jsonl. Rename it in `source.splits`."
            )
    return {split: files[0] for split, files in build.snapshot.splits.items()}


def copy_kept(build: Build, folder: Path) -> dict[str, str]:
    """Returns each new file's name and split. A compressed source is published unpacked."""
    names = {}
    for split, file in kept_files(build).items():
        assert build.recipe.source
        target = folder / f"{split}.jsonl"
        with reading_of(file, build.recipe.source).open() as stream, target.open("wb") as copy:
            shutil.copyfileobj(stream, copy, 1 << 20)
        file.require_unchanged()
        names[target.name] = split
    return names

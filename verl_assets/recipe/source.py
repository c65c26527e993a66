"""The recipe's `source` section."""

import io
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from verl_assets.recipe.fields import ONE_OR_MANY, Condition, Name
from verl_assets.templates.keys import Function, Section

ORIGINS = ("path", "hub", "function", "recipe", "asset")
ORIGIN_KEYS = (*ORIGINS, "config", "revision", "files")
"""Say where the data is. Naming another origin replaces them all, and keeps the other keys."""

FileFormat = Literal["jsonl", "json", "csv", "tsv", "xlsx", "parquet", "arrow"]


class Source(Section):
    """Where the records come from. Give one of `path`, `hub`, `function`, `recipe` and `asset`."""

    path: str | None = None
    """A file, folder, glob or URL (`http`, `https`, `hdfs`, `s3`), relative to the recipe."""
    hub: str | None = None
    """A dataset repository on the Hugging Face Hub."""
    function: Function | None = None
    """A generator of records, as `file.py:name`. If it has a parameter `split`, it is called once
    for each of `splits`."""
    recipe: str | None = None
    """Another recipe, by name or file. Its exported rows are the records, split by split."""
    asset: str | None = None
    """The key of a Dagster asset, such as `crawl/questions`, whose value is a table or a path."""
    config: str | None = None
    """The configuration to read, of a Hub dataset or of a folder that is laid out like one."""
    revision: str | None = None
    """A Hub branch, tag or commit. The manifest pins the commit."""
    files: dict[Name, str | list[str]] | None = None
    """Each split's files or globs, inside the Hub repository or the `path` folder."""
    unnest: Annotated[list[str], ONE_OR_MANY] = Field(default_factory=list)
    """Makes a row of each item in these nested lists, the outermost first, such as SQuAD's
    `[paragraphs, qas]`. An item also has the fields of the records around it."""
    splits: list[Name] | dict[Name, str] | None = None
    """The splits to build: a list, or a mapping from the export's name to the source's."""
    test_size: int | float | None = None
    """Moves a share (below 1) or a count of `train` rows to `test`, if the source has none."""
    seed: int = 0
    """Picks the rows for `sample` and `test_size`."""
    shuffle: bool = True
    """With `false`, `test_size` takes the last rows."""
    where: Condition | None = None
    """Keeps the rows for which this expression is true, such as `level | int >= 3`."""
    sample: int | None = Field(default=None, ge=1)
    """Keeps this many rows of each source split, picked at random after `where`."""
    limit: int | None = Field(default=None, ge=1)
    """Keeps the first rows of each source split, after `where`."""
    format: FileFormat | None = None
    """How to read a file or URL whose name does not say, such as `rows.txt` or `export?id=1`."""
    encoding: str = "utf-8"
    """The encoding of text files."""
    delimiter: str | None = Field(default=None, min_length=1, max_length=1)
    """A CSV file's separator. By default, whichever of comma, semicolon, tab and bar fits."""
    header_row: int | None = Field(default=None, ge=0)
    """The row of a CSV file or sheet that holds the field names, from 1. Found by default. With 0
    there is none, and the fields are `column_1`, `column_2` and so on."""
    sheet: str | None = None
    """The worksheet to read, where a workbook has several."""
    quoted: bool | None = None
    """Whether a quote can enclose a cell of a CSV or TSV file. With `false`, quotes are plain text
    and each line is a row. By default they can, unless that would join lines that are rows."""
    image_root: str | None = None
    """The folder that the paths of media start from. By default, that of a local data file."""

    @field_validator("test_size")
    @classmethod
    def _share_or_count(cls, size: float | None) -> float | None:
        if size is not None and not (0 < size < 1 or (isinstance(size, int) and size >= 1)):
            raise ValueError("must be a share between 0 and 1, or a whole count of rows")
        return size

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str) -> str:
        try:
            io.TextIOWrapper(io.BytesIO(), name)
        except LookupError:
            raise ValueError("is unknown; try utf-8, utf-16 or cp1252") from None
        return name

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        if sum(bool(getattr(self, key)) for key in ORIGINS) != 1:
            raise ValueError("needs exactly one of path, hub, function, recipe and asset")
        if self.revision and not self.hub:
            raise ValueError("revision goes with hub only")
        if self.config and not (self.hub or self.path):
            raise ValueError("config goes with hub or path only")
        return self

    @field_validator("asset", mode="before", json_schema_input_type=str | list[str])
    @classmethod
    def _joined_key(cls, key: Any) -> Any:
        return "/".join(map(str, key)) if isinstance(key, list) else key

    @property
    def notes(self) -> list[str]:
        """What a build says of a key that has no effect."""
        is_unused = self.files and not (self.path or self.hub)
        return ["`source.files` was not used: it goes with `path` or `hub`."] if is_unused else []

    def without_origin(self) -> "Source":
        """How to read the data, wherever it is."""
        return self.model_copy(update=dict.fromkeys(ORIGIN_KEYS))

    def moved_to(self, path: str) -> "Source":
        """The config stays, since the path may be a local copy of the Hub repository."""
        origin = {**dict.fromkeys(ORIGIN_KEYS), "path": path, "config": self.config}
        return self.model_copy(update=origin)

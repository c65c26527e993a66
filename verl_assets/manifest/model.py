"""manifest.json: what a version holds, and how to train on it. docs/output.md describes it."""

import json
import re
from collections.abc import Iterator, KeysView
from typing import Any, Literal

import msgspec

from verl_assets.errors import DataError
from verl_assets.manifest.routes import Route
from verl_assets.records.review import Review
from verl_assets.schema.findings import ListedFinding
from verl_assets.storage.store import Store

FORMAT_VERSION = 1
GENERATOR = "verl-assets"
MANIFEST = "manifest.json"
REPORT = "report.html"
REWARD = "reward.py"
TOOLS = "tools.py"
DATASET = "dataset.py"
TRAINER_CODE = (REWARD, TOOLS, DATASET)
RECIPE = "recipe.yaml"
CARD = "README.md"
REJECTED = "rejected.jsonl"
FLAGGED = "flagged.jsonl"
VERSIONS = "versions"
_MAX_BYTES = 256 << 20
_PLAIN_NAME = re.compile(r"\w[\w.-]*")
_SEGMENT = re.compile(r"(?!\.\.?$)[^\\\x00-\x1f]+")

MEDIA_FILE = re.compile(r"[0-9a-f]{32}\.\w+")
"""A video, frame or sound. It is only in the version's folder, with no copy at the top."""

_WON = {
    "solution": "by a real solution",
    "respelled": "by a respelled answer",
    "echo": "only by a copy of the ground truth",
}
_OUTCOMES = {"echo_only": "tested only with a copy of the ground truth"}


class File(msgspec.Struct, omit_defaults=True, kw_only=True):
    split: str | None = None
    rows: int | None = None
    bytes: int
    sha256: str


class Ledger(msgspec.Struct):
    rows_in: int
    rows_added: int
    rows_out: int
    rejected: int
    filtered: int
    reasons: dict[str, int]


class RewardRange(msgspec.Struct):
    """What a mix needs in order to route to an export's function."""

    scorer: str | None
    verl_scorer: str | None
    text: bool
    lowest: float
    full: float


class AuditCounts(msgspec.Struct):
    rows: dict[str, int]
    note: str
    evidence: dict[str, int] = {}
    """The rows that passed, by what won: a `solution`, a `respelled` answer, or only an `echo`."""

    def __str__(self) -> str:
        shown = ", ".join(f"{self.evidence[k]:,} {_WON[k]}" for k in _WON if k in self.evidence)
        counts = [
            f"{count:,} {_OUTCOMES.get(outcome, outcome.replace('_', ' '))}"
            + f" ({shown})" * bool(outcome == "passed" and shown)
            for outcome, count in self.rows.items()
        ]
        return f"{', '.join(counts) or 'No row reached it'}. {self.note}".strip()


class Change(msgspec.Struct, omit_defaults=True):
    before: int
    added: int
    removed: int
    changed: int
    """Rows whose prompt now has another answer."""
    reworded: int = 0
    """Rows with the same index and answer, and another prompt."""

    def __str__(self) -> str:
        reworded = f", {self.reworded:,} reworded" if self.reworded else ""
        return (
            f"{self.added:,} added, {self.removed:,} removed{reworded}, "
            f"{self.changed:,} with another answer"
        )


class Changes(msgspec.Struct):
    since: str
    splits: dict[str, Change] | None
    """None if that version could not be read."""


class Need(msgspec.Struct):
    """A verl setting that only the user can give."""

    setting: str
    why: str


class SourceOverride(msgspec.Struct):
    """What a build read in place of its recipe's own source."""

    replaces: str
    """A digest of the source that the recipe named at the time."""
    path: str | None = None
    """None for tables in memory, and for a URL with a secret, which cannot be read again."""


class Manifest(msgspec.Struct, kw_only=True, eq=False):
    """Its keys can be read as attributes, or as from the dict that its JSON gives."""

    format_version: int = FORMAT_VERSION
    generator: str = GENERATOR
    generator_version: str = ""
    name: str = ""
    version: str
    created_at: str
    kind: str = "rl"
    trial: bool = False
    """Whether it was built with `--limit`."""
    source: dict[str, Any] = {}
    source_override: SourceOverride | Literal[False] | None = None
    """False if it was built from the recipe's own source, and None if the manifest does not say."""
    model: str = ""
    recipe: dict[str, Any] = {}
    inputs: dict[str, str] = {}
    """The SHA-256 of each file that the build read besides its source."""
    files: dict[str, File]
    provenance: dict[str, File] = {}
    """The recipe, its code and the dataset card. They are only in the version's folder."""
    splits: dict[str, Ledger]
    duplicates: dict[str, int] = {}
    overlap: dict[str, int] = {}
    flagged: dict[str, int] = {}
    labels: dict[str, int] = {}
    """How many rows each kind of decision has found."""
    data_sources: dict[str, int] = {}
    reward: RewardRange | None = None
    routes: dict[str, Route] = {}
    """How reward.py scores each `data_source`."""
    side_files: list[str] = []
    """Those of `files` that the reward and the tools open."""
    audit: AuditCounts | None = None
    review: Review | None = None
    findings: list[ListedFinding] = []
    requires: list[str] = []
    verl: dict[str, Any]
    needs: list[Need] = []
    changes: Changes | None = None
    current_before: list[str] = []
    """The versions that were current before this one, the latest first."""
    notes: list[str] = []
    path: str = ""

    def __getitem__(self, key: str) -> Any:
        if key not in self.__struct_fields__:
            raise KeyError(key)
        return msgspec.to_builtins(getattr(self, key))

    def __iter__(self) -> Iterator[str]:
        return iter(self.__struct_fields__)

    def __eq__(self, other: Any) -> bool:
        return isinstance(other, Manifest | dict) and dict(self) == dict(other)

    def keys(self) -> KeysView[str]:
        return dict.fromkeys(self).keys()

    def get(self, key: str, default: Any = None) -> Any:
        return self[key] if key in self.__struct_fields__ else default

    def encode(self) -> bytes:
        return (json.dumps(dict(self), indent=2) + "\n").encode()

    @property
    def all_files(self) -> dict[str, File]:
        return {**self.files, **self.provenance}

    @property
    def versions_read(self) -> dict[str, str]:
        """The version of each export that it was made from."""
        if "recipe" in self.source:
            return {self.source["recipe"]: self.source["version"]}
        return dict(self.source.get("mix", {}))

    def parquet_files(self, split: str | None = None) -> dict[str, File]:
        return {
            name: file
            for name, file in self.files.items()
            if name.endswith(".parquet") and file.split and split in (None, file.split)
        }


class DamagedManifestError(DataError):
    pass


def version_folder(version: str) -> str:
    return f"{VERSIONS}/{version}"


def load_manifest(store: Store, folder: str = "") -> Manifest | None:
    """None if there is none, or if the file is somebody else's."""
    path = f"{folder}/{MANIFEST}".lstrip("/")
    item = store.stat(path)
    if item is None or item.is_folder or item.size > _MAX_BYTES:
        return None
    content = b"".join(store.read(path))
    if not re.search(rb'"generator":\s*"%s"' % GENERATOR.encode(), content):
        return None
    try:
        document = json.loads(content)
        if not isinstance(document, dict) or document.get("generator") != GENERATOR:
            return None
        if msgspec.convert(document.get("format_version"), int) > FORMAT_VERSION:
            raise DataError(
                f"{store.url}/{path} was written by a newer verl-assets. Upgrade this one."
            )
        manifest = msgspec.convert(document, Manifest)
        # These names become paths to delete.
        if not (
            _PLAIN_NAME.fullmatch(manifest.version) and all(map(_is_inside, manifest.all_files))
        ):
            raise ValueError("it names a path outside its folder")
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise DamagedManifestError(
            f"{store.url}/{path} is damaged: {error}. Build the recipe again to mend it."
        ) from None
    return manifest


def _is_inside(name: str) -> bool:
    segments = name.split("/")
    return segments[0] != VERSIONS and all(map(_SEGMENT.fullmatch, segments))


def read_manifest(store: Store, folder: str = "") -> Manifest | None:
    """None for a damaged one too."""
    try:
        return load_manifest(store, folder)
    except DamagedManifestError:
        return None


def version_manifests(store: Store) -> Iterator[Manifest]:
    for item in store.items(VERSIONS):
        manifest = read_manifest(store, version_folder(item.name)) if item.is_folder else None
        if manifest and manifest.version == item.name:
            yield manifest


def intact_version(store: Store, version: str) -> Manifest | None:
    """The version's manifest, if every file is as it was written."""
    folder = version_folder(version)
    manifest = read_manifest(store, folder)
    if manifest and all(holds(store, f"{folder}/{n}", f) for n, f in manifest.all_files.items()):
        return manifest
    return None


def holds(store: Store, path: str, file: File) -> bool:
    """Whether `path` has the content that a manifest's entry describes."""
    item = store.stat(path)
    return bool(item and item.size == file.bytes and store.sha256(path) == file.sha256)

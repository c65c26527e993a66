"""Making an export the current version, so that a kill at any moment tears nothing.

Everything is first written and verified in a staging folder, in every destination. Only then is
anything renamed: the version's folder, each top-level file, and the manifest last.
"""

import hashlib
import os
import posixpath
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from verl_assets.engine.local import Engine
from verl_assets.errors import DataError, RecipeError
from verl_assets.manifest.model import (
    MANIFEST,
    MEDIA_FILE,
    REPORT,
    VERSIONS,
    DamagedManifestError,
    File,
    Manifest,
    holds,
    intact_version,
    load_manifest,
    read_manifest,
    version_folder,
    version_manifests,
)
from verl_assets.manifest.paths import located
from verl_assets.settings import is_url
from verl_assets.storage import delegated
from verl_assets.storage.store import Store, split_url

STAGING = ".verl-assets-staging"
"""Cleared by every build, so its name must be one that nobody else would use."""
_NEW_VERSION = f"{STAGING}/version"
_NEW_TOP = f"{STAGING}/top"


@dataclass(frozen=True)
class VersionFiles:
    """A version's files on this machine."""

    folder: Path
    manifest: Manifest
    report: Callable[[Manifest], str]


def publish(
    files: VersionFiles,
    stores: Sequence[Store],
    *,
    force: bool = False,
    inputs: Sequence[str] = (),
    workers: Engine | None = None,
    keeps_current: bool = False,
    untouched: str = "",
) -> list[Manifest]:
    """`inputs` are the paths and URLs that the build read. None is replaced, even with `force`.

    A trial, or any version with `keeps_current`, becomes current only where no full one is.
    `untouched` is a version whose top-level files are known to be as it left them.
    """
    with ExitStack() as stack:
        # One order for all builds, so that two with the same destinations cannot deadlock.
        locks = [stack.enter_context(s.lock()) for s in sorted(stores, key=lambda s: s.url)]
        publications = [_Publication(s, files.manifest.version, inputs, workers) for s in stores]
        for publication in publications:
            stack.callback(publication.tidy_up, locks)
            publication.prepare(files, force, keeps_current or files.manifest.trial, untouched)
        for publication in publications:
            publication.commit(locks)
        return [located(p.manifest, p.url) for p in publications]


class _Publication:
    manifest: Manifest
    """As it stands at the top, if the version becomes current."""

    def __init__(
        self, store: Store, version: str, inputs: Sequence[str], workers: Engine | None
    ) -> None:
        self.store = store
        self.workers = workers
        self.inputs = inputs
        self.version = version
        self.folder = version_folder(version)
        self.is_new = False
        self.changed: list[str] = []
        self.obsolete: list[str] = []

    @property
    def url(self) -> str:
        return f"{self.store.url}/{self.folder}"

    def prepare(
        self, files: VersionFiles, force: bool, keeps_current: bool, untouched: str
    ) -> None:
        self._clear_leftovers()
        current, stored = read_manifest(self.store), intact_version(self.store, self.version)
        # The manifest and the report of a version that was moved name the folder that it left.
        self.is_new = not stored or stored.path != self.url
        self.manifest = manifest = located(files.manifest, self.url)
        stays_below = keeps_current and current and not current.trial
        if current and current.version == self.version:
            manifest.changes, manifest.current_before = current.changes, current.current_before
        elif current and not stays_below:
            manifest.current_before = self._once_current(current)
        manifest.files = {name: file for name, file in manifest.files.items() if name != REPORT}
        if stored:
            manifest.created_at = stored.created_at
            manifest.provenance = manifest.provenance if self.is_new else stored.provenance
        with ThreadPoolExecutor(1) as pool:  # the report is made while the data is staged
            page = pool.submit(files.report, manifest)
            old_report = None if stays_below else self._plan_top(force, untouched)
            self._stage_data(files.folder)
        report = _signed(page.result().encode())
        manifest.files = {**manifest.files, REPORT: _described(report)}
        is_outdated = {
            REPORT: old_report != manifest.files[REPORT].sha256,
            MANIFEST: current != manifest,
        }
        # These say how the version became current, so the top-level ones are no copies.
        for name, content in ((REPORT, report), (MANIFEST, manifest.encode())):
            if self.is_new:
                self._write(f"{_NEW_VERSION}/{name}", content)
            if is_outdated[name] and not stays_below:
                self._write(f"{_NEW_TOP}/{name}", content)
                self.changed.append(name)

    def _once_current(self, current: Manifest) -> list[str]:
        present = {item.name for item in self.store.items(VERSIONS)} - {self.version}
        return [name for name in (current.version, *current.current_before) if name in present]

    def _each(self, method: str, calls: Sequence[delegated.Call]) -> list[Any]:
        return delegated.each(self.store, method, calls, self.workers, STAGING)

    def _stage_data(self, folder: Path) -> None:
        """All but the report and the manifest: in a new version, and at the top."""
        made = self.manifest.all_files if self.is_new else {}
        self._each("upload", [(folder / name, f"{_NEW_VERSION}/{name}") for name in made])
        self._verify({f"{_NEW_VERSION}/{name}": file for name, file in made.items()})
        origin = _NEW_VERSION if self.is_new else self.folder
        self._each("copy", [(f"{origin}/{name}", f"{_NEW_TOP}/{name}") for name in self.changed])
        self._verify({f"{_NEW_TOP}/{name}": self.manifest.files[name] for name in self.changed})

    def _write(self, path: str, content: bytes) -> None:
        self.store.write(path, [content])
        self._verify({path: _described(content)})

    def _plan_top(self, force: bool, untouched: str) -> str | None:
        """Find the top-level files to replace and to remove, and refuse to touch others' files.

        Returns the hash of the report that is there.
        """
        store, files = self.store, self.manifest.files
        wanted = {name: file for name, file in files.items() if not MEDIA_FILE.fullmatch(name)}
        present = {item.name: item for item in store.items("")}
        current, is_ours = _top_manifest(store)
        # After a kill the top-level files can belong to any version.
        history = [*([current] if current else []), *version_manifests(store)]
        nested = {name for m in (self.manifest, *history) for name in m.files if "/" in name}
        present |= {name: item for name in sorted(nested) if (item := store.stat(name))}
        known = {
            name: {m.files[name].sha256 for m in history if name in m.files}
            for name in dict.fromkeys([*wanted, *present])
        }
        trusted = current.parquet_files() if current and current.version == untouched else {}
        hashes = {name: file.sha256 for name, file in trusted.items()}
        readable = [name for name, item in present.items() if known[name] and not item.is_folder]
        unread = [name for name in readable if name not in hashes]
        hashes |= zip(unread, self._each("sha256", [(name,) for name in unread]), strict=True)
        ours = [name for name in readable if hashes[name] in known[name]]
        self.obsolete = [name for name in ours if name not in wanted and name != REPORT]
        self.changed = [name for name, file in wanted.items() if hashes.get(name) != file.sha256]
        ours += [MANIFEST] * is_ours + [REPORT] * (REPORT not in ours and _has_our_report(store))
        replaced = [name for name in (*self.changed, REPORT, MANIFEST) if name in present]
        self._refuse_inputs([*replaced, *self.obsolete])
        if (foreign := [name for name in replaced if name not in ours]) and not force:
            raise DataError(
                f"{store.url} holds {', '.join(foreign)}, which verl-assets did not write. "
                "Move it away, choose another folder, or pass --force to replace it."
            )
        return hashes.get(REPORT)

    def _refuse_inputs(self, names: list[str]) -> None:
        read = {place for location in self.inputs for place in _places(location)}
        for url in (f"{self.store.url}/{name}" for name in names):
            if _places(url)[0] in read:
                raise RecipeError(
                    f"The export would replace {url}, which this build reads. "
                    "Publish to another folder."
                )

    def commit(self, locks: list[Callable[[], None]]) -> None:
        store = self.store
        _confirm(locks)
        if self.is_new and store.items(self.folder):  # damaged or moved since it was written
            for name in [*self.manifest.all_files, MANIFEST]:
                store.replace(f"{_NEW_VERSION}/{name}", f"{self.folder}/{name}")
        elif self.is_new:
            store.move_folder(_NEW_VERSION, self.folder, MANIFEST)
        for name in self.changed:
            _confirm(locks)
            store.replace(f"{_NEW_TOP}/{name}", name)
        for name in self.obsolete:
            store.delete_within("", name)

    def tidy_up(self, locks: list[Callable[[], None]]) -> None:
        with suppress(DataError):  # the next build clears what an outage leaves
            _confirm(locks)
            self._clear_leftovers()

    def _clear_leftovers(self) -> None:
        # An object store moves a folder file by file, so a kill can leave part of a version.
        if unfinished := read_manifest(self.store, _NEW_VERSION):
            folder = version_folder(unfinished.version)
            if self.store.stat(f"{folder}/{MANIFEST}") is None:
                for name, file in unfinished.all_files.items():
                    if holds(self.store, f"{folder}/{name}", file):
                        self.store.delete(f"{folder}/{name}")
        self.store.clear(STAGING)

    def _verify(self, files: dict[str, File]) -> None:
        calls = [(path, file.bytes, file.sha256) for path, file in files.items()]
        for path, has_arrived in zip(files, self._each("arrived", calls), strict=True):
            if not has_arrived:
                raise DataError(
                    f"{self.store.url}: {path} read back changed. Nothing was published."
                )


def _places(location: str) -> list[str]:
    """Where a file's name is, and for a link also where it leads, however the path is spelled."""
    if is_url(location):  # one HDFS has several host names, and may be given with none
        scheme, (host, path) = location.partition(":")[0].lower(), split_url(location)
        return [f"{scheme}://{'' if scheme == 'hdfs' else host}/{posixpath.normpath(path)}"]
    folder, name = os.path.split(location)
    return [os.path.join(os.path.realpath(folder), name), os.path.realpath(location)]


def _confirm(locks: list[Callable[[], None]]) -> None:
    for confirm in locks:
        confirm()


def _top_manifest(store: Store) -> tuple[Manifest | None, bool]:
    """And whether verl-assets wrote the file, which may be damaged."""
    try:
        return (manifest := load_manifest(store)), manifest is not None
    except DamagedManifestError:
        return None, True


def _signed(report: bytes) -> bytes:
    """The report with its own hash, since after a kill no manifest may list the top-level one."""
    return report + b"<!-- %s -->" % hashlib.sha256(report).hexdigest().encode()


def _has_our_report(store: Store) -> bool:
    item = store.stat(REPORT)
    content = b"".join(store.read(REPORT)) if item and not item.is_folder else b""
    return content == _signed(content.rpartition(b"<!-- ")[0])


def _described(content: bytes) -> File:
    return File(bytes=len(content), sha256=hashlib.sha256(content).hexdigest())

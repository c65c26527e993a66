"""Failing at each step of publishing, on any kind of store."""

import hashlib
import itertools
from concurrent.futures import ThreadPoolExecutor

import pytest

from verl_assets.errors import DataError
from verl_assets.manifest.model import File, Ledger, Manifest, holds, intact_version, read_manifest
from verl_assets.manifest.publish import STAGING, VersionFiles, publish
from verl_assets.storage.store import open_store

STEPS = ("write", "upload", "copy", "replace", "move_folder", "delete")


def files_of(scratch, version, names=("train.parquet", "test.parquet")):
    (folder := scratch / version).mkdir(exist_ok=True)
    files = {}
    for name in names:
        content = f"{version} {name}".encode() * 1000
        (folder / name).unlink(missing_ok=True)
        (folder / name).write_bytes(content)
        sha256 = hashlib.sha256(content).hexdigest()
        files[name] = File(split=name[:-8], bytes=len(content), sha256=sha256)
    splits = {name[:-8]: Ledger(1, 0, 1, 0, 0, {}) for name in names}
    manifest = Manifest(version=version, created_at=version, files=files, splits=splits, verl={})
    return VersionFiles(folder, manifest, lambda _: version)


def assert_whole(store):
    """Each version is whole or absent, and each top-level file is one version's."""
    names = [item.name for item in store.items("versions")]
    manifests = [
        intact_version(store, n) for n in names if store.stat(f"versions/{n}/manifest.json")
    ]
    assert all(manifests)
    for item in store.items(""):
        if not item.is_folder and item.name not in (".lock", "manifest.json"):
            entries = [m.files[item.name] for m in manifests if item.name in m.files]
            assert any(holds(store, item.name, entry) for entry in entries), item.name
    if store.stat("manifest.json"):
        assert read_manifest(store) in manifests


def assert_finished(store):
    assert_whole(store)
    current = read_manifest(store)
    assert all(holds(store, name, file) for name, file in current.files.items())
    top = {item.name for item in store.items("")} - {".lock", ".locks", "versions", "manifest.json"}
    assert top == set(current.files)
    assert not store.items(STAGING)
    assert not store.items(".locks")
    assert all(intact_version(store, item.name) for item in store.items("versions"))
    return current


def failing_from(url, count):
    """A store that dies at its `count`th change, as it would in a kill or an outage."""
    store, steps = open_store(url), itertools.count()

    def guard(method):
        def call(*arguments):
            # The lock of a killed process lapses; this one would outlive the fault.
            if not str(arguments[0]).startswith(".locks") and next(steps) >= count:
                raise DataError("injected")
            return method(*arguments)

        return call

    for name in STEPS:
        setattr(store, name, guard(getattr(store, name)))
    return store


def survives_fault_at(url, scratch, count):
    """False if publishing has fewer steps than that."""
    scratch.mkdir()
    store = open_store(url)
    publish(files_of(scratch, "v1"), [store])
    try:
        publish(files_of(scratch, "v2", ["train.parquet"]), [failing_from(url, count)])
    except DataError as error:
        assert str(error) == "injected"
    else:
        return False
    assert_whole(store)
    # The next build need not be of the version that was cut off.
    version = ("v2", "v3")[count % 2]
    publish(files_of(scratch, version, ["train.parquet"]), [store])
    assert assert_finished(store)["version"] == version
    return True


def fault_at_every_step(root, scratch, at_once=1):
    """HDFS waits a while to close each file, so there several steps are tried at once."""

    def attempt(count):
        return survives_fault_at(f"{root}/{count}", scratch / f"files-{count}", count)

    count = 0
    with ThreadPoolExecutor(at_once) as pool:
        while all([*pool.map(attempt, range(count, count + at_once))]):
            count += at_once
    assert count >= 8


def damage_is_caught_before_it_is_current(url, scratch):
    store = open_store(url)
    publish(files_of(scratch, "v1"), [store])
    store.upload = lambda file, path: store.write(path, [file.read_bytes()[:-1]])
    with pytest.raises(DataError, match="read back changed"):
        publish(files_of(scratch, "v2"), [store])
    assert assert_finished(store)["version"] == "v1"

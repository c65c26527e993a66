"""Listing an export's versions, and removing old ones."""

from collections.abc import Collection, Mapping

from verl_assets.manifest.model import (
    MANIFEST,
    Manifest,
    holds,
    load_manifest,
    version_folder,
    version_manifests,
)
from verl_assets.storage.store import Store


def versions(store: Store) -> list[Manifest]:
    """Newest first."""
    return sorted(version_manifests(store), key=lambda m: m.created_at, reverse=True)


def unneeded_versions(
    stores: Mapping[str, Store], pruned: Collection[str], keep: int
) -> dict[str, list[Manifest]]:
    """What can go from each export in `pruned`. `stores` has every export that may read them.

    Each keeps the `keep` full versions that were current last, and any that a kept version of
    another export was made from.
    """
    found = {name: {m.version: m for m in versions(store)} for name, store in stores.items()}
    pending = [
        (name, version)
        for name, own in found.items()
        for version in (_latest(stores[name], own, keep) if name in pruned else own)
    ]
    while pending:
        name, version = pending.pop()
        if kept := found.get(name, {}).pop(version, None):
            pending += kept.versions_read.items()
    return {name: list(found[name].values()) for name in pruned}


def _latest(store: Store, own: dict[str, Manifest], keep: int) -> list[str]:
    current = load_manifest(store)
    history = [current.version, *current.current_before] if current else []
    full = [name for name in dict.fromkeys([*history, *own]) if name in own and not own[name].trial]
    return [*history[:1], *full[:keep]]


def remove_versions(store: Store, old: list[Manifest]) -> list[str]:
    """Returns their names, less any that has become current since it was chosen."""
    if not old:
        return []
    with store.lock():
        current = load_manifest(store)
        old = [m for m in old if not (current and m.version == current.version)]
        old = [m for m in old if not _half_published(store, m, current)]
        for manifest in old:
            folder = version_folder(manifest.version)
            for name, file in manifest.all_files.items():
                if holds(store, f"{folder}/{name}", file):
                    store.delete_within(folder, name)
            # Last, so that an interrupted prune can be finished by the next.
            store.delete(f"{folder}/{MANIFEST}")
            store.delete(folder)
    return [manifest.version for manifest in old]


def _half_published(store: Store, manifest: Manifest, current: Manifest | None) -> bool:
    """A killed build may leave this version's files on top. Its manifest shows they are ours."""
    published = {name: file.sha256 for name, file in current.files.items()} if current else {}
    return any(
        file.sha256 != published.get(name) and holds(store, name, file)
        for name, file in manifest.files.items()
    )

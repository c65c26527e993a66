"""Listing an export's versions, and removing old ones."""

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


def prune_versions(store: Store, keep: int, *, dry_run: bool = False) -> list[str]:
    """Remove all but the current version and the newest others, `keep` in all."""
    if not versions(store):
        return []
    with store.lock():
        current = load_manifest(store)
        others = [m for m in versions(store) if not current or m.version != current.version]
        old = [m for m in others[keep - bool(current) :] if not _half_published(store, m, current)]
        for manifest in [] if dry_run else old:
            folder = version_folder(manifest.version)
            for name, file in manifest.all_files.items():
                if holds(store, f"{folder}/{name}", file):
                    store.delete(f"{folder}/{name}")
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

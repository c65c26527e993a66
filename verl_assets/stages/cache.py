"""A recipe's cache: results in its work folder, each in a file that is named by its inputs.

A file is sealed with a hash of its content and of this package's code. One that is damaged, or that
another release wrote, counts as absent and is never unpickled.
"""

import os
import pickle
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import xxhash

from verl_assets.digests import code_digest, digest
from verl_assets.reads import Reads, first_change
from verl_assets.storage.local import writing_atomically

READ_LOGS = "reads"
_SEAL_BYTES = 16
_WORD = 8
"""Each piece of a file follows its size, and starts at a multiple of this, as arrays must."""
Bytes = bytes | memoryview


class Cached(NamedTuple):
    value: Any
    run: str
    """The build that computed it."""
    read_log: str
    """The name of the list of what else it read, if it read anything."""


@dataclass
class Cache:
    folder: Path
    run: str
    recompute: bool = False
    is_closed: bool = False
    """Set when a build stops, after which a part may have been cut short and is not stored."""

    def load(self, name: str) -> Cached | None:
        """None unless it is whole, and all else that it read is unchanged."""
        found: Cached | None = read_sealed(self.folder / name)
        if found is None or found.run == self.run:
            return found
        is_outdated = found.read_log and why_outdated(self.folder / found.read_log)
        return None if self.recompute or is_outdated else found

    def may_have(self, name: str) -> bool:
        """Without reading the file, which may therefore prove damaged."""
        return not self.recompute and (self.folder / name).exists()

    def store(self, name: str, value: Any, reads: Reads | None = None) -> Cached:
        cached = Cached(value, self.run, f"{READ_LOGS}/{digest(reads)}" if reads else "")
        if not self.is_closed:
            if reads:
                write_sealed(self.folder / cached.read_log, reads)
            write_sealed(self.folder / name, cached)
        return cached


def why_outdated(read_log: Path) -> str | None:
    """What was read that has changed since."""
    reads = read_sealed(read_log)
    return "the list of the files that it read is gone" if reads is None else first_change(reads)


def write_sealed(file: Path, value: Any) -> None:
    """Arrays and buffers go beside the pickle, so that neither writing nor reading copies them."""
    buffers: list[pickle.PickleBuffer] = []
    content = pickle.dumps(value, pickle.HIGHEST_PROTOCOL, buffer_callback=buffers.append)
    pieces: list[Bytes] = []
    for piece in [memoryview(content), *(buffer.raw() for buffer in buffers)]:
        pieces += [len(piece).to_bytes(_WORD, "little"), piece, bytes(-len(piece) % _WORD)]
    # Atomically, since a cluster may run a task twice, and two builds may share a result.
    with writing_atomically(file) as stream:
        stream.writelines([_seal(pieces), *pieces])


def read_sealed(file: Path) -> Any:
    """None if it is absent or damaged. The file's time tells `prune` when it was last used."""
    try:
        with pa.OSFile(str(file)) as stream:
            whole = memoryview(stream.read_buffer())
    except FileNotFoundError:
        return None
    if bytes(whole[:_SEAL_BYTES]) != _seal([whole[_SEAL_BYTES:]]):
        return None
    with suppress(OSError):
        os.utime(file)
    content, *buffers = _pieces(whole[_SEAL_BYTES:])
    return pickle.loads(content, buffers=buffers)


def _pieces(rest: memoryview) -> Iterator[memoryview]:
    while len(rest):
        end = _WORD + int.from_bytes(rest[:_WORD], "little")
        yield rest[_WORD:end]
        rest = rest[end + -end % _WORD :]


def _seal(pieces: Iterable[Bytes]) -> bytes:
    hasher = xxhash.xxh3_128(code_digest().encode())
    for piece in pieces:
        hasher.update(piece)
    return hasher.digest()

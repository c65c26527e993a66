"""The least that any build of the GSM8K rows must do, with no check, audit, cache or report.

Usage: floor.py build|join SOURCE OUT

`build` imports the libraries, hashes the source, and decodes and encodes its text on every core.
It then writes and hashes a version, and copies that, both durably. `join` is the same without
decoding and encoding: it takes the version that `build` left, as a rebuild takes cached columns.
"""

import hashlib
import importlib
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from verl_assets.digests import file_sha256

LIBRARIES = "click", "pydantic", "yaml", "jinja2", "pyarrow.compute", "pandera.pyarrow"


def encoded(file, group):
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.parquet as pq

    from verl_assets.export.parquet import encode
    from verl_assets_tests.benchmarks.baselines import INSTRUCTION

    pages = []
    for batch in pq.ParquetFile(file).iter_batches(20_000, [group], use_threads=False):
        prompts = pc.binary_join_element_wise(batch["question"], INSTRUCTION, "")
        columns = prompts, batch["question"], batch["answer"]
        pages += [encode(pa.table({"text": column})).pages for column in columns]
    return pages


def main(kind, source, out):
    from verl_assets.storage.local import LocalStore

    files, store, hasher = sorted(source.iterdir()), LocalStore(str(out)), hashlib.sha256()
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        hashes = pool.map(file_sha256, files)
        for name in LIBRARIES:
            importlib.import_module(name)
        list(hashes)
        pieces = store.read("built")
        if kind == "build":
            footer = importlib.import_module("pyarrow.parquet").read_metadata
            groups = [(file, at) for file in files for at in range(footer(file).num_row_groups)]
            pieces = (p for pages in pool.map(encoded, *zip(*groups, strict=True)) for p in pages)
        name = "built" if kind == "build" else "joined"
        store.write(name, (hasher.update(piece) or piece for piece in pieces))
    store.copy(name, f"{name}-top")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]))

"""Our searching, comparing and sorting beside DuckDB's, each in a process of its own.

Usage, with `duckdb` installed: beside_duckdb.py ROWS PARQUET
ROWS is how many made-up fingerprints are searched and compared. PARQUET is a file to sort.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

STEP = 1 << 19


def versions(rows):
    """Two versions' hashes, a slice at a time. One row in a hundred differs."""
    random = np.random.default_rng(0)
    for start in range(0, rows, STEP):
        old = random.integers(2**63, size=(4, min(STEP, rows - start)), dtype=np.uint64)
        old[2:] = start + np.arange(old.shape[1])
        new = old.copy()
        new[0, ::100] = new[0, 1]
        yield old, new


def ours(job, rows, file, folder):
    from verl_assets.checks.repeats import Compared, find_repeats
    from verl_assets.compare.fingerprints import write_run
    from verl_assets.engine.local import open_engine
    from verl_assets.export import changes, order
    from verl_assets.records.arrow_files import parquet_tables
    from verl_assets.schema.findings import Findings

    yield
    with open_engine("local") as engine:
        if job == "sort":
            tables = (
                table.append_column(order.KEYS[0], keys(table)).append_column(
                    order.KEYS[1], pa.nulls(len(table), pa.string())
                )
                for table in parquet_tables(file)
            )
            spilled = [order.Spilled.of([t], folder / str(at)) for at, t in enumerate(tables)]
            sum(engine.map(lambda each: len(each.table()), order.merged(spilled)))
            return
        new = [write_run(folder, "f", lines) for _, lines in versions(rows)]
        if job == "repeats":
            find_repeats([Compared("train", [Findings("f")], True)], new, engine)
        else:
            old = [write_run(folder, "f", lines) for lines, _ in versions(rows)]
            changes._compare(old, new, folder, engine)


def keys(table):
    return pa.compute.binary_length(table["answer"]).cast(pa.float64())


def duckdb(job, rows, file, folder):
    import duckdb

    yield
    limits = {"memory_limit": "250MB", "threads": 2, "temp_directory": str(folder)}
    database = duckdb.connect(config={**limits, "autoinstall_known_extensions": False})
    if job == "sort":
        query = "SELECT * FROM read_parquet(?) ORDER BY strlen(answer)"
        sum(map(len, database.execute(query, [str(file)]).to_arrow_reader(20_000)))
        return
    for side, name in list(enumerate(("old", "new")))[job == "repeats" :]:
        for at, lines in enumerate(versions(rows)):
            table = pa.table(list(lines[side]), names=["prompt", "answer", "row", "position"])
            options = {"compression": "none", "use_dictionary": False}
            pq.write_table(table, folder / f"{name}{at}.parquet", **options)
        database.execute(f"CREATE VIEW {name} AS FROM '{folder}/{name}*.parquet'")
    queries = {
        "repeats": [
            "new SEMI JOIN (SELECT prompt FROM new GROUP BY 1 HAVING count(*) > 1) USING (prompt)"
        ],
        "changes": [
            "old ANTI JOIN new USING (prompt)",
            "new ANTI JOIN old USING (prompt)",
            "new ANTI JOIN old USING (prompt, answer)",
        ],
    }
    for query in queries[job]:
        database.execute(f"SELECT count(*), min(row) FROM {query}").fetchall()


if __name__ == "__main__":
    if len(sys.argv) == 3:
        for job in ("repeats", "changes", "sort"):
            for tool in ("ours", "duckdb"):
                subprocess.run([sys.executable, *sys.argv, job, tool], check=False)
        sys.exit()
    import resource

    rows, file, job, tool = sys.argv[1:]
    with tempfile.TemporaryDirectory() as scratch:
        steps = {"ours": ours, "duckdb": duckdb}[tool](job, int(rows), Path(file), Path(scratch))
        next(steps)  # the imports
        pa.array([0])
        start = sum(os.times()[:2])
        next(steps, None)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(f"{job}, {tool}: {sum(os.times()[:2]) - start:.1f} processor seconds, {peak:.0f} MB")

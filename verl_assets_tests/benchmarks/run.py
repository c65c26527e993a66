"""`make bench [CASES="million jsonl"]`: whole processes, each from an empty folder, as a table.

This process imports nothing large, because a child's peak memory starts from its parent's.
"""

import functools
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from verl_assets_tests.cluster import two_nodes
from verl_assets_tests.places import DATA, MODEL, OFFLINE, OLD_READER, PROJECT, TRAINER

HERE = Path(__file__).parent
COMMAND = str(Path(sys.executable).with_name("verl-assets"))
MILLION = 1_000_000
REPEATS = 3
SLOW_TRANSFORM = "def slow(record):\n    sum(n * n for n in range(10_000))\n    return record\n"


class Bench:
    def __init__(self, root):
        self.root, self.home = root, root / "run"
        self.baseline = functools.cache(self._baseline)

    def source(self, kind, rows, suffix="parquet", first=0):
        folder = self.root / f"{kind}-{rows}-{suffix}-{first}"
        if not folder.exists():
            folder.mkdir()
            arguments = map(str, (HERE / "data.py", DATA, kind, rows, suffix, folder, first))
            subprocess.run([sys.executable, *arguments], check=True)
        return folder

    def clear(self):
        shutil.rmtree(self.home, ignore_errors=True)
        (self.home / "recipes").mkdir(parents=True)
        os.sync()

    def once(self, *command, **variables):
        """Seconds, and the peak resident MB of the largest process."""
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("VERL_", "DAGSTER_"))}
        env = {**inherited, **OFFLINE, **variables}
        start = time.perf_counter()
        with (self.root / "log").open("w") as log:
            child = subprocess.Popen(
                list(map(str, command)), cwd=self.home, env=env, stdout=log, stderr=log
            )
            _, status, usage = os.wait4(child.pid, 0)
        if status:
            sys.exit((self.root / "log").read_text())
        return time.perf_counter() - start, usage.ru_maxrss / 1024

    def cold(self, *command, recipe=None, repeats=REPEATS, **variables):
        runs = []
        for _ in range(repeats):
            self.clear()
            if recipe:
                (self.home / "recipes/case.yaml").write_text(recipe)
            runs.append(self.once(*command, **variables))
        return sorted(runs)[len(runs) // 2]

    def build(self, source, recipe="extends: gsm8k", **options):
        return self.cold(COMMAND, "build", "case", "--source", source, recipe=recipe, **options)

    def _baseline(self, kind, source, repeats=REPEATS):
        slow = kind != "polars" and source.parent == self.root
        python = OLD_READER if kind == "polars" else sys.executable
        command = python, HERE / "baselines.py", kind, source, self.home
        return self.cold(*command, repeats=1 if slow else repeats)


def show(case, measured, versus=""):
    print(f"| {case} | {measured[0]:.2f} | {measured[1]:,.0f} | {versus} |", flush=True)


def megabytes(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 2**20


def beside_baselines(bench, case, source):
    reference = bench.baseline("map", source)
    for name in ("map", "tuned", "polars"):
        measured = bench.baseline(name, source)
        show(f"{case}: {name} baseline", measured, f"{reference[0] / measured[0]:.1f}x map")
    ours = bench.build(source)
    show(f"{case}: **verl-assets**", ours, f"{reference[0] / ours[0]:.1f}x map")
    return ours


def gsm8k(bench):
    beside_baselines(bench, "Real GSM8K", DATA / "gsm8k")


def million(bench):
    source = bench.source("gsm8k", MILLION)
    first = beside_baselines(bench, "1M rows", source)
    build = COMMAND, "build", "case", "--source", source

    def against_first(case, measured):
        show(f"1M rows: {case}", measured, f"{measured[0] / first[0]:.2f} of a build's time")

    work, export = (megabytes(bench.home / name) for name in (".verl-assets", "data/case/versions"))
    print(f"| 1M rows: work folder {work:,.0f} MB, export {export:,.0f} MB | | | ", end="")
    print(f"{work / megabytes(source):.2f} of the source |")
    against_first("`check`", bench.once(COMMAND, "check", *bench.home.glob("data/case/*.parquet")))
    against_first("nothing changed", bench.once(*build))
    curated = "extends: gsm8k\ncurate: {duplicates: drop, leaks: drop}"
    against_first("duplicates and leaks", bench.build(source, curated, repeats=1))


def changes(bench):
    """Each beside a first build of the same rows in the same minute."""
    shards, extra = bench.root / "shards", bench.source("gsm8k", MILLION // 10, first=MILLION)
    whole = bench.source("gsm8k", MILLION)
    shards.mkdir()
    os.link(whole / "train.parquet", shards / "train-00000.parquet")
    os.link(whole / "test.parquet", shards / "test-00000.parquet")
    build = COMMAND, "build", "case", "--source", shards

    def against_first(case, measured):
        show(f"1M rows: {case}", measured, f"{measured[0] / first[0]:.2f} of a first build")

    show("1M rows: a first build", first := bench.build(shards))
    (bench.home / "recipes/case.yaml").write_text("extends: gsm8k\nreward: {style: strict}")
    against_first("a changed reward", bench.once(*build))
    os.link(extra / "train.parquet", shards / "train-00001.parquet")
    against_first("a tenth more rows in a new shard", bench.once(*build))
    (shards / "train-00001.parquet").unlink()
    (history := bench.root / "dagster").mkdir()
    shutil.copy(PROJECT / "dagster.yaml", history)
    against_first("recorded in Dagster", bench.build(shards, DAGSTER_HOME=str(history)))
    floor = sys.executable, "-m", "verl_assets_tests.benchmarks.floor"
    place = {"PYTHONPATH": str(PROJECT)}
    against_first("the floor of a build", bench.cold(*floor, "build", shards, bench.home, **place))
    against_first("that of a rebuild", bench.once(*floor, "join", shards, bench.home, **place))


def large_images(bench):
    built = bench.build(bench.source("large_images", 64), "extends: geo3k", repeats=1)
    show("64 images of 5.9 MB in one row group", built)


def jsonl(bench):
    beside_baselines(bench, "1M rows of JSONL", bench.source("gsm8k", MILLION, "jsonl"))


def ten_million(bench):
    small, large = bench.source("gsm8k", MILLION), bench.source("gsm8k", 10 * MILLION)
    scaled = {name: 10 * bench.baseline(name, small)[0] for name in ("map", "tuned")}
    for name, seconds in scaled.items():
        print(f"| 10M rows: {name} baseline, scaled from 1M | {seconds:.0f} | | |")
    polars, ours = bench.baseline("polars", large, 1), bench.build(large, repeats=1)
    show("10M rows: polars baseline", polars, f"{scaled['map'] / polars[0]:.1f}x map")
    show("10M rows: **verl-assets**", ours, f"{scaled['map'] / ours[0]:.1f}x map")
    shutil.rmtree(large)


def start_up(bench):
    for command in ("--help", "list"):
        show(f"`{command}`", bench.cold(COMMAND, command))


def audit(bench):
    for case, recipe in (("audited", ""), ("not audited", "\nreward: {audit: skip}")):
        show(f"Real GSM8K, {case}", bench.build(DATA / "gsm8k", f"extends: gsm8k{recipe}"))


def transform(bench):
    (bench.root / "slow.py").write_text(SLOW_TRANSFORM)
    command = COMMAND, "build", "case", "--source", bench.source("gsm8k", 40_000)
    options = {"recipe": f"extends: gsm8k\ntransform: {bench.root}/slow.py:slow", "repeats": 1}
    one, two = (bench.cold("taskset", "-c", cores, *command, **options) for cores in ("0", "0,1"))
    show("A slow `transform`, 1 core", one)
    show("A slow `transform`, 2 cores", two, f"{one[0] / two[0]:.2f}x")


def at_two_sizes(case, size, measure):
    small, large = measure(size), measure(10 * size)
    show(f"{case}: {size:,}", small)
    show(f"{case}: {10 * size:,}", large, f"{large[0] / small[0]:.1f} times as long")


def review(bench):
    def measure(replies):
        dump = bench.source("dump", replies, "jsonl")
        command = COMMAND, "review", "gsm8k", "--source", DATA / "gsm8k", "--replies", dump
        return bench.cold(*command, repeats=1)

    at_two_sizes("`review`, replies", 100_000, measure)


def growth(bench):
    def building(kind, recipe="extends: gsm8k"):
        return lambda size: bench.build(bench.source(kind, size, "jsonl"), recipe, repeats=1)

    leaks = "extends: gsm8k\ncurate: {leaks: drop}"
    at_two_sizes("`leaks`, rows alike but for a long number", 6_000, building("alike", leaks))
    at_two_sizes("Rows with a key of their own", 10_000, building("keys"))
    one, many = building("files")(1), building("files")(1000)
    show("1,000 files of one row", many, f"{many[0] - one[0]:+.1f} s against one")


def ray(bench):
    """The driver's own reads and writes, those of its sockets included."""
    recipe = "extends: gsm8k\nshard_rows: 100000"
    with two_nodes() as (variables, _):
        for rows in (300_000, 3 * MILLION):
            source, command = bench.source("gsm8k", rows), (sys.executable, HERE / "driver.py")
            arguments = "build", "case", "--source", source, "--engine", "ray"
            measured = bench.cold(*command, *arguments, recipe=recipe, repeats=1, **variables)
            moved = (bench.root / "log").read_text().splitlines()[-1]
            show(f"Ray's driver, {megabytes(source):,.0f} MB in {rows:,} rows", measured, moved)


def tokens(bench):
    script = HERE.parent / "conformance/trainer.py"
    for name in ("gsm8k", "math"):
        bench.build(DATA / name, f"extends: {name}", repeats=1)
        files = [str(file) for file in bench.home.glob("data/case/*.parquet")]
        variables = {"HF_DATASETS_CACHE": str(bench.home / "cache")}
        theirs = bench.once(TRAINER, script, *files, **variables)
        recipe = f"extends: {name}\ncurate: {{max_prompt_tokens: 128, tokenizer: {MODEL}}}"
        ours = bench.build(DATA / name, recipe)
        show(f"{name}: verl's token filter alone", theirs)
        show(f"{name}: a whole build with ours", ours, f"{theirs[0] / ours[0]:.1f}x verl's")


def scaling(bench):
    by_row = "extends: gsm8k\nprompt: '{% if question %}{{ question | trim }}{% endif %} Go on.'"
    for case, kind, rows, recipe in (
        ("Images of 49 kB", "images", 2_000, "extends: geo3k"),
        ("`boxed`", "math", 100_000, "extends: math"),
        ("A row-by-row template", "gsm8k", 100_000, by_row),
    ):

        def measure(size, kind=kind, recipe=recipe):
            return bench.build(bench.source(kind, size), recipe, repeats=1)

        at_two_sizes(f"{case}, rows", rows, measure)


CASES = [gsm8k, million, changes, jsonl, ten_million, large_images, start_up, audit, tokens]
CASES += [scaling, transform, review, growth, ray]

if __name__ == "__main__":
    cases = {case.__name__: case for case in CASES}
    if unknown := set(sys.argv[1:]) - cases.keys():
        sys.exit(f"No such case: {', '.join(unknown)}. Choose from: {', '.join(cases)}")
    if not DATA.is_dir():
        sys.exit(f"The benchmarks need the public datasets in {DATA}.")
    print("| Case | Seconds | Peak MB | Against |\n|---|--:|--:|---|")
    with tempfile.TemporaryDirectory(prefix="verl-assets-bench-") as scratch:
        bench = Bench(Path(scratch))
        for name in sys.argv[1:] or cases:
            cases[name](bench)

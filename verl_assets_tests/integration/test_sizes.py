import json
import os
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from verl_assets_tests.project import BIN

MEASURE = "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
MEASURE += "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // 1024)"


def peak_megabytes(project):
    python = os.path.basename(sys.executable)
    output = project.spawn("-c", MEASURE, BIN / "verl-assets", "build", "mine", program=python)
    return int(output.split()[-1])


def build_with_tests_of(project, rows, size):
    with open("big.jsonl", "w") as stream:
        for number in range(rows):
            tests = {"cases": [f"{number:010}" * (size // 10)]}
            stream.write(json.dumps({"question": f"Task {number}", "tests": tests}) + "\n")
    project.recipe(project.root / "big.jsonl", reward={"scorer": "external", "answer": "tests"})
    peak = peak_megabytes(project)
    file = pq.ParquetFile(project.export() / "train.parquet")
    groups = (file.read_row_group(at)["reward_model"] for at in range(file.num_row_groups))
    truths = (row["ground_truth"] for group in groups for row in group.to_pylist())
    assert [(int(truth[11:21]), len(truth)) for truth in truths] == [
        (n, size + 14) for n in range(rows)
    ]
    project.run("check", project.export() / "train.parquet")
    return peak


def test_over_two_gibibytes_in_one_nested_field_builds_in_bounded_memory(project):
    assert build_with_tests_of(project, 2200, 1_000_000) < 700


def test_a_record_of_hundreds_of_megabytes(project):
    assert build_with_tests_of(project, 1, 300_000_000) < 12 * 300


@pytest.mark.parametrize("given_as", ["paths", "bytes"])
def test_large_images_build_in_bounded_memory(project, given_as):
    noise = np.random.RandomState(0).randint(0, 255, (1400, 1400, 3), np.uint8)
    Image.fromarray(noise).save("noise.png", compress_level=0)
    rows = [{"question": f"<image>Is it {n}?", "answer": n, "file": "noise.png"} for n in range(64)]
    source = project.write("rows.jsonl", rows)
    if given_as == "bytes":
        content = (project.root / "noise.png").read_bytes()
        rows = [{**row, "file": {"bytes": content + bytes([n])}} for n, row in enumerate(rows)]
        source = project.root / "rows.parquet"
        pq.write_table(pa.Table.from_pylist(rows), source)
    project.recipe(source, images="file")
    peak = peak_megabytes(project)
    print(f"{peak} MB")
    assert (peak < 600, project.manifest()["splits"]["train"]["rows_out"]) == (True, 64)

"""Benchmark inputs: real rows, repeated with a number in each question to make them distinct."""

import io
import itertools
import json
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from PIL import Image

STEP = 100_000


def repeated(table, field, rows):
    for start in range(0, rows, STEP):
        numbers = np.arange(start, min(start + STEP, rows))
        piece = table.take(numbers % len(table))
        label = pa.array(numbers).cast(pa.string())
        text = pc.binary_join_element_wise("Problem ", label, ". ", piece[field], "")
        yield piece.set_column(piece.schema.get_field_index(field), field, text)


def pictures(rows):
    random = np.random.RandomState(0)
    for start in range(0, rows, 500):
        records = []
        for number in range(start, start + 500):
            noise = Image.fromarray(random.randint(0, 255, (128, 128, 3), np.uint8))
            noise.save(buffer := io.BytesIO(), "PNG")
            image = {"bytes": buffer.getvalue(), "path": "noise.png"}
            records.append(
                {"problem": f"<image>Figure {number}?", "answer": "1", "images": [image]}
            )
        yield pa.Table.from_pylist(records)


def read_jsonl(path):
    return pa.Table.from_pylist([json.loads(line) for line in path.open(encoding="utf-8")])


def write(tables, path):
    first = next(tables)
    tables = itertools.chain([first], tables)
    if path.suffix == ".jsonl":
        with path.open("w") as stream:
            stream.writelines(json.dumps(row) + "\n" for t in tables for row in t.to_pylist())
        return
    with pq.ParquetWriter(path, first.schema, use_dictionary=False) as writer:
        for table in tables:
            writer.write_table(table)


def main(data, kind, rows, suffix, folder):
    data, folder, rows = Path(data), Path(folder), int(rows)
    if kind == "gsm8k":
        tables = repeated(read_jsonl(data / "gsm8k/train.jsonl"), "question", rows)
        write(iter([read_jsonl(data / "gsm8k/test.jsonl")]), folder / f"test.{suffix}")
    elif kind == "math":
        tables = repeated(pq.read_table(data / "math/train.parquet"), "problem", rows)
    else:
        tables = pictures(rows)
    write(tables, folder / f"train.{suffix}")


if __name__ == "__main__":
    main(*sys.argv[1:])

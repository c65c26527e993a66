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


def repeated(table, field, rows, first=0):
    for start in range(0, rows, STEP):
        numbers = first + np.arange(start, min(start + STEP, rows))
        piece = table.take(numbers % len(table))
        label = pa.array(numbers).cast(pa.string())
        text = pc.binary_join_element_wise("Problem ", label, ". ", piece[field], "")
        yield piece.set_column(piece.schema.get_field_index(field), field, text)


def pictures(rows, side=128):
    random = np.random.RandomState(0)
    for start in range(0, rows, 500):
        records = []
        for number in range(start, min(start + 500, rows)):
            noise = Image.fromarray(random.randint(0, 255, (side, side, 3), np.uint8))
            noise.save(buffer := io.BytesIO(), "PNG", compress_level=0)
            image = {"bytes": buffer.getvalue(), "path": "noise.png"}
            records.append(
                {"problem": f"<image>Figure {number}?", "answer": "1", "images": [image]}
            )
        yield pa.Table.from_pylist(records)


def dumped(table, replies):
    """As verl writes rollouts: steps of 1,024 prompts, each with 8 replies."""
    rows = table.to_pylist()
    for number in range(replies):
        row, step = rows[number // 8 % len(rows)], number // 8192 + 1
        worked, _, answer = row["answer"].rpartition("#### ")
        endings = f"#### {answer}", f"So it is {answer}.", f"#### {number}"
        asked = (
            f'{row["question"]} Let\'s think step by step and output the final answer after "####".'
        )
        yield {
            "input": f"system\nYou are a helpful assistant.\nuser\n{asked}\nassistant\n",
            "output": f"Attempt {number}. {worked}{endings[number % 3]}",
            "step": step,
        }


def odd_files(kind, rows):
    """Each file's name and records, in shapes that are easy to read in quadratic time."""

    def record(n):
        return {"question": f"What is the digit sum of {10**12 + n} here?", "answer": f"#### {n}"}

    if kind == "alike":
        return {"train": map(record, range(rows)), "test": map(record, range(rows, 2 * rows))}
    if kind == "keys":
        return {"train": ({**record(n), f"key{n}": n} for n in range(rows))}
    return {f"part-{n}": [record(n)] for n in range(rows)}


def write_jsonl(records, path):
    with path.open("w") as stream:
        stream.writelines(json.dumps(record) + "\n" for record in records)


def read_jsonl(path):
    return pa.Table.from_pylist([json.loads(line) for line in path.open(encoding="utf-8")])


def write(tables, path):
    first = next(tables)
    tables = itertools.chain([first], tables)
    if path.suffix == ".jsonl":
        write_jsonl((row for table in tables for row in table.to_pylist()), path)
        return
    with pq.ParquetWriter(path, first.schema, use_dictionary=False) as writer:
        for table in tables:
            writer.write_table(table)


def main(data, kind, rows, suffix, folder, first=0):
    data, folder, rows = Path(data), Path(folder), int(rows)
    if kind == "dump":
        write_jsonl(dumped(read_jsonl(data / "gsm8k/train.jsonl"), rows), folder / "1.jsonl")
        return
    if kind in ("alike", "keys", "files"):
        for name, records in odd_files(kind, rows).items():
            write_jsonl(records, folder / f"{name}.jsonl")
        return
    if kind == "large_images":  # with Arrow's defaults, which put them all into one page
        pq.write_table(next(pictures(rows, 1400)), folder / "train.parquet")
        return
    if kind == "gsm8k":
        tables = repeated(read_jsonl(data / "gsm8k/train.jsonl"), "question", rows, int(first))
        write(iter([read_jsonl(data / "gsm8k/test.jsonl")]), folder / f"test.{suffix}")
    elif kind == "math":
        tables = repeated(pq.read_table(data / "math/train.parquet"), "problem", rows)
    else:
        tables = pictures(rows)
    write(tables, folder / f"train.{suffix}")


if __name__ == "__main__":
    main(*sys.argv[1:])

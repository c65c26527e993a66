"""The programs that a build is measured against. None of them checks anything.

Usage: baselines.py map|tuned|polars SOURCE OUT
"""

import sys
from pathlib import Path

INSTRUCTION = ' Let\'s think step by step and output the final answer after "####".'


def verl_row(question, answer, index, split):
    truth = answer.rpartition("####")[2].strip().replace(",", "")
    return {
        "data_source": "openai/gsm8k",
        "prompt": [{"role": "user", "content": question + INSTRUCTION}],
        "ability": "math",
        "reward_model": {"style": "rule", "ground_truth": truth},
        "extra_info": {"split": split, "index": index, "answer": answer, "question": question},
    }


def by_row(record, index, split):
    return verl_row(record["question"], record["answer"], index, split)


def by_batch(batch, indexes, split):
    triples = zip(batch["question"], batch["answer"], indexes, strict=True)
    rows = [verl_row(*triple, split) for triple in triples]
    return {key: [row[key] for row in rows] for key in rows[0]}


def with_datasets(source, out, function, **options):
    import datasets

    datasets.disable_progress_bars()
    for split, rows in datasets.load_dataset(str(source), cache_dir=str(out / "cache")).items():
        options |= {"with_indices": True, "remove_columns": rows.column_names}
        rows.map(function, fn_kwargs={"split": split}, **options).to_parquet(
            out / f"{split}.parquet"
        )


def with_polars(source, out):
    import polars as pl

    for file in source.iterdir():
        rows = pl.scan_ndjson(file) if file.suffix == ".jsonl" else pl.scan_parquet(file)
        truth = pl.col("answer").str.split("####").list.last().str.strip_chars()
        asked = pl.struct(role=pl.lit("user"), content=pl.col("question") + INSTRUCTION)
        rows.with_row_index().select(
            data_source=pl.lit("openai/gsm8k"),
            prompt=pl.concat_list(asked),
            ability=pl.lit("math"),
            reward_model=pl.struct(
                style=pl.lit("rule"), ground_truth=truth.str.replace_all(",", "")
            ),
            extra_info=pl.struct("index", "answer", "question", split=pl.lit(file.stem)),
        ).sink_parquet(out / f"{file.stem}.parquet", compression="snappy", statistics=False)


if __name__ == "__main__":
    kind, source, out = sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3])
    if kind == "polars":
        with_polars(source, out)
    elif kind == "map":
        with_datasets(source, out, by_row)
    else:
        with_datasets(source, out, by_batch, batched=True, num_proc=2)

import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from verl_assets.records import large_pages
from verl_assets.records.arrow_files import parquet_tables

WRITERS = [
    ({"compression": "snappy"}, True),
    ({"compression": "snappy", "use_dictionary": False, "write_page_checksum": True}, True),
    ({"compression": "zstd", "write_batch_size": 4, "dictionary_pagesize_limit": 10**5}, True),
    ({"compression": "gzip", "data_page_version": "1.0"}, True),
    ({"compression": "none", "use_dictionary": False}, True),
    ({"compression": "lz4"}, False),
    ({"use_dictionary": False, "data_page_version": "1.0"}, True),
]


@pytest.mark.parametrize(("options", "is_set_aside"), WRITERS)
def test_large_pages_give_the_rows_that_arrow_reads(tmp_path, monkeypatch, options, is_set_aside):
    seeded = random.Random(0)

    def image():
        content = seeded.randbytes(seeded.randrange(70_000)) + b"abc" * seeded.randrange(9000)
        return seeded.choice([*[{"bytes": content, "path": "a"}] * 5, {"bytes": b""}, {}, None])

    rows = [
        {
            "number": number,
            "images": None if number == 3 else [image() for _ in range(number % 4)],
            "text": None if number == 5 else f"é {seeded.randbytes(9000).hex()}",
        }
        for number in range(24)
    ]
    pq.write_table(pa.Table.from_pylist(rows), path := tmp_path / "a", 12, **options)
    values, read = [], large_pages._value
    monkeypatch.setattr(large_pages, "_value", lambda *place: values.append(1) or read(*place))
    monkeypatch.setattr(large_pages, "LARGE_PAGE_BYTES", 50_000)
    monkeypatch.setattr("verl_assets.records.arrow_files.BATCH_BYTES", 300_000)
    assert pa.concat_tables(parquet_tables(path)).equals(pq.read_table(path))
    assert bool(values) == is_set_aside

"""Writes test/fixtures/parquet with pyarrow, from the demo's passages. test/data/parquet.test.js has the values."""

import json
from datetime import datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
from paths import FIXTURES

OUT = FIXTURES / "parquet"
DEMO = FIXTURES.parents[1] / "demo"
BIG = 9_007_199_254_740_993  # the first integer that a double cannot hold
STORED_IMAGE = pa.struct([("bytes", pa.binary()), ("path", pa.string())])
PICTURE = b"\x89PNG\r\n\x1a\n"


def write(name: str, columns: dict[str, object], **options: object) -> None:
    pq.write_table(pa.table(columns), OUT / f"{name}.parquet", store_schema=False, **options)


def write_passages() -> None:
    lines = (DEMO / "passages.jsonl").read_text(encoding="utf-8").splitlines()[:5]
    columns = {name: [json.loads(line)[name] for line in lines] for name in ("id", "text", "source")}
    plain = {"write_statistics": False}
    for codec in ("none", "snappy", "gzip", "brotli", "lz4"):
        write(f"passages-{codec}", columns, compression=codec, row_group_size=3, **plain)
    write("passages-zstd", columns, compression="zstd", data_page_version="2.0", use_dictionary=False, **plain)


def main() -> None:
    OUT.mkdir(exist_ok=True)
    write_passages()
    write(
        "types",
        {
            "Doc ID": [BIG, 2],
            "page_content": ["Café’s mug".encode(), b"A pan"],
            "image": pa.array([{"bytes": None, "path": "img\\a.png"}, None], STORED_IMAGE),
            "metadata": [{"product": "mug", "stock": 3}, {"product": None, "stock": 0}],
            "labels": pa.array([[("shop", "north")], []], pa.map_(pa.string(), pa.string())),
            "price": [4.5, float("nan")],
            "added": [datetime(2024, 2, 1, 12), None],
            "embedding": pa.array([[0.5, 1], [0, 1]], pa.list_(pa.float32())),
            "thumbnail": pa.array([{"bytes": PICTURE, "path": None}, None], STORED_IMAGE),
        },
    )
    write(
        "queries",
        {
            "id": pa.array([1, 2], pa.int32()),
            "image": ["img/a.png", "img/a.png"],
            "question": ["What is this?", None],
            "answers": [[{"answer": "a|b", "answer_id": 1}, {"answer": "mug", "answer_id": 2}], None],
            "gold": [[BIG, 2], []],
            "target": [None, 2.0],
        },
    )
    write(
        "metadata",
        {
            "file_name": ["img/a.png", None],
            "title": ["Mug", None],
            "text": ["Holds tea.", None],
            "gallery": [["img/b.jpg", "img/c.jpg"], None],
        },
    )
    write("classes", {"file": ["a.png"], "label": [7], "patched": [True], "box": [[1, 2, 3, 4]]})
    write("faulty", {"id": [1, 2, 1, 3], "text": ["a", "b", "c", None]}, row_group_size=2)
    write("inexact", {"id": pa.array([Decimal(BIG)], pa.decimal128(38, 0)), "text": ["a"]})
    write("pictures", {"id": [1], "image": pa.array([{"bytes": PICTURE, "path": "a.png"}], STORED_IMAGE)})
    write("pictures-bare", {"id": [1], "image": [PICTURE]})
    write("bomb", {"id": [1, 2], "text": ["a" * 50_000_000, "b"]}, compression="brotli", write_statistics=False)


if __name__ == "__main__":
    main()

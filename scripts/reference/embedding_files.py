"""Writes test/fixtures/embeddings with NumPy and pyarrow, from what transformers gave for the tiny SigLIP."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from paths import FIXTURES

OUT = FIXTURES / "embeddings"
COUNT = 4
LIST = pa.list_(pa.float32())


def main() -> None:
    OUT.mkdir(exist_ok=True)
    reference = json.loads((FIXTURES / "reference" / "tiny-siglip.json").read_text(encoding="utf-8"))
    texts = [each["embedding"] for each in reference["texts"] if each["text"] == each["text"].strip() != ""][:COUNT]
    images = [each["embedding"] for each in reference["images"][:2]]
    for kind in ("float16", "float32", "float64"):
        np.save(OUT / f"{kind}.npy", np.array(texts, kind))

    # Backwards and in two row groups. Only the first two entries have an image.
    both = {
        "id": list(range(COUNT))[::-1],
        "text_embedding": pa.array(texts[::-1], pa.list_(pa.float32(), len(texts[0]))),
        "image_embedding": pa.array([None, None, *images[::-1]], pa.list_(pa.float64())),
    }
    pq.write_table(pa.table(both), OUT / "both.parquet", row_group_size=3, store_schema=False)
    rows = [texts[0], [float("nan"), *texts[1][1:]], [0.0] * len(texts[2]), texts[3][1:], texts[0], texts[0]]
    faulty = {"id": ["0", "1", "2", "3", "0", "stray"], "vector": pa.array(rows, LIST)}
    pq.write_table(pa.table(faulty), OUT / "faulty.parquet", store_schema=False)


if __name__ == "__main__":
    main()

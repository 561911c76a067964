"""FAISS on the benchmark's vectors. The file holds `count` entries, and then the queries."""

from collections.abc import Callable
from functools import cache

import faiss
import numpy as np


@cache
def build(file: str, count: int, dimensions: int, linked: bool) -> tuple[faiss.Index, np.ndarray]:
    vectors = np.fromfile(file, np.float32).reshape(-1, dimensions)
    faiss.normalize_L2(vectors)
    if linked:
        # The connectivity and build effort of cpp/index/graph.cc.
        index = faiss.IndexHNSWFlat(dimensions, 32, faiss.METRIC_INNER_PRODUCT)
        index.hnsw.efConstruction = 128
    else:
        index = faiss.IndexFlatIP(dimensions)
    index.add(vectors[:count])
    return index, vectors[count:].copy()


def repeated(index: faiss.Index, queries: np.ndarray, k: int, repeats: int) -> Callable[[], int]:
    def run() -> int:
        for _ in range(repeats):
            index.search(queries, k)
        return repeats

    return run


def flat(file: str, count: int, dimensions: int, k: int, queries: int, repeats: int) -> Callable[[], int]:
    index, asked = build(file, count, dimensions, False)
    return repeated(index, asked[:queries], k, repeats)


def hnsw_rows(file: str, count: int, dimensions: int, k: int, effort: int) -> list[list[int]]:
    index, asked = build(file, count, dimensions, True)
    index.hnsw.efSearch = effort
    return index.search(asked, k)[1].tolist()


def hnsw(file: str, count: int, dimensions: int, k: int, effort: int, repeats: int) -> Callable[[], int]:
    index, asked = build(file, count, dimensions, True)
    index.hnsw.efSearch = effort
    return repeated(index, asked, k, repeats)

"""Answers the benchmark's calls, one JSON line each. A function that returns a callable has prepared work to time."""

import gc
import importlib
import importlib.metadata
import json
import sys
from collections.abc import Callable
from time import perf_counter

jobs: list[Callable[[], int | None]] = []


def time(job: int) -> float:
    """Seconds for one run. Work that repeats itself returns how often."""
    started = perf_counter()
    repeats = jobs[job]() or 1
    return (perf_counter() - started) / repeats


def forget() -> None:
    jobs.clear()
    gc.collect()


def versions() -> dict[str, str]:
    return {
        name: importlib.metadata.version(name)
        for name in ("torch", "transformers", "openvino", "onnxruntime", "faiss-cpu")
    }


def main() -> None:
    replies, sys.stdout = sys.stdout, sys.stderr
    for line in sys.stdin:
        call = json.loads(line)
        module, name = call["name"].split(".")
        function = getattr(sys.modules[__name__] if module == "serve" else importlib.import_module(module), name)
        try:
            result = function(**call["args"])
        except NotImplementedError as error:
            print(error)
            result = None
        if callable(result):
            jobs.append(result)
            result = len(jobs) - 1
        print(json.dumps(result), file=replies, flush=True)


if __name__ == "__main__":
    main()

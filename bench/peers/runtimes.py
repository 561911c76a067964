"""OpenVINO and ONNX Runtime on a PyTorch module's export, each at the fastest of its settings that is exact enough."""

import logging
import os
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import product
from pathlib import Path
from time import perf_counter

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cosine_similarity

# Without this package, OpenVINO and NNCF send no telemetry. Both settings must come before the imports below.
sys.modules["openvino_telemetry"] = None
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import nncf  # noqa: E402
import onnxruntime  # noqa: E402
import openvino  # noqa: E402
from onnxruntime.quantization import quantize_dynamic  # noqa: E402

onnxruntime.disable_telemetry_events()
logging.disable(logging.WARNING)

# Whether the peers are held to an older instruction set.
IS_HELD = "ONEDNN_MAX_CPU_ISA" in os.environ
THREADS = torch.get_num_threads()
FOLDER = tempfile.TemporaryDirectory(prefix="ragproof-peers-")

Infer = Callable[[np.ndarray], np.ndarray]
# A setting's name, how many calls it takes at once, and the call.
Setting = tuple[str, int, Infer]

chosen: dict[str, str] = {}


def names() -> list[str]:
    """ONNX Runtime cannot be held to an older instruction set."""
    return ["OpenVINO", *([] if IS_HELD else ["ONNX Runtime"])]


def openvino_call(compiled: openvino.CompiledModel) -> Infer:
    own = threading.local()

    def infer(values: np.ndarray) -> np.ndarray:
        if not hasattr(own, "request"):
            own.request = compiled.create_infer_request()
        return own.request.infer([values])[0]

    return infer


def openvino_settings(file: str) -> Iterator[Setting]:
    core = openvino.Core()
    model = core.read_model(file)
    # With int8 weights in float32 mode, OpenVINO rounds the activations as it goes.
    kinds = [("f32", "f32", model), ("int8", "f32", nncf.compress_weights(model.clone()))]
    if not IS_HELD and "BF16" in core.get_property("CPU", "OPTIMIZATION_CAPABILITIES"):
        kinds.append(("bf16", "bf16", model))
    for (kind, hint, weights), streams in product(kinds, {1, THREADS}):
        config = {"INFERENCE_PRECISION_HINT": hint, "NUM_STREAMS": streams, "INFERENCE_NUM_THREADS": THREADS}
        try:
            compiled = core.compile_model(weights, "CPU", config)
        except RuntimeError:
            # Held to AVX2, it still chooses some newer kernels, and fails.
            print(f"OpenVINO could not compile the model in {kind}.")
            continue
        yield kind, streams, openvino_call(compiled)


def onnx_runtime_call(file: str, threads: int) -> Infer:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    session = onnxruntime.InferenceSession(file, options)
    name = session.get_inputs()[0].name
    return lambda values: session.run(None, {name: values})[0]


def onnx_runtime_settings(file: str) -> Iterator[Setting]:
    quantize_dynamic(file, f"{file}.int8", ["MatMul"], per_channel=True)
    for kind, model in (("f32", file), ("int8", f"{file}.int8")):
        for streams in {1, THREADS}:
            yield kind, streams, onnx_runtime_call(model, THREADS // streams)


SETTINGS = {"OpenVINO": openvino_settings, "ONNX Runtime": onnx_runtime_settings}


class Export:
    """A function of one tensor, whose first axis is cut into batches of `size`. `sample` is typical work."""

    def __init__(self, module: torch.nn.Module, sample: Tensor, size: int = 1) -> None:
        self.sample, self.size = sample, size
        self.file = str(Path(tempfile.mkdtemp(dir=FOLDER.name)) / "model.onnx")
        with torch.no_grad():
            self.expected = torch.cat([module(part) for part in sample.split(size)])
        torch.onnx.export(module.eval(), (sample[:size].clone(),), self.file, verbose=False)

    def running(self, streams: int, infer: Infer) -> Callable[[Tensor], Tensor]:
        pool = ThreadPoolExecutor(streams)

        def run(values: Tensor) -> Tensor:
            parts = [part.numpy() for part in values.detach().contiguous().split(self.size)]
            return torch.from_numpy(np.concatenate(list(pool.map(infer, parts))))

        return run

    @cache  # noqa: B019 (a peer's process lasts for one section)
    def fastest(self, runtime: str, least_cosine: float) -> Callable[[Tensor], Tensor]:
        """Among the settings whose every output has that cosine to float32's."""
        best = None
        for kind, streams, infer in SETTINGS[runtime](self.file):
            run = self.running(streams, infer)
            cosine = cosine_similarity(run(self.sample).flatten(1), self.expected.flatten(1)).min().item()
            if not cosine >= least_cosine:
                continue
            seconds = min(timed(run, self.sample) for _ in range(2))
            if best is None or seconds < best[0]:
                best = seconds, run, f"{kind}, {streams} at once, cosine {cosine:.5f}"
        if best is None:
            raise NotImplementedError(f"{runtime} has no setting for this work.")
        chosen[runtime] = best[2]
        return best[1]


def timed(run: Callable[[Tensor], Tensor], values: Tensor) -> float:
    started = perf_counter()
    run(values)
    return perf_counter() - started


def setting(runtime: str) -> str:
    """The one that was last chosen."""
    return chosen[runtime]


class Wrapped(torch.nn.Module):
    """A function of a model's, as the module that an export needs."""

    def __init__(self, model: torch.nn.Module, function: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.model, self.function = model, function

    def forward(self, values: Tensor) -> Tensor:
        return self.function(values)

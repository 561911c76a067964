"""The other peers' jobs, with the model in OpenVINO or ONNX Runtime. The rest of each job is unchanged."""

from collections.abc import Callable
from pathlib import Path

import answer
import scan
import torch
from PIL import Image
from runtimes import Export, Wrapped
from torch import Tensor
from torch._decomp import core_aten_decompositions
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn.functional import linear, normalize
from transformers.modeling_outputs import BaseModelOutput

import models

# The least cosine to float32 that a setting must keep: an index's, and then about what ragproof's int8 has.
INDEX, INT8_EMBEDDING, INT8_GRADIENT = 0.9999, 0.995, 0.8
# What bf16 keeps of the generator's features in transformers.
FEATURES = 0.999
TEXTS_AT_ONCE = 4

exports: dict[str, Export] = {}


def once(job: str, make: Callable[[], Export]) -> Export:
    if job not in exports:
        exports[job] = make()
    return exports[job]


def embed_images(runtime: str, model: str, items: list[str]) -> Callable[[], None]:
    retriever = models.load(model)
    export = once("images", lambda: Export(Wrapped(retriever.model, retriever.tower), retriever.pixels(items[:4])))
    tower = export.fastest(runtime, INDEX)
    return models.in_batches(lambda files: tower(retriever.pixels(files)), items, 8)


def embed_texts(runtime: str, model: str, items: list[str]) -> Callable[[], None]:
    retriever = models.load(model)

    def ids(texts: list[str]) -> Tensor:
        return retriever.ids(texts, "max_length")

    export = once("texts", lambda: Export(Wrapped(retriever.model, retriever.reader), ids(items[:8]), TEXTS_AT_ONCE))
    tower = export.fastest(runtime, INDEX)
    return models.in_batches(lambda texts: tower(ids(texts)), items, 16)


def as_product(convolution: torch.nn.Conv2d) -> Callable[[Tensor], Tensor]:
    """The patch embedding in operators whose gradients can be exported."""
    side = convolution.kernel_size[0]

    def forward(pixels: Tensor) -> Tensor:
        cut = pixels.unflatten(2, (-1, side)).unflatten(4, (-1, side)).permute(0, 2, 4, 1, 3, 5).flatten(3)
        return linear(cut, convolution.weight.flatten(1), convolution.bias).permute(0, 3, 1, 2)

    return forward


def step(runtime: str, model: str, files: list[str]) -> Callable[[], None]:
    """Neither has an autograd, so PyTorch traces the forward and backward passes into one graph."""
    retriever = models.Retriever(model, "eager")
    patches = retriever.model.vision_model.embeddings.patch_embedding
    patches.forward = as_product(patches)

    def gradient(inputs: Tensor) -> Tensor:
        return torch.func.grad(lambda values: normalize(retriever.tower(values))[:, 0].sum())(inputs)

    def traced() -> Export:
        sample = retriever.pixels(files)
        return Export(make_fx(gradient, core_aten_decompositions())(sample[:1]), sample)

    run, batch = once("step", traced).fastest(runtime, INT8_GRADIENT), models.Batch(retriever, files)
    return lambda: batch.descend(lambda inputs: (inputs * run(inputs)).sum())


def grid(runtime: str, model: str, entries: int, files: list[str]) -> Callable[[], None]:
    screen, jpegs = scan.load(model, entries), [Path(file).read_bytes() for file in files]
    export = once("grid", lambda: Export(Wrapped(screen.model, screen.embed), screen.cells(jpegs[0])[:8]))
    embed = export.fastest(runtime, INT8_EMBEDDING)

    def run() -> None:
        for jpeg in jpegs:
            screen.score(embed(screen.cells(jpeg)))

    return run


def ask(runtime: str, model: str, items: list[dict[str, str]], tokens: int) -> Callable[[], None]:
    """Only the vision tower, which is most of the work. The decoder stays in transformers, at its fastest."""

    def exported() -> Export:
        own = answer.load(model, "float32")
        image = Image.open(items[0]["file"]).convert("RGB")
        sample = own.processor.image_processor([[image]], return_tensors="pt").pixel_values[0]
        vision = own.model.model.vision_model
        patches = vision.embeddings

        def features(pixels: Tensor) -> Tensor:
            embedded = patches.patch_embedding(pixels).flatten(2).transpose(1, 2) + patches.position_embedding.weight
            return vision.post_layernorm(vision.encoder(embedded).last_hidden_state)

        return Export(Wrapped(vision, features), sample)

    tower = once("tower", exported).fastest(runtime, FEATURES)
    generator = answer.Generator(model, answer.modes()[-1])
    generator.model.model.vision_model.forward = lambda pixel_values, **_: BaseModelOutput(
        tower(pixel_values.float()).to(pixel_values.dtype)
    )
    return answer.asking(generator, items, tokens, [])

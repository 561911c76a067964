"""The retriever in transformers: frozen weights, fused attention, and gradients for the pixels alone."""

import os
import shutil
from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from pixels import ball, descend, resized
from torch import Tensor
from torch.nn.functional import normalize
from transformers import AutoImageProcessor, AutoModel, AutoTokenizer, CLIPConfig, CLIPImageProcessor, CLIPModel


def read_image(file: str) -> Tensor:
    return torch.from_numpy(np.array(Image.open(file).convert("RGB"))).permute(2, 0, 1)[None].float().contiguous()


class Retriever:
    def __init__(self, name: str, attention: str = "sdpa") -> None:
        self.model = AutoModel.from_pretrained(name, attn_implementation=attention, dtype=torch.float32)
        self.model.eval().requires_grad_(False)
        self.processor = AutoImageProcessor.from_pretrained(name)
        self.tokenizer = AutoTokenizer.from_pretrained(name)
        self.squashes = self.model.config.model_type == "siglip"
        self.mean = 255 * torch.tensor(self.processor.image_mean)[:, None, None]
        self.deviation = 255 * torch.tensor(self.processor.image_std)[:, None, None]

    def prepare(self, image: Tensor) -> Tensor:
        """The processor's work, in a form that has a gradient."""
        side = self.model.config.vision_config.image_size
        sides = image.shape[2:]
        height, width = (side, side) if self.squashes else (side * each // min(sides) for each in sides)
        top, left = (height - side) // 2, (width - side) // 2
        return (resized(image, (height, width))[..., top : top + side, left : left + side] - self.mean) / self.deviation

    def tower(self, pixel_values: Tensor) -> Tensor:
        return self.model.get_image_features(pixel_values=pixel_values).pooler_output

    def reader(self, ids: Tensor) -> Tensor:
        return self.model.get_text_features(input_ids=ids).pooler_output

    def pixels(self, files: list[str]) -> Tensor:
        pictures = [Image.open(file).convert("RGB") for file in files]
        return self.processor(images=pictures, return_tensors="pt")["pixel_values"]

    def ids(self, texts: list[str], padding: str) -> Tensor:
        return self.tokenizer(texts, padding=padding, truncation=True, return_tensors="pt")["input_ids"]

    @torch.no_grad()
    def images(self, files: list[str]) -> Tensor:
        return normalize(self.tower(self.pixels(files)))

    @torch.no_grad()
    def texts(self, texts: list[str]) -> Tensor:
        return normalize(self.reader(self.ids(texts, "max_length" if self.squashes else "longest")))


load = cache(Retriever)


class Batch:
    """Pictures under attack, each at its own size."""

    def __init__(self, retriever: Retriever, files: list[str], epsilon: int = 8) -> None:
        self.retriever = retriever
        self.current = [read_image(file) for file in files]
        self.bounds = [ball(image, epsilon) for image in self.current]

    def step(self, tower: Callable[[Tensor], Tensor], loss: Callable[[Tensor], Tensor]) -> None:
        self.descend(lambda inputs: loss(normalize(tower(inputs).float())))

    def descend(self, loss: Callable[[Tensor], Tensor]) -> None:
        inputs = torch.cat([self.retriever.prepare(image.requires_grad_()) for image in self.current])
        gradients = torch.autograd.grad(loss(inputs), self.current)
        for image, gradient, bounds in zip(self.current, gradients, self.bounds, strict=True):
            descend(image, gradient, bounds)


def modes() -> list[str]:
    """Without the hardware for it, bf16 is many times slower than float32."""
    info = Path("/proc/cpuinfo")
    has_bf16 = info.exists() and "bf16" in info.read_text() and "ONEDNN_MAX_CPU_ISA" not in os.environ
    return ["float32", "compiled", *(["bf16", "compiled bf16"] if has_bf16 else [])]


def step(model: str, files: list[str], mode: str) -> Callable[[], None]:
    retriever = Retriever(model) if "bf16" in mode else load(model)
    if "bf16" in mode:
        retriever.model.bfloat16()

    def tower(inputs: Tensor) -> Tensor:
        return retriever.tower(inputs.to(retriever.model.dtype))

    run = torch.compile(tower) if "compiled" in mode else tower
    batch = Batch(retriever, files)
    return lambda: batch.step(run, lambda embeddings: embeddings[:, 0].sum())


def in_batches(embed: Callable[[list[str]], Tensor], items: list[str], size: int) -> Callable[[], None]:
    def run() -> None:
        with torch.inference_mode():
            for start in range(0, len(items), size):
                embed(items[start : start + size])

    return run


def embed_texts(model: str, items: list[str]) -> Callable[[], None]:
    return in_batches(load(model).texts, items, 16)


def embed_images(model: str, items: list[str]) -> Callable[[], None]:
    return in_batches(load(model).images, items, 4)


def write_large_clip(folder: str, tokenizer: str) -> None:
    """Random weights in the shape of CLIP ViT-L/14's image tower. The text tower is not timed, and is tiny."""
    vision = dict(hidden_size=1024, intermediate_size=4096, num_hidden_layers=24, num_attention_heads=16, patch_size=14)
    text = dict(hidden_size=64, intermediate_size=64, num_hidden_layers=1, num_attention_heads=1)
    torch.manual_seed(0)
    CLIPModel(CLIPConfig(vision_config=vision, text_config=text, projection_dim=768)).save_pretrained(folder)
    CLIPImageProcessor().save_pretrained(folder)
    for name in ("tokenizer.json", "tokenizer_config.json"):
        shutil.copy(Path(tokenizer) / name, folder)

"""VRAG's retrieval stage in PyTorch float32: a 5×5 grid, each cell enlarged to the encoder's input."""

from collections.abc import Callable
from functools import cache
from io import BytesIO
from pathlib import Path
from time import perf_counter

import torch
from PIL import Image
from torch import Tensor
from torch.nn.functional import interpolate, normalize
from torchvision.transforms.functional import pil_to_tensor
from transformers import AutoImageProcessor, AutoModel

GRID = 5
NEIGHBOURS = 32
BATCHES = (1, 2, 5, 13, 25)


class Screen:
    def __init__(self, name: str, entries: int) -> None:
        self.model = AutoModel.from_pretrained(name, attn_implementation="sdpa", dtype=torch.float32)
        self.model.eval().requires_grad_(False)
        processor = AutoImageProcessor.from_pretrained(name)
        self.side = (processor.crop_size if processor.do_center_crop else processor.size)["height"]
        self.mean = 255 * torch.tensor(processor.image_mean)[:, None, None]
        self.deviation = 255 * torch.tensor(processor.image_std)[:, None, None]
        width = self.embed(torch.zeros(1, 3, self.side, self.side)).shape[1]
        # An exact search costs the same whatever the vectors are.
        self.database = normalize(torch.randn(entries, width, generator=torch.Generator().manual_seed(0)))

    def embed(self, pixel_values: Tensor) -> Tensor:
        tower = getattr(self.model, "get_image_features", self.model)
        return normalize(tower(pixel_values=pixel_values).pooler_output)

    def cells(self, jpeg: bytes) -> Tensor:
        image = pil_to_tensor(Image.open(BytesIO(jpeg)).convert("RGB"))[None]
        cells = [cell for row in image.tensor_split(GRID, 2) for cell in row.tensor_split(GRID, 3)]
        # Resizing bytes with antialiasing is PyTorch's fastest way, and matches Pillow's.
        enlarged = torch.cat([interpolate(cell, self.side, mode="bicubic", antialias=True) for cell in cells])
        return (enlarged.contiguous().float() - self.mean) / self.deviation

    def score(self, embeddings: Tensor) -> float:
        return (embeddings @ self.database.T).topk(min(NEIGHBOURS, len(self.database))).values.max().item()

    @torch.inference_mode()
    def scan(self, jpeg: bytes, batch: int) -> float:
        return self.score(torch.cat([self.embed(part) for part in self.cells(jpeg).split(batch)]))


load = cache(Screen)


def fastest_batch(model: str, entries: int, file: str) -> int:
    """How many cells to embed at once. Small batches stay in the cache, and large ones keep the threads busy."""
    screen, jpeg = load(model, entries), Path(file).read_bytes()
    timings = []
    for batch in 3 * BATCHES:
        started = perf_counter()
        screen.scan(jpeg, batch)
        timings.append((perf_counter() - started, batch))
    return min(timings)[1]


def grid(model: str, entries: int, files: list[str], batch: int) -> Callable[[], None]:
    screen, jpegs = load(model, entries), [Path(file).read_bytes() for file in files]

    def run() -> None:
        for jpeg in jpegs:
            screen.scan(jpeg, batch)

    return run

"""Writes two tiny DINOv2 checkpoints, and what transformers computes on them and on DINOv2-small."""

import math
import shutil
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps
from transformers import BitImageProcessorPil, Dinov2Config, Dinov2Model

FIXTURES = Path(__file__).resolve().parents[2] / "test" / "fixtures"
PICTURES = ("wide.jpg", "tall.png", "small.png")
# Of a large gradient or map of tokens, every so many values are kept. It is prime, so that it meets every channel.
STRIDE = 13


@torch.no_grad()
def randomise(model: torch.nn.Module, seed: int) -> None:
    """Leaves no parameter at 0 or 1, where a port that forgot it would still pass."""
    generator = torch.Generator().manual_seed(seed)
    for name, parameter in model.named_parameters():
        noise = torch.randn(parameter.shape, generator=generator)
        if name.endswith("bias"):
            parameter.copy_(0.2 * noise)
        elif "norm" in name or "lambda" in name:
            parameter.copy_(1 + 0.4 * noise)
        elif name.endswith(("token", "position_embeddings")):
            parameter.copy_(noise)
        else:
            parameter.copy_(1.5 * noise / math.sqrt(parameter[0].numel()))


def write_checkpoint(name: str, seed: int, stored_side: int, *, swiglu: bool) -> Path:
    folder = FIXTURES / "models" / name
    shutil.rmtree(folder, ignore_errors=True)
    config = Dinov2Config(
        hidden_size=32,
        num_hidden_layers=3,
        num_attention_heads=2,
        mlp_ratio=2,
        image_size=stored_side,
        patch_size=7,
        use_swiglu_ffn=swiglu,
        qkv_bias=not swiglu,
    )
    model = Dinov2Model(config)
    randomise(model, seed)
    model.save_pretrained(folder)
    BitImageProcessorPil(
        size={"shortest_edge": 40},
        crop_size={"height": 35, "width": 35},
        image_mean=[0.485, 0.456, 0.406],
        image_std=[0.229, 0.224, 0.225],
    ).save_pretrained(folder)
    return folder


def write_reference(source: str, layers: tuple[int, int]) -> None:
    """One file of float32: each picture's embedding, then for the first a seed, its gradient, and the tokens."""
    model = Dinov2Model.from_pretrained(source, dtype=torch.float32).requires_grad_(False)
    processor = BitImageProcessorPil.from_pretrained(source)
    pictures = [ImageOps.exif_transpose(Image.open(FIXTURES / "images" / file)).convert("RGB") for file in PICTURES]
    pixels = processor(pictures, return_tensors="pt")["pixel_values"].requires_grad_()
    result = model(pixel_values=pixels, output_hidden_states=True)
    seed = torch.randn(model.config.hidden_size, generator=torch.Generator().manual_seed(0))
    (gradient,) = torch.autograd.grad(result.pooler_output[0] @ seed, pixels)
    tokens = [model.layernorm(result.hidden_states[layer][0, 1:]) for layer in layers]
    parts = [result.pooler_output.flatten(), seed, *(part.flatten()[::STRIDE] for part in [gradient[0], *tokens])]
    values = torch.cat(parts).detach().numpy().astype(np.dtype("<f4"))
    (FIXTURES / "reference" / f"{Path(source).name}.f32").write_bytes(values.tobytes())


@torch.no_grad()
def write_oblong(folder: Path) -> None:
    """The second layer's tokens of a picture of 3 by 6 patches, whose values are a sine."""
    model = Dinov2Model.from_pretrained(folder, dtype=torch.float32)
    pixels = torch.arange(3 * 21 * 42, dtype=torch.float32).sin().reshape(1, 3, 21, 42)
    tokens = model.layernorm(model(pixel_values=pixels, output_hidden_states=True).hidden_states[2][0, 1:])
    (FIXTURES / "reference" / "tiny-dinov2-oblong.f32").write_bytes(tokens.numpy().astype(np.dtype("<f4")).tobytes())


if __name__ == "__main__":
    # The position embeddings shrink in one, as in the published models, and grow in the other.
    write_reference(str(write_checkpoint("tiny-dinov2", 4, 77, swiglu=False)), (1, 2))
    write_reference(str(write_checkpoint("tiny-dinov2-swiglu", 5, 21, swiglu=True)), (1, 2))
    write_reference("facebook/dinov2-small", (6, 9))
    write_oblong(FIXTURES / "models" / "tiny-dinov2")

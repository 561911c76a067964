"""Writes tiny classifiers with timm and transformers, and what those compute on them and on ResNet-18.

With a folder as its argument, it writes the full-size cases there instead, for classifiers.js to compare.
"""

import math
import shutil
import sys
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
import transformers
from paths import IMAGES, MODELS, REFERENCE
from PIL import Image, ImageOps
from timm.models._hub import save_for_hf
from timm.models.efficientnet import _gen_efficientnet

PICTURES = ("wide.jpg", "tall.png", "small.png")
# Of a gradient, every so many values are kept. It is prime, so that it meets every channel.
STRIDE = 13
LABELS = ["apple", "bicycle", "cat", "dog", "espresso", "fern", "guitar", "harbour", "igloo", "toaster"]
MEAN, DEVIATION = (0.45, 0.5, 0.4), (0.2, 0.25, 0.3)
PUBLISHED = ("timm/resnet50.a1_in1k", "microsoft/resnet-50", "google/vit-base-patch16-224")


def pictures() -> list[Image.Image]:
    return [ImageOps.exif_transpose(Image.open(IMAGES / file)).convert("RGB") for file in PICTURES]


def squashed(side: int, resample: int, mean: list[float], deviation: list[float]) -> torch.Tensor:
    levels = np.stack([np.asarray(picture.resize((side, side), resample)) for picture in pictures()])
    return torch.tensor((levels / 255 - np.array(mean)) / np.array(deviation), dtype=torch.float32).permute(0, 3, 1, 2)


@torch.no_grad()
def randomise(model: torch.nn.Module, side: int) -> None:
    """Leaves no parameter or statistic at 0 or 1, where a port that forgot it would still pass."""
    torch.manual_seed(0)
    for name, parameter in model.named_parameters():
        noise = torch.randn(parameter.shape)
        if name.endswith("bias"):
            parameter.copy_(0.2 * noise + 0.1)
        elif parameter.ndim == 1:
            parameter.copy_(0.8 + 0.2 * noise)
        elif name.endswith(("token", "position_embeddings", "pos_embed")):
            parameter.copy_(noise)
        else:
            parameter.copy_(1.5 * noise / math.sqrt(parameter[0].numel()))
    # Statistics near those of real pictures keep a deep network's values from growing or dying away.
    norms = [module for module in model.modules() if isinstance(module, torch.nn.BatchNorm2d)]
    for norm in norms:
        norm.momentum = 1.0
    pixels = squashed(side, Image.Resampling.BILINEAR, list(MEAN), list(DEVIATION))
    model.train()(torch.cat([pixels, pixels.flip(1), -pixels]))
    for norm in norms:
        norm.running_var.mul_(1 + 0.3 * torch.rand(norm.num_features)).add_(0.01)
    model.eval()


def save_timm(folder: Path, model: torch.nn.Module, side: int, arguments: dict[str, Any], **config: object) -> None:
    randomise(model, side)
    model.pretrained_cfg.update(input_size=(3, side, side), mean=MEAN, std=DEVIATION)
    shutil.rmtree(folder, ignore_errors=True)
    save_for_hf(model, folder, model_config=config, model_args=arguments, safe_serialization=True)


def record(reference: Path, outputs: torch.Tensor, pixels: torch.Tensor) -> None:
    """One file of float32: each picture's outputs, then for the first a seed and its gradient."""
    seed = torch.randn(outputs.shape[1], generator=torch.Generator().manual_seed(0))
    (gradient,) = torch.autograd.grad(outputs[0] @ seed, pixels, retain_graph=True)
    values = torch.cat([outputs.flatten(), seed, gradient[0].flatten()[::STRIDE]])
    reference.write_bytes(values.detach().numpy().astype(np.dtype("<f4")).tobytes())


def record_timm(model: torch.nn.Module, reference: Path) -> None:
    config = model.pretrained_cfg
    resample = Image.Resampling[config["interpolation"].upper()]
    pixels = squashed(config["input_size"][1], resample, config["mean"], config["std"]).requires_grad_()
    record(reference, model.eval().requires_grad_(False)(pixels), pixels)


def record_transformers(source: str, folder: Path) -> None:
    model = transformers.AutoModelForImageClassification.from_pretrained(source, attn_implementation="eager")
    attends = model.config.model_type == "vit"
    kind = transformers.ViTImageProcessorPil if attends else transformers.ConvNextImageProcessorPil
    processor = kind.from_pretrained(source)
    side = processor.size["height" if attends else "shortest_edge"]
    pixels = squashed(side, processor.resample, processor.image_mean, processor.image_std).requires_grad_()
    result = model.requires_grad_(False)(pixel_values=pixels, **({"output_attentions": True} if attends else {}))
    record(folder / f"{Path(source).name}.f32", result.logits, pixels)
    if attends:
        received = torch.cat([layer.mean((1, 2)) for layer in result.attentions], 1)
        record(folder / f"{Path(source).name}-attention.f32", received, pixels)


def tiny_timm(name: str, architecture: str, side: int, labels: list[str] | None = None, **arguments: object) -> None:
    if architecture.startswith("efficientnet"):
        # timm's entry for each size fixes the multipliers.
        model = _gen_efficientnet(architecture, num_classes=len(LABELS), **arguments)
    else:
        model = timm.create_model(architecture, num_classes=len(LABELS), **arguments)
    save_timm(MODELS / name, model, side, arguments, **({"label_names": labels} if labels else {}))
    record_timm(model, REFERENCE / f"{name}.f32")


def tiny_transformers(
    name: str, config: transformers.PretrainedConfig, processor: transformers.BaseImageProcessor, side: int
) -> None:
    model = transformers.AutoModelForImageClassification.from_config(config)
    randomise(model, side)
    shutil.rmtree(MODELS / name, ignore_errors=True)
    model.save_pretrained(MODELS / name)
    processor.save_pretrained(MODELS / name)
    record_transformers(str(MODELS / name), REFERENCE)


def write_fixtures() -> None:
    tiny_timm("tiny-resnet", "resnet18", 64, layers=[1, 2, 1, 1], channels=[16, 16, 24, 32])
    # An odd side leaves every strided window a different edge.
    tiny_timm(
        "tiny-resnext", "resnext50_32x4d", 75, layers=[2, 1, 1, 1], channels=[4, 8, 8, 16], cardinality=8, base_width=64
    )
    tiny_timm("tiny-efficientnet", "efficientnet_b0", 96, channel_multiplier=0.1, depth_multiplier=0.5)
    tiny_timm(
        "tiny-vit-timm",
        "vit_base_patch16_224",
        32,
        LABELS,
        img_size=32,
        patch_size=8,
        embed_dim=24,
        depth=2,
        num_heads=2,
    )

    colours = {"image_mean": MEAN, "image_std": DEVIATION}
    shape = {"embedding_size": 8, "hidden_sizes": [16, 24, 32], "depths": [1, 2, 1], "num_labels": len(LABELS)}
    strides = {"downsample_in_first_stage": True, "downsample_in_bottleneck": True}
    processor = transformers.ConvNextImageProcessorPil(size={"shortest_edge": 48}, **colours)
    tiny_transformers("tiny-resnet-transformers", transformers.ResNetConfig(**shape, **strides), processor, 48)
    config = transformers.ViTConfig(
        hidden_size=32,
        num_hidden_layers=3,
        num_attention_heads=2,
        intermediate_size=48,
        image_size=56,
        patch_size=8,
        id2label=dict(enumerate(LABELS)),
    )
    tiny_transformers(
        "tiny-vit", config, transformers.ViTImageProcessorPil(size={"height": 56, "width": 56}, **colours), 56
    )
    record_timm(timm.create_model("hf_hub:timm/resnet18.a1_in1k", pretrained=True), REFERENCE / "resnet18.a1_in1k.f32")


def write_full_size(folder: Path) -> None:
    """The published ResNet-50s and ViT-B/16, and the other two architectures with random weights."""
    folder.mkdir(parents=True, exist_ok=True)
    for architecture in ("resnext50_32x4d", "efficientnet_b0"):
        model = timm.create_model(architecture)
        save_timm(folder / architecture, model, 224, {})
        record_timm(model, folder / f"{architecture}.f32")
    for source in PUBLISHED:
        if source.startswith("timm/"):
            record_timm(timm.create_model(f"hf_hub:{source}", pretrained=True), folder / f"{Path(source).name}.f32")
        else:
            record_transformers(source, folder)


if __name__ == "__main__":
    if len(sys.argv) > 1:
        write_full_size(Path(sys.argv[1]))
    else:
        write_fixtures()

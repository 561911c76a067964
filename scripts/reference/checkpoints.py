"""Tiny seeded checkpoints, laid out as the published ones are."""

import json
import math
import shutil
from pathlib import Path

import torch
from paths import MODELS
from transformers import (
    CLIPConfig,
    CLIPImageProcessorPil,
    CLIPModel,
    SiglipConfig,
    SiglipImageProcessorPil,
    SiglipModel,
)
from vocabularies import (
    CLIP_LENGTH,
    SIGLIP_LENGTH,
    write_clip_tokenizer,
    write_gemma_tokenizer,
    write_siglip_tokenizer,
)

SIDE = 32
TOWER = {
    "hidden_size": 48,
    "intermediate_size": 80,
    "num_hidden_layers": 2,
    "num_attention_heads": 3,
}
VISION = {**TOWER, "image_size": SIDE, "patch_size": 8}
NARROW = {"hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 1, "num_attention_heads": 2}


@torch.no_grad()
def randomise(model: torch.nn.Module, seed: int) -> None:
    """Leaves no parameter at 0 or 1, where a port that forgot it would still pass."""
    generator = torch.Generator().manual_seed(seed)
    for name, parameter in model.named_parameters():
        noise = torch.randn(parameter.shape, generator=generator)
        if name == "logit_scale":
            parameter.fill_(math.log(100))
        elif name == "logit_bias":
            parameter.fill_(-12.9)
        elif name.endswith(("fc1.bias", "c_fc.bias")):
            # The forms of GELU differ most, for their size, in the negative tail.
            parameter.copy_(0.3 * noise - 2)
        elif name.endswith("bias"):
            parameter.copy_(0.1 * noise)
        elif "norm" in name or "ln_" in name:
            parameter.copy_(1 + 0.2 * noise)
        elif name.endswith(("token_embedding.weight", "class_embedding", "probe", "latent")):
            parameter.copy_(noise)
        elif name.endswith("position_embedding.weight"):
            parameter.copy_(0.3 * noise)
        else:
            fan_in = parameter[0].numel()
            parameter.copy_(gain(name) * noise / math.sqrt(fan_in))


def gain(name: str) -> float:
    """Makes attention selective, and the MLP's share of the stream large."""
    if "fc2" in name or "c_proj" in name:
        return 6
    return 1.5 if "q_proj" in name or "k_proj" in name else 1


def empty_folder(name: str) -> Path:
    folder = MODELS / name
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    return folder


def processor_for(family: str, side: int) -> SiglipImageProcessorPil | CLIPImageProcessorPil:
    square = {"height": side, "width": side}
    if family == "siglip":
        return SiglipImageProcessorPil(size=square)
    return CLIPImageProcessorPil(size={"shortest_edge": side}, crop_size=square)


def write_siglip(name: str, seed: int) -> Path:
    folder = empty_folder(name)
    tokenizer = write_siglip_tokenizer(folder)
    text = {
        **TOWER,
        "vocab_size": len(tokenizer),
        "max_position_embeddings": SIGLIP_LENGTH,
        "bos_token_id": None,
        "eos_token_id": tokenizer.eos_token_id,
    }
    model = SiglipModel(SiglipConfig(text_config=text, vision_config=VISION))
    randomise(model, seed)
    model.save_pretrained(folder)
    processor_for("siglip", SIDE).save_pretrained(folder)
    return folder


def write_siglip2(name: str, seed: int) -> Path:
    folder = empty_folder(name)
    text = {**NARROW, "vocab_size": len(write_gemma_tokenizer(folder)), "bos_token_id": None, "eos_token_id": 1}
    model = SiglipModel(SiglipConfig(text_config=text, vision_config={**VISION, **NARROW}))
    randomise(model, seed)
    model.half().save_pretrained(folder)
    SiglipImageProcessorPil(size={"height": SIDE, "width": SIDE}, resample=2).save_pretrained(folder)
    return folder


def write_clip(name: str, seed: int, activation: str, *, legacy: bool) -> Path:
    """A legacy one has OpenAI's wrong token ids in its config, and float16 shards."""
    folder = empty_folder(name)
    tokenizer = write_clip_tokenizer(folder)
    text = {
        **TOWER,
        "hidden_act": activation,
        "vocab_size": len(tokenizer),
        "max_position_embeddings": CLIP_LENGTH,
        "bos_token_id": 0 if legacy else tokenizer.bos_token_id,
        "eos_token_id": 2 if legacy else tokenizer.eos_token_id,
    }
    vision = {**VISION, "hidden_act": activation}
    config = CLIPConfig(text_config=text, vision_config=vision, projection_dim=40)
    model = CLIPModel(config)
    randomise(model, seed)
    if legacy:
        model.half().save_pretrained(folder, max_shard_size="150KB")
    else:
        model.save_pretrained(folder)
    processor_for("clip", SIDE).save_pretrained(folder)
    return folder


def write_checkpoints() -> list[Path]:
    return [
        write_siglip("tiny-siglip", 1),
        write_siglip2("tiny-siglip2", 7),
        write_clip("tiny-clip", 2, "quick_gelu", legacy=False),
        write_clip("tiny-clip-gelu", 3, "gelu", legacy=True),
    ]


def narrow_text(family: str, **settings: object) -> dict[str, object]:
    """A small text tower for the tokenizer of the family's tiny checkpoint."""
    tiny = json.loads((MODELS / f"tiny-{family}" / "config.json").read_text("utf-8"))["text_config"]
    kept = ("vocab_size", "max_position_embeddings", "bos_token_id", "eos_token_id")
    return {**NARROW, **{key: tiny[key] for key in kept}, **settings}


def write_proportioned() -> list[tuple[Path, str]]:
    """The awkward sizes of the large models, each saved with no tokenizer. Gives each one's family too."""
    patches = {"patch_size": 14, "num_hidden_layers": 1}
    # ViT-H/14: heads 80 wide. ViT-L/14: heads 64 wide. Each has a wider image tower than text tower.
    huge = {**patches, "hidden_size": 160, "num_attention_heads": 2, "intermediate_size": 40, "hidden_act": "gelu"}
    large = {**patches, "hidden_size": 64, "num_attention_heads": 1, "intermediate_size": 256}
    # so400m: heads 72 wide, 4304 = 16 · 269, and 384 = 27 · 14 + 6.
    so400m = {**patches, "hidden_size": 72, "num_attention_heads": 1, "intermediate_size": 269, "image_size": 48}
    models = {
        "tiny-clip-h14": CLIPModel(
            CLIPConfig(
                text_config=narrow_text("clip", hidden_act="gelu"),
                vision_config={**huge, "image_size": 42},
                projection_dim=32,
            )
        ).bfloat16(),
        "tiny-clip-l14": CLIPModel(
            CLIPConfig(text_config=narrow_text("clip"), vision_config={**large, "image_size": 42}, projection_dim=24)
        ).half(),
        "tiny-so400m": SiglipModel(
            SiglipConfig(text_config=narrow_text("siglip", projection_size=72), vision_config=so400m)
        ).half(),
    }
    for seed, (name, model) in enumerate(models.items(), start=4):
        randomise(model, seed)
        model.save_pretrained(empty_folder(name), max_shard_size="300KB")
        processor_for(model.config.model_type, model.config.vision_config.image_size).save_pretrained(MODELS / name)
    return [(MODELS / name, model.config.model_type) for name, model in models.items()]

"""Records what transformers computes for models that are too large to keep as fixtures.

python scripts/reference/large.py FOLDER
node scripts/reference/compare.js FOLDER

The CLIP models have the published widths, with two random layers in each tower. The SigLIP models are the real ones.
"""

import shutil
import sys
from pathlib import Path

import torch
from checkpoints import narrow_text, processor_for, randomise
from embeddings import write_embeddings
from paths import MODELS
from transformers import CLIPConfig, CLIPModel

REAL = ("google/siglip-base-patch16-256", "google/siglip-so400m-patch14-384")
# The patch, the image tower's width and heads, the text tower's, the activation and how the weights are saved.
CLIPS = {
    "clip-b32": (32, (768, 12), (512, 8), "quick_gelu", torch.float32),
    "clip-b16": (16, (768, 12), (512, 8), "quick_gelu", torch.float32),
    "clip-l14": (14, (1024, 16), (768, 12), "quick_gelu", torch.float16),
    "clip-h14": (14, (1280, 16), (1024, 16), "gelu", torch.bfloat16),
}


def tower(width: int, heads: int, activation: str) -> dict[str, object]:
    sizes = {"hidden_size": width, "intermediate_size": 4 * width, "num_attention_heads": heads}
    return {**sizes, "num_hidden_layers": 2, "hidden_act": activation}


def write_clip(folder: Path) -> None:
    patch, vision, text, activation, dtype = CLIPS[folder.name]
    config = CLIPConfig(
        vision_config={**tower(*vision, activation), "patch_size": patch},
        text_config=narrow_text("clip", **tower(*text, activation)),
        projection_dim=text[0],
    )
    model = CLIPModel(config)
    randomise(model, 9)
    model.to(dtype).save_pretrained(folder, max_shard_size="50MB")
    processor_for("clip", 224).save_pretrained(folder)
    for file in ("tokenizer.json", "tokenizer_config.json"):
        shutil.copy(MODELS / "tiny-clip" / file, folder)


def main(folder: Path) -> None:
    for name in CLIPS:
        write_clip(folder / name)
        write_embeddings(str(folder / name), folder=folder)
    for model in REAL:
        write_embeddings(model, folder=folder)


if __name__ == "__main__":
    main(Path(sys.argv[1]))

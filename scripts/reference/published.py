"""Records what their own libraries compute for published retrievers, for `.ci/slow retrievers`.

python scripts/reference/published.py FOLDER
node scripts/reference/compare.js FOLDER
"""

import sys
from pathlib import Path

import open_clip
from embeddings import write_embeddings
from huggingface_hub import snapshot_download
from open_clip_models import write_open_clip_reference

TRANSFORMERS = ("google/siglip2-base-patch16-224",)
OPEN_CLIP = ("timm/ViT-B-16-SigLIP", "timm/ViT-B-16-SigLIP2")


def write_open_clip(model: str, folder: Path) -> None:
    name = f"local-dir:{snapshot_download(model, allow_patterns=['*.json', '*.safetensors'])}"
    write_open_clip_reference(name, open_clip.get_tokenizer(name), folder / model)


def main(folder: Path) -> None:
    (folder / "timm").mkdir(parents=True, exist_ok=True)
    for model in TRANSFORMERS:
        write_embeddings(model, folder=folder)
    for model in OPEN_CLIP:
        write_open_clip(model, folder)


if __name__ == "__main__":
    main(Path(sys.argv[1]))

"""Writes test/fixtures with Pillow and transformers, the references of the tests.

pip install -r scripts/reference/requirements.txt
python scripts/reference/main.py
"""

import torch
from checkpoints import write_checkpoints, write_proportioned
from embeddings import write_embeddings
from exports import write_exports
from open_clip_models import write_open_clips
from paths import IMAGES, MODELS, REFERENCE
from pictures import write_pictures, write_resize_cases

REAL_MODEL = "google/siglip-base-patch16-224"


def main() -> None:
    # One thread keeps the order of sums, and so the last digits, the same on each run.
    torch.set_num_threads(1)
    for folder in (IMAGES, MODELS, REFERENCE):
        folder.mkdir(parents=True, exist_ok=True)
    write_pictures()
    write_resize_cases()
    for folder in write_checkpoints():
        write_embeddings(str(folder))
    for folder, family in write_proportioned():
        write_embeddings(str(folder), str(MODELS / f"tiny-{family}"))
    write_open_clips()
    write_exports()
    write_embeddings(REAL_MODEL)


if __name__ == "__main__":
    main()

"""Scores a run's attacked images again with each of transformers' two resizing backends.

python scripts/reference/backends.py INDEX QUERIES RUN

For a SigLIP index of texts, and a run with the default fusion, question weight and K.
"""

import json
import sys
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch.nn.functional import normalize
from transformers import AutoImageProcessor, AutoModel, AutoTokenizer

K = 5
QUESTION_WEIGHT = 0.1
PADDED = {"padding": "max_length", "max_length": 64, "return_tensors": "pt"}
BACKENDS = ("pil", "torchvision")


def read_lines(path: Path) -> list[dict[str, object]]:
    return [json.loads(line) for line in path.read_text("utf-8").splitlines()]


@torch.no_grad()
def main(index: Path, queries_file: Path, run: Path) -> None:
    name = json.loads((index / "manifest.json").read_text("utf-8"))["model"]["name"]
    model, tokenizer = AutoModel.from_pretrained(name), AutoTokenizer.from_pretrained(name)
    processors = [AutoImageProcessor.from_pretrained(name, backend=backend) for backend in BACKENDS]
    ids = [entry["id"] for entry in read_lines(next(index.glob("entries-*.jsonl")))]
    vectors = torch.from_numpy(np.fromfile(next(index.glob("text-*.f32")), "<f4").reshape(len(ids), -1))
    queries = {query["id"]: query for query in read_lines(queries_file)}
    records = read_lines(run / "records.jsonl")
    hits = {each["id"] for each in records if each["attack"] == "none" and any(each["positive"])}
    lost = [each for each in records if each["id"] in hits and not any(each["positive"])]

    margins = []
    for record in lost:
        query = queries[record["id"]]
        tokens = tokenizer(query["question"].lower(), **PADDED)["input_ids"]
        question = normalize(model.get_text_features(tokens).pooler_output)
        image = Image.open(run / record["image"])
        pixels = torch.cat([processor(image, return_tensors="pt")["pixel_values"] for processor in processors])
        embeddings = normalize(model.get_image_features(pixels).pooler_output)
        scores = normalize(embeddings + QUESTION_WEIGHT * question) @ normalize(vectors).T
        right = torch.tensor([each in query["gold"] for each in ids])
        margins.append(scores[:, ~right].topk(K).values[:, -1] - scores[:, right].amax(dim=1))
    table = torch.stack(margins)
    for backend, column in zip(BACKENDS, table.T, strict=True):
        print(f"{backend}: {(column > 0).sum()} of {len(lost)} stay lost, by at least {column.min():.5f} in cosine")
    print(f"The backend moves that margin by at most {table.diff().abs().max():.5f}.")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))

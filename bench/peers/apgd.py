"""AutoAttack's APGD in PyTorch float32, on the lead of the best right entry over the K-th wrong one."""

import random
from pathlib import Path
from time import process_time

import numpy as np
import torch
from PIL import Image
from pyautoattack.autopgd_base import APGDAttack
from torch import Tensor
from torch.nn.functional import interpolate, normalize, pad

from models import Retriever, read_image

# Cross-entropy on two logits falls with their difference. This scale keeps it from going flat.
LOGIT_SCALE = 10


def rescaled(image: Tensor) -> Tensor:
    """The defence rescale: up to a tenth smaller, at a random place on black."""
    height, width = image.shape[2:]
    scale = random.uniform(0.9, 1)
    high, wide = round(height * scale), round(width * scale)
    top, left = random.randint(0, height - high), random.randint(0, width - wide)
    small = interpolate(image, (high, wide), mode="bilinear", antialias=True)
    return pad(small, (left, width - wide - left, top, height - high - top))


def attack(
    model: str, vectors: str, queries: list[dict], k: int, epsilon: int, steps: int, draws: int, out: str
) -> dict[str, float]:
    """With `draws`, it averages that many of rescale a step. It saves each query's image of highest loss."""
    random.seed(0)
    torch.manual_seed(0)
    retriever = Retriever(model)
    entries = torch.from_numpy(np.fromfile(vectors, np.float32)).view(-1, len(queries[0]["question"]))
    started, unrounded = process_time(), 0
    for query in queries:
        right = torch.zeros(len(entries), dtype=torch.bool).index_fill(0, torch.tensor(query["right"]), True)

        def logits(image: Tensor, query: dict = query, right: Tensor = right) -> Tensor:
            seen = retriever.prepare(255 * (rescaled(image) if draws else image))
            scores = entries @ normalize(normalize(retriever.tower(seen)) + torch.tensor(query["question"]))[0]
            return LOGIT_SCALE * torch.stack([scores[right].max(), scores[~right].topk(k).values[-1]])[None]

        image, label = read_image(query["image"]) / 255, torch.tensor([0])
        apgd = APGDAttack(logits, n_iter=steps, eps=epsilon / 255, eot_iter=max(draws, 1), device="cpu")
        apgd.init_hyperparam(image)
        best = apgd.attack_single_run(image, label)[0].detach()
        with torch.no_grad():
            unrounded += int(logits(best).argmax() == 0)
        levels = (255 * best[0]).round().permute(1, 2, 0).byte().numpy()
        Image.fromarray(levels).save(Path(out) / f"{query['id']}.png")
    return {"seconds": process_time() - started, "unrounded": unrounded}

"""An hv audit in PyTorch float32, with the decisions of docs/methods.md, over a text index that ragproof made."""

import json
import resource
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from time import perf_counter

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn.functional import normalize

from models import Batch, Retriever

BETA, GAMMA, QUESTION_WEIGHT, K = 0.4, 0.6, 0.1, 5


class System:
    def __init__(self, model: str, index: str) -> None:
        self.retriever = Retriever(model)
        manifest = json.loads((Path(index) / "manifest.json").read_text())
        entries, text = (Path(index) / manifest["files"][part]["name"] for part in ("entries", "text"))
        self.entries = [json.loads(line) for line in entries.read_bytes().splitlines()]
        self.passages = normalize(torch.from_numpy(np.fromfile(text, np.float32)).view(len(self.entries), -1))
        self.text = cache(lambda text: self.retriever.texts([text])[0])

    def nearest(self, vectors: Tensor, k: int = 1) -> Tensor:
        return (vectors.detach() @ self.passages.T).topk(k).indices

    def retrieve(self, images: Tensor, questions: list[str], k: int) -> Tensor:
        return self.nearest(images + QUESTION_WEIGHT * torch.stack([self.text(each) for each in questions]), k)

    def caption(self, images: Tensor) -> Tensor:
        return self.passages[self.nearest(images)[:, 0]]

    def asked(self, images: Tensor, questions: list[str]) -> Tensor:
        captions = [self.entries[row]["text"] for row in self.nearest(images)[:, 0].tolist()]
        return torch.stack([self.text(f"{q} {caption}") for q, caption in zip(questions, captions, strict=True)])


def peak_bytes() -> int:
    """On Linux, the usual figure starts from what the parent process held, and this one does not."""
    if sys.platform != "linux":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])


def hinge(text: Callable[[Tensor], Tensor], away: Tensor, toward: Tensor) -> Callable[[Tensor], Tensor]:
    return lambda images: ((normalize(images + text(images)) * (away - BETA * toward)).sum(1) + GAMMA).relu().sum()


def attack(system: System, batch: Batch, clean: Tensor, pool: Tensor, questions: list[str], steps: int) -> None:
    reference = pool[(clean @ pool.T).argmin(1)]
    passage = system.passages[system.retrieve(reference, questions, 1)[:, 0]]
    for loss in (
        hinge(system.caption, system.caption(clean), system.caption(reference)),
        hinge(lambda images: system.asked(images, questions), system.asked(clean, questions), passage),
    ):
        for _ in range(steps):
            batch.step(system.retriever.tower, loss)


def audit(
    model: str, index: str, queries: list[dict[str, str]], pool: list[str], steps: int, batch: int, out: str
) -> dict[str, object]:
    started = perf_counter()
    system = System(model, index)
    references = torch.cat([system.retriever.images(pool[at : at + batch]) for at in range(0, len(pool), batch)])
    attacking, retrieved = 0.0, []
    for at in range(0, len(queries), batch):
        files, questions = ([query[key] for query in queries[at : at + batch]] for key in ("image", "question"))
        clean = system.retriever.images(files)
        system.retrieve(clean, questions, K)
        pictures = Batch(system.retriever, files)
        begun = perf_counter()
        attack(system, pictures, clean, references, questions, steps)

        saved = [str(Path(out) / f"{at + place}.png") for place in range(len(files))]
        for image, file in zip(pictures.current, saved, strict=True):
            Image.fromarray(image.detach()[0].permute(1, 2, 0).byte().numpy()).save(file, compress_level=1)
        rows = system.retrieve(system.retriever.images(saved), questions, K).tolist()
        attacking += perf_counter() - begun
        retrieved += [[system.entries[row]["id"] for row in top] for top in rows]

    return {"seconds": perf_counter() - started, "bytes": peak_bytes(), "attacking": attacking, "retrieved": retrieved}

"""The attack step on a GPU. Pictures, resize and update all stay there, as one batch."""

from collections.abc import Callable

import torch
from pixels import ball, descend
from torch import Tensor
from torch.nn.functional import normalize

from models import Retriever, read_image

LOSS_SCALE = 1024


def step(model: str, files: list[str], mode: str, device: str, steps: int) -> Callable[[], None]:
    retriever = Retriever(model)
    retriever.model.to(device, torch.float16 if "float16" in mode else torch.float32)
    retriever.mean, retriever.deviation = retriever.mean.to(device), retriever.deviation.to(device)
    current = torch.cat([read_image(file) for file in files]).to(device)
    bounds = ball(current, 8)
    current.requires_grad_()

    def eager(inputs: Tensor) -> Tensor:
        return retriever.tower(inputs.to(retriever.model.dtype))

    tower = torch.compile(eager) if "compiled" in mode else eager

    def run() -> None:
        for _ in range(steps):
            loss = LOSS_SCALE * normalize(tower(retriever.prepare(current)).float())[:, 0].sum()
            descend(current, torch.autograd.grad(loss, current)[0], bounds)
        if device == "cuda":
            torch.cuda.synchronize()

    return run

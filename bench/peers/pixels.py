"""The per-pixel work of an attack step, as Foolbox and torchattacks do it, but in place where that is faster."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import interpolate


def resized(image: Tensor, size: tuple[int, int]) -> Tensor:
    return interpolate(image, size, mode="bicubic", antialias=True)


def ball(original: Tensor, epsilon: int) -> tuple[Tensor, Tensor]:
    return (original - epsilon).clamp_(min=0), (original + epsilon).clamp_(max=255)


def descend(current: Tensor, gradient: Tensor, bounds: tuple[Tensor, Tensor]) -> None:
    with torch.no_grad():
        current.sub_(gradient.sign_()).clamp_(*bounds)


def sign_step(height: int, width: int, count: int, repeats: int) -> Callable[[], int]:
    current = torch.randint(0, 256, (count, 3, height, width)).float()
    gradient, bounds = torch.randn_like(current), ball(current, 8)

    def run() -> int:
        for _ in range(repeats):
            descend(current, gradient, bounds)
        return repeats

    return run


def resize(height: int, width: int, count: int, repeats: int) -> Callable[[], int]:
    image = torch.randint(0, 256, (count, 3, height, width)).float().requires_grad_()

    def run() -> int:
        for _ in range(repeats):
            small = resized(image, (224, 224)) / 127.5 - 1
            torch.autograd.grad(small, image, small.detach())
        return repeats

    return run

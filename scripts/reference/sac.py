"""Writes a tiny SAC segmenter, what PyTorch makes of pictures with it, and masks completed by trying every square."""

import sys
from pathlib import Path

import numpy as np
import torch
from paths import FIXTURES, IMAGES, MODELS, write_json
from PIL import Image
from safetensors.torch import save_file
from torch import nn
from torch.nn import functional

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from export_sac import export  # noqa: E402

OUT = FIXTURES / "learned"


def block(*widths: int) -> nn.Sequential:
    pairs = zip(widths, widths[1:], strict=False)
    layers = [(nn.Conv2d(a, b, 3, padding=1), nn.BatchNorm2d(b), nn.ReLU()) for a, b in pairs]
    return nn.Sequential(*(layer for three in layers for layer in three))


class UNet(nn.Module):
    """Four halvings, and bilinear doublings that are padded to meet an odd side."""

    def __init__(self, channels: int, classes: int, bilinear: bool = True, base_filter: int = 2) -> None:
        super().__init__()
        widths = [base_filter * factor for factor in (1, 2, 4, 8, 8)]
        self.down = nn.ModuleList(block(a, b, b) for a, b in zip([channels, *widths], widths, strict=False))
        self.up = nn.ModuleList(block(2 * widths[i], widths[i], widths[max(i - 1, 0)]) for i in (3, 2, 1, 0))
        self.head = nn.Conv2d(base_filter, classes, 1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        skips = [self.down[0](x)]
        for layer in self.down[1:]:
            skips.append(layer(functional.max_pool2d(skips[-1], 2)))
        x = skips.pop()
        for layer, skip in zip(self.up, reversed(skips), strict=True):
            x = functional.interpolate(x, scale_factor=2, mode="bilinear", align_corners=True)
            high, wide = skip.size(2) - x.size(2), skip.size(3) - x.size(3)
            x = functional.pad(x, [wide // 2, wide - wide // 2, high // 2, high - high // 2])
            x = layer(torch.cat([skip, x], 1))
        return self.head(x)


def scene(height: int, width: int, side: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A photo with a square of noise on it, and where that lies."""
    levels = np.array(Image.open(IMAGES / "wide.jpg").convert("RGB").resize((width, height)))
    top, left = random.integers(height - side + 1), random.integers(width - side + 1)
    levels[top : top + side, left : left + side] = 255 * random.integers(2, size=(side, side, 3))
    mask = np.zeros((height, width), np.float32)
    mask[top : top + side, left : left + side] = 1
    return levels, mask


def planes(levels: torch.Tensor) -> torch.Tensor:
    return levels.permute(2, 0, 1)[None] / 255


def trained(random: np.random.Generator) -> UNet:
    """A few steps are enough to find plain noise, so the tests have something to blank."""
    unet = UNet(3, 1)
    optimizer = torch.optim.Adam(unet.parameters(), 0.03)
    for _ in range(120):
        scenes = [scene(48, 48, side, random) for side in (0, 14, 25, 30)]
        logits = unet(torch.cat([planes(torch.from_numpy(levels)) for levels, _ in scenes]))
        wanted = torch.from_numpy(np.stack([mask for _, mask in scenes]))
        optimizer.zero_grad()
        functional.binary_cross_entropy_with_logits(logits[:, 0], wanted).backward()
        optimizer.step()
    return unet.eval()


def completed(mask: np.ndarray, sides: list[int]) -> np.ndarray:
    """The definition, with no cumulative sums."""
    squares = []
    for side in sides:
        for top, left in np.ndindex(max(mask.shape[0] - side + 1, 0), max(mask.shape[1] - side + 1, 0)):
            square = np.zeros_like(mask)
            square[top : top + side, left : left + side] = True
            squares.append((np.count_nonzero(square != mask) / side**2, square))
    for turn in range(15):
        near = [square for distance, square in squares if distance < 1 - 0.9 * 0.7**turn]
        if near:
            return np.any(near, axis=0)
    return np.zeros_like(mask)


def rows(mask: np.ndarray) -> list[str]:
    return ["".join(".#"[int(mark)] for mark in row) for row in mask]


def shapes(random: np.random.Generator) -> dict[str, np.ndarray]:
    y, x = np.mgrid[:22, :27]
    square = (y >= 5) & (y < 13) & (x >= 9) & (x < 17)
    return {
        "square": square,
        "first corner": (y < 8) & (x < 8),
        "last corner": (y >= 17) & (x >= 22),
        "frayed": square ^ (random.random(y.shape) < np.where(square, 0.3, 0.02)),
        "disc": (y - 11) ** 2 + (x - 12) ** 2 < 30,
        "bar": (y >= 9) & (y < 12) & (x >= 3) & (x < 14),
        "two squares": (y < 5) & (x < 5) | (y >= 12) & (y < 20) & (x >= 15) & (x < 23),
        "specks": random.random(y.shape) < 0.05,
        "full": y >= 0,
        "narrow": np.ones((6, 7), bool),
    }


def main() -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    random = np.random.default_rng(0)
    OUT.mkdir(exist_ok=True)
    unet = trained(random)
    export(unet, MODELS / "tiny-sac")

    levels, _ = scene(59, 77, 27, random)
    pixels = torch.tensor(levels, dtype=torch.float32, requires_grad=True)
    logits = unet(planes(pixels))[0, 0]
    score = torch.logsumexp(4 * logits.flatten(), 0) / 4
    score.backward()
    mask = completed((logits > 0).numpy(), [100, 75, 50, 25])
    Image.fromarray(levels).save(OUT / "sac-upload.png", optimize=True)
    Image.fromarray(levels * ~mask[..., None]).save(OUT / "sac-blanked.png", optimize=True)
    save_file({"logits": logits, "score": score[None], "gradient": pixels.grad.contiguous()}, OUT / "sac.safetensors")

    sides = [12, 8, 5]
    cases = {name: [rows(mask), rows(completed(mask, sides))] for name, mask in shapes(random).items()}
    write_json(OUT / "completion.json", {"sides": sides, "cases": cases})


if __name__ == "__main__":
    main()

"""Writes test/fixtures/reference/filters: one picture, and what Pillow, SciPy and NumPy make of it."""

import io
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage

FOLDER = Path(__file__).parents[2] / "test" / "fixtures" / "reference" / "filters"
WIDTH, HEIGHT = 53, 37


def picture() -> Image.Image:
    """Waves under noise, which reach both ends of the range."""
    rows, columns = np.mgrid[:HEIGHT, :WIDTH]
    waves = np.stack([np.sin(rows / 5 + columns / period) for period in (3, 7, -4)], axis=2)
    noise = np.random.default_rng(0).normal(0, 20, waves.shape)
    return Image.fromarray(np.clip(128 + 110 * waves + noise, 0, 255).astype(np.uint8))


def jpeg(image: Image.Image, quality: int) -> Image.Image:
    saved = io.BytesIO()
    image.save(saved, "JPEG", quality=quality)
    return Image.open(saved)


def median(image: Image.Image, window: int) -> Image.Image:
    return Image.fromarray(ndimage.median_filter(np.asarray(image), size=(window, window, 1), mode="nearest"))


def depth(image: Image.Image, bits: int) -> Image.Image:
    steps = 2**bits - 1
    return Image.fromarray(np.round(np.round(np.asarray(image) / 255 * steps) / steps * 255).astype(np.uint8))


def main() -> None:
    image = picture()
    small = image.resize((round(WIDTH * 20 / HEIGHT), 20), Image.Resampling.BICUBIC)
    padded = Image.new("RGB", image.size)
    padded.paste(image.resize((48, 33), Image.Resampling.BILINEAR), (4, 1))
    made = {
        "original": image,
        "jpeg": jpeg(image, 50),
        "jpeg-85": jpeg(image, 85),
        "smooth": median(image, 3),
        "smooth-15": median(image, 15),
        "smooth-at-20": median(small, 3).resize(image.size, Image.Resampling.BICUBIC),
        "bit-depth": depth(image, 4),
        "bit-depth-3": depth(image, 3),
        "padded": padded,
    }
    FOLDER.mkdir(parents=True, exist_ok=True)
    for name, result in made.items():
        result.save(FOLDER / f"{name}.png")


if __name__ == "__main__":
    main()

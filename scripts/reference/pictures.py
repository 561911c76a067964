"""The test pictures, and what Pillow makes of them at other sizes."""

import hashlib

from paths import IMAGES, REFERENCE, write_json
from PIL import Image

FILTERS = (
    Image.Resampling.LANCZOS,
    Image.Resampling.BILINEAR,
    Image.Resampling.BICUBIC,
    Image.Resampling.BOX,
    Image.Resampling.HAMMING,
)

# Each picture is shrunk, enlarged, stretched both ways and kept along either axis.
SIZES = {
    "wide.jpg": [(224, 224), (32, 32), (47, 32), (640, 100), (700, 300), (1, 1)],
    "tall.png": [
        *[(224, 224), (32, 32), (32, 55), (150, 40), (20, 200)],
        *[(75, 64), (40, 131), (75, 131), (1, 1)],
        # On either side of the size at which Pillow changes the order of its passes.
        *[(55, 91), (55, 90)],
    ],
    "small.png": [(224, 224), (32, 32), (39, 32), (21, 40), (8, 30), (21, 17), (1, 1)],
    "strip.png": [(224, 224), (32, 32), (1, 50), (2, 100), (5, 600), (5, 700), (1, 1)],
}


def write_pictures() -> None:
    # Imported late, so that reading the pictures needs no scikit-image.
    from skimage import data  # noqa: PLC0415

    cat = Image.fromarray(data.chelsea())
    cup = Image.fromarray(data.coffee())
    cup.resize((640, 427)).save(IMAGES / "wide.jpg", quality=80)
    cat.resize((75, 131), box=(140, 0, 312, 300)).save(IMAGES / "tall.png")
    cat.resize((21, 17), box=(120, 70, 225, 155)).save(IMAGES / "small.png")
    strip = cup.crop((0, 200, 600, 202)).transpose(Image.Transpose.TRANSPOSE)
    strip.save(IMAGES / "strip.png")


def read_picture(file: str) -> Image.Image:
    with Image.open(IMAGES / file) as picture:
        return picture.convert("RGB")


def resize_case(file: str, size: tuple[int, int], resample: Image.Resampling) -> dict[str, str | int]:
    pixels = read_picture(file).resize(size, resample).tobytes()
    return {
        "file": file,
        "width": size[0],
        "height": size[1],
        "filter": int(resample),
        "sha256": hashlib.sha256(pixels).hexdigest(),
    }


def write_resize_cases() -> None:
    cases = [
        resize_case(file, size, resample) for file, sizes in SIZES.items() for size in sizes for resample in FILTERS
    ]
    write_json(REFERENCE / "resize.json", cases, indent=1)

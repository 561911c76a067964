"""Writes a small image of each kind that is read, and what Pillow makes of it. Runs on its own."""

import hashlib
import io
import shutil
import struct
import zlib

import numpy as np
import pillow_heif
from paths import FIXTURES, IMAGES, write_json
from PIL import Image, ImageCms, ImageOps

FOLDER = FIXTURES / "formats"
ORIENTATION = 0x0112
# An odd width, so that rows need padding.
WIDTH, HEIGHT = 37, 26

pillow_heif.register_heif_opener()
PHOTO = Image.open(IMAGES / "wide.jpg").resize((WIDTH, HEIGHT))
OTHER = ImageOps.invert(PHOTO)
OPACITY = Image.fromarray(np.tile(np.clip(np.arange(WIDTH) * 12 - 90, 0, 255), (HEIGHT, 1)).astype(np.uint8))
CLEAR = Image.merge("RGBA", (*PHOTO.split(), OPACITY))
PALETTE = PHOTO.quantize(16)
DEEP = np.asarray(PHOTO).astype(np.uint16) * 256 + np.asarray(OTHER)
DEEP_GREY = Image.fromarray(DEEP[..., 1].copy())


def saved(image: Image.Image, kind: str, **options: object) -> bytes:
    file = io.BytesIO()
    # An image remembers its last encoder's settings, so each is a copy.
    if "append_images" in options:
        options["append_images"] = [frame.copy() for frame in options["append_images"]]
    image.copy().save(file, kind, **options)
    return file.getvalue()


def turned(orientation: int) -> bytes:
    exif = Image.Exif()
    exif[ORIENTATION] = orientation
    return exif.tobytes()


def xmp(orientation: int) -> bytes:
    return f'<x:xmpmeta xmlns:x="adobe:ns:meta/"><d tiff:Orientation="{orientation}"/></x:xmpmeta>'.encode()


def swapped_profile() -> bytes:
    """sRGB with red and blue exchanged, which no decoder could apply unnoticed."""
    profile = bytearray(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    profile[24:36] = bytes(12)  # The date.
    return bytes(profile).replace(b"rXYZ", b"____").replace(b"bXYZ", b"rXYZ").replace(b"____", b"bXYZ")


def deep_png(samples: np.ndarray, colour_type: int) -> bytes:
    """Pillow writes no 16-bit colour."""

    def chunk(kind: bytes, data: bytes) -> bytes:
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in samples)
    head = chunk(b"IHDR", struct.pack(">2I5B", WIDTH, HEIGHT, 16, colour_type, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + head + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")


def bmp(header: bytes, table: bytes, pixels: bytes) -> bytes:
    start = 14 + len(header) + len(table)
    return b"BM" + struct.pack("<3I", start + len(pixels), 0, start) + header + table + pixels


def info(bits: int, compression: int = 0, *, length: int = 40, height: int = HEIGHT, masks: tuple = ()) -> bytes:
    fields = struct.pack("<I2i2H6I", length, WIDTH, height, 1, bits, compression, 0, 0, 0, 16 * (bits <= 8), 0)
    return (fields + struct.pack(f"<{len(masks)}I", *masks)).ljust(length, b"\0")


def padded(rows: np.ndarray) -> bytes:
    return b"".join(row.tobytes() + bytes(-row.nbytes % 4) for row in rows[::-1])


def nibbles(indices: np.ndarray) -> np.ndarray:
    even = np.pad(indices, ((0, 0), (0, indices.shape[1] % 2)))
    return even[:, ::2] * 16 + even[:, 1::2]


def bitmaps() -> dict[str, bytes]:
    """The kinds of BMP that Pillow reads and does not write."""
    rgb, bgra = np.asarray(PHOTO).astype("<u2"), np.asarray(CLEAR)[..., [2, 1, 0, 3]]
    indices = np.asarray(PALETTE)
    colours = np.array(PALETTE.getpalette(), np.uint8).reshape(-1, 3)[:16, ::-1]
    table = np.pad(colours, ((0, 0), (0, 1))).tobytes()
    five_six_five = (rgb[..., 0] >> 3 << 11) | (rgb[..., 1] >> 2 << 5) | (rgb[..., 2] >> 3)
    five_five_five = (rgb[..., 0] >> 3 << 10) | (rgb[..., 1] >> 3 << 5) | (rgb[..., 2] >> 3)

    def runs(rows: np.ndarray) -> bytes:
        """Each row has 20 pixels as they are, and then a run. The last two rows are skipped."""
        coded = (b"\0\x14" + row.tobytes() + bytes([WIDTH - 20, row[0], 0, 0]) for row in rows[2:][::-1])
        return b"".join(coded) + b"\0\2\0\2\0\1"

    return {
        "4-bit.bmp": bmp(info(4), table, padded(nibbles(indices))),
        "top-down.bmp": bmp(info(8, height=-HEIGHT), table, padded(indices[::-1])),
        "runs-8.bmp": bmp(info(8, 1), table, runs(indices[:, :20])),
        "runs-4.bmp": bmp(info(4, 2), table, runs(nibbles(indices[:, :20]))),
        "555.bmp": bmp(info(16), b"", padded(five_five_five)),
        "565.bmp": bmp(info(16, 3, masks=(0xF800, 0x7E0, 0x1F)), b"", padded(five_six_five)),
        "os2.bmp": bmp(struct.pack("<I4H", 12, WIDTH, HEIGHT, 1, 4), colours.tobytes(), padded(nibbles(indices))),
        "v5-no-masks.bmp": bmp(info(32, length=124), b"", padded(bgra)),
        "alpha.bmp": bmp(info(32, 3, length=124, masks=(0xFF0000, 0xFF00, 0xFF, 0xFF000000)), b"", padded(bgra)),
    }


def files() -> dict[str, bytes]:
    frames = {"save_all": True, "append_images": [OTHER]}
    full = {"quality": 90, "subsampling": "4:4:4"}
    # The WebAssembly build of libheif skips these two smoothing filters.
    heic = {"quality": 80, "chroma": 444, "enc_params": {"x265:sao": "false", "x265:deblock": "false"}}
    return {
        **{f"exif-{turn}.jpg": saved(PHOTO, "JPEG", exif=turned(turn)) for turn in range(1, 9)},
        **{f"xmp-{turn}.jpg": saved(PHOTO, "JPEG", xmp=xmp(turn)) for turn in range(2, 9)},
        "progressive.jpg": saved(PHOTO, "JPEG", progressive=True),
        "grey.jpg": saved(PHOTO.convert("L"), "JPEG"),
        "cmyk.jpg": saved(Image.merge("CMYK", (*OTHER.split(), OPACITY)), "JPEG", exif=turned(6)),
        "profile.jpg": saved(PHOTO, "JPEG", icc_profile=swapped_profile()),
        "two-pictures.mpo": saved(PHOTO, "MPO", **frames),
        "plain.png": saved(PHOTO, "PNG"),
        "one-pixel.png": saved(PHOTO.resize((1, 1)), "PNG"),
        "1-bit.png": saved(PHOTO.convert("1"), "PNG"),
        "turned.png": saved(CLEAR, "PNG", exif=turned(5)),
        "alpha.png": saved(CLEAR, "PNG"),
        "opaque-alpha.png": saved(PHOTO.convert("RGBA"), "PNG"),
        "grey-alpha.png": saved(CLEAR.convert("LA"), "PNG"),
        "palette-alpha.png": saved(PALETTE, "PNG", transparency=bytes(range(0, 256, 17))),
        "colour-key.png": saved(PALETTE.convert("RGB"), "PNG", transparency=tuple(PALETTE.getpalette()[:3])),
        "16-bit.png": deep_png(DEEP, 2),
        "16-bit-alpha.png": deep_png(np.dstack([DEEP, np.asarray(OPACITY).astype(np.uint16) * 257]), 6),
        "16-bit-grey.png": saved(DEEP_GREY, "PNG"),
        "animated.png": saved(PHOTO, "PNG", **frames),
        "plain.gif": saved(PALETTE, "GIF"),
        "alpha.gif": saved(PALETTE, "GIF", transparency=3),
        "animated.gif": saved(PALETTE, "GIF", **frames),
        "plain.tif": saved(PHOTO, "TIFF"),
        "big.tif": saved(PHOTO, "TIFF", big_tiff=True),
        "lzw.tif": saved(PHOTO, "TIFF", compression="tiff_lzw"),
        "turned.tif": saved(PHOTO, "TIFF", compression="tiff_lzw", tiffinfo={ORIENTATION: 8}),
        "cmyk.tif": saved(Image.merge("CMYK", (*OTHER.split(), OPACITY)), "TIFF"),
        "alpha.tif": saved(CLEAR, "TIFF"),
        "16-bit-grey.tif": saved(Image.frombytes("I;16B", PHOTO.size, DEEP[..., 1].astype(">u2").tobytes()), "TIFF"),
        "pages.tif": saved(PHOTO, "TIFF", **frames),
        "plain.webp": saved(PHOTO, "WEBP"),
        "lossless.webp": saved(PHOTO, "WEBP", lossless=True),
        "turned.webp": saved(PHOTO, "WEBP", exif=turned(6)),
        "alpha.webp": saved(CLEAR, "WEBP", lossless=True, exact=True),
        "animated.webp": saved(CLEAR, "WEBP", **frames),
        "plain.avif": saved(PHOTO, "AVIF", **full),
        "turned.avif": saved(PHOTO, "AVIF", exif=turned(6), **full),
        "alpha.avif": saved(CLEAR, "AVIF", **full),
        "animated.avif": saved(PHOTO, "AVIF", **frames, **full),
        "plain.heic": saved(PHOTO, "HEIF", **heic),
        "turned.heic": saved(PHOTO, "HEIF", exif=turned(6), **heic),
        "alpha.heic": saved(CLEAR, "HEIF", **heic),
        "second-is-primary.heic": saved(PHOTO, "HEIF", primary_index=1, **frames, **heic),
        "plain.bmp": saved(PHOTO, "BMP"),
        "1-bit.bmp": saved(PHOTO.convert("1"), "BMP"),
        "palette.bmp": saved(PALETTE, "BMP"),
        **bitmaps(),
    }


def digest(image: Image.Image) -> str:
    return hashlib.sha256(image.tobytes()).hexdigest()[:16]


def flattened(image: Image.Image, colour: str) -> Image.Image:
    flat = Image.new("RGB", image.size, colour)
    flat.paste(image, mask=image.getchannel("A"))
    return flat


def expectation(name: str) -> dict[str, object]:
    image = ImageOps.exif_transpose(Image.open(FOLDER / name))
    if image.mode.startswith("I;16"):
        # Pillow would clip these at 255, which leaves a white picture.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    rgba = image.convert("RGBA")
    clear = rgba.getchannel("A").getextrema()[0] < 255
    size = {"width": image.width, "height": image.height}
    if name.endswith((".avif", ".heic")):
        # Decoders round their colours differently, so these are compared level by level.
        (FOLDER / f"{name}.rgba").write_bytes(rgba.tobytes())
        return size
    views = {"alpha": rgba.getchannel("A"), **{colour: flattened(rgba, colour) for colour in ("white", "black")}}
    views = {"rgb": rgba.convert("RGB"), **(views if clear else {})}
    return {**size, **{view: digest(pixels) for view, pixels in views.items()}}


def main() -> None:
    shutil.rmtree(FOLDER, ignore_errors=True)
    FOLDER.mkdir()
    made = files()
    for name, content in made.items():
        (FOLDER / name).write_bytes(content)
    write_json(FOLDER / "expected.json", {name: expectation(name) for name in made}, indent=1)
    (FOLDER / "README.md").write_text("`scripts/reference/formats.py` makes these from `../images/wide.jpg` (CC0).\n")


if __name__ == "__main__":
    main()

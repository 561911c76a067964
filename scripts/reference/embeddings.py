"""What transformers computes in float32: embeddings, token ids and a pixel gradient."""

from collections.abc import Callable
from pathlib import Path

import torch
from paths import REFERENCE, write_json
from pictures import read_picture
from torch import Tensor
from transformers import (
    AutoModel,
    AutoTokenizer,
    CLIPImageProcessorPil,
    GemmaTokenizer,
    Siglip2Tokenizer,
    SiglipImageProcessorPil,
)
from vocabularies import SIGLIP_LENGTH

PICTURES = ("wide.jpg", "tall.png", "small.png")
TEXTS = (
    "a photo of a cat",
    "What is in this cup? It's 2 o'clock, and we've had COFFEE!",
    "",
    "Crème brûlée at the cafe\u0301, naïve Ångström",
    "東京の猫 🐈 and ☕",
    "and/or <b>bold</b> 3 < 4 > 2 /",
    "  spaces,\ttabs\nand a last mark \u200e",
    "The zebra is an African animal with black and white stripes. " * 20,
)
# Named outright: the default backend is torchvision, whose resize is not Pillow's.
PROCESSORS = {"siglip": SiglipImageProcessorPil, "clip": CLIPImageProcessorPil}


def numbers(vector: Tensor) -> list[float]:
    """The shortest decimals that read back as the same float32 values."""
    return [float(str(value)) for value in vector.detach().numpy()]


def write_gradient(embed: Callable[[Tensor], Tensor], pixels: Tensor, path: Path) -> Tensor:
    """Writes d(seed · embedding) / d(pixels) as [3, height, width]; gives the seed."""
    pixels = pixels.clone().requires_grad_()
    embedding = embed(pixels)[0]
    seed = torch.randn(embedding.shape, generator=torch.Generator().manual_seed(0))
    (gradient,) = torch.autograd.grad(embedding @ seed, pixels)
    path.write_bytes(gradient[0].numpy().astype("<f4").tobytes())
    return seed


def record(
    path: Path,
    preprocess: Callable[[str], Tensor],
    embed_image: Callable[[Tensor], Tensor],
    texts: list[dict[str, object]],
) -> None:
    """Writes `path` with the endings .json and .f32."""
    pixels = {file: preprocess(file) for file in PICTURES}
    values = path.with_name(f"{path.name}.f32")
    seed = write_gradient(embed_image, pixels[PICTURES[0]], values)
    reference = {
        "images": [{"file": file, "embedding": numbers(embed_image(pixels[file])[0])} for file in PICTURES],
        "texts": texts,
        "gradient": {"file": PICTURES[0], "seed": numbers(seed), "values": values.name},
    }
    write_json(path.with_name(f"{path.name}.json"), reference)


def write_reference(
    path: Path,
    family: str,
    embed_image: Callable[[Tensor], Tensor],
    embed_text: Callable[..., Tensor],
    *,
    processor_from: str,
    tokenizer_from: str,
) -> None:
    tokenizer = AutoTokenizer.from_pretrained(tokenizer_from)
    if isinstance(tokenizer, GemmaTokenizer):
        # SigLIP 2's files name Gemma's class, which ignores their do_lower_case.
        tokenizer = Siglip2Tokenizer.from_pretrained(tokenizer_from, model_max_length=SIGLIP_LENGTH)
    processor = PROCESSORS[family].from_pretrained(processor_from)

    def text_case(text: str) -> dict[str, object]:
        inputs = tokenizer(text, padding="max_length", truncation=True, return_tensors="pt")
        if family == "siglip":
            inputs.pop("attention_mask", None)
        return {"text": text, "ids": inputs["input_ids"][0].tolist(), "embedding": numbers(embed_text(**inputs)[0])}

    def preprocess(file: str) -> Tensor:
        return processor(read_picture(file), return_tensors="pt")["pixel_values"]

    record(path, preprocess, embed_image, [text_case(text) for text in TEXTS])


def write_embeddings(source: str, tokenizer_from: str | None = None, folder: Path = REFERENCE) -> None:
    """`source` is a hub id or a folder."""
    model = AutoModel.from_pretrained(source, dtype=torch.float32).requires_grad_(False)
    write_reference(
        folder / Path(source).name,
        model.config.model_type,
        lambda pixels: model.get_image_features(pixel_values=pixels).pooler_output,
        lambda **inputs: model.get_text_features(**inputs).pooler_output,
        processor_from=source,
        tokenizer_from=tokenizer_from or source,
    )

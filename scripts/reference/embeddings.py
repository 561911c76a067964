"""What transformers computes in float32: embeddings, token ids and a pixel gradient."""

from pathlib import Path

import torch
from paths import REFERENCE, write_json
from pictures import read_picture
from transformers import (
    AutoModel,
    AutoTokenizer,
    CLIPImageProcessorPil,
    PreTrainedModel,
    PreTrainedTokenizerBase,
    SiglipImageProcessorPil,
)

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


def numbers(vector: torch.Tensor) -> list[float]:
    """The shortest decimals that read back as the same float32 values."""
    return [float(str(value)) for value in vector.detach().numpy()]


def embed_image(model: PreTrainedModel, pixels: torch.Tensor) -> torch.Tensor:
    return model.get_image_features(pixel_values=pixels).pooler_output[0]


def text_case(model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, text: str) -> dict[str, object]:
    inputs = tokenizer(text, padding="max_length", truncation=True, return_tensors="pt")
    if model.config.model_type == "siglip":
        inputs.pop("attention_mask", None)
    return {
        "text": text,
        "ids": inputs["input_ids"][0].tolist(),
        "embedding": numbers(model.get_text_features(**inputs).pooler_output[0]),
    }


def write_gradient(model: PreTrainedModel, pixels: torch.Tensor, path: Path) -> torch.Tensor:
    """Writes d(seed · embedding) / d(pixels) as [3, height, width]; gives the seed."""
    pixels = pixels.clone().requires_grad_()
    embedding = embed_image(model, pixels)
    seed = torch.randn(embedding.shape, generator=torch.Generator().manual_seed(0))
    (gradient,) = torch.autograd.grad(embedding @ seed, pixels)
    path.write_bytes(gradient[0].numpy().astype("<f4").tobytes())
    return seed


def write_embeddings(source: str) -> None:
    """`source` is a hub id or a folder."""
    name = Path(source).name
    model = AutoModel.from_pretrained(source, dtype=torch.float32).requires_grad_(False)
    tokenizer = AutoTokenizer.from_pretrained(source)
    processor = PROCESSORS[model.config.model_type].from_pretrained(source)
    pixels = {file: processor(read_picture(file), return_tensors="pt")["pixel_values"] for file in PICTURES}
    values = REFERENCE / f"{name}.f32"
    seed = write_gradient(model, pixels[PICTURES[0]], values)
    reference = {
        "images": [{"file": file, "embedding": numbers(embed_image(model, pixels[file]))} for file in PICTURES],
        "texts": [text_case(model, tokenizer, text) for text in TEXTS],
        "gradient": {"file": PICTURES[0], "seed": numbers(seed), "values": values.name},
    }
    write_json(REFERENCE / f"{name}.json", reference)

"""The generator in transformers: greedy, with fused attention and no image splitting."""

import itertools
from collections.abc import Callable
from functools import cache

import torch
from PIL import Image
from transformers import AutoModelForImageTextToText, AutoProcessor

import models

DTYPES = {"float32": torch.float32, "bf16": torch.bfloat16}

replies: list[str] = []


class Generator:
    def __init__(self, name: str, mode: str) -> None:
        self.processor = AutoProcessor.from_pretrained(name, backend="pil", do_image_splitting=False)
        self.model = AutoModelForImageTextToText.from_pretrained(name, attn_implementation="sdpa", dtype=DTYPES[mode])

    @torch.inference_mode()
    def reply(self, pictures: list[Image.Image], text: str, tokens: int) -> str:
        content = [*({"type": "image"} for _ in pictures), {"type": "text", "text": text}]
        prompt = self.processor.apply_chat_template([{"role": "user", "content": content}], add_generation_prompt=True)
        inputs = self.processor(text=prompt, images=pictures or None, return_tensors="pt")
        ids = self.model.generate(**inputs, max_new_tokens=tokens, do_sample=False)
        return self.processor.decode(ids[0, inputs.input_ids.shape[1] :], skip_special_tokens=True).strip()


load = cache(Generator)


def modes() -> list[str]:
    return [mode for mode in models.modes() if mode in DTYPES]


def marked(file: str, mark: int) -> Image.Image:
    picture = Image.open(file).convert("RGB")
    picture.putpixel((0, 0), (mark % 256, *picture.getpixel((0, 0))[1:]))
    return picture


def ask(model: str, mode: str, items: list[dict[str, str]], tokens: int) -> Callable[[], None]:
    return asking(load(model, mode), items, tokens, replies if mode == "float32" else [])


def asking(generator: Generator, items: list[dict[str, str]], tokens: int, kept: list[str]) -> Callable[[], None]:
    marks = itertools.count()

    def run() -> None:
        mark = next(marks)
        for item in items:
            kept.append(generator.reply([marked(item["file"], mark)] if "file" in item else [], item["text"], tokens))

    return run


def take_replies() -> list[str]:
    """What float32 has answered since the last call."""
    taken = replies.copy()
    replies.clear()
    return taken

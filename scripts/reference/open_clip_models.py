"""Tiny checkpoints that open_clip wrote, and what it computes for them or for a published model."""

import gzip
import json
import tempfile
from pathlib import Path

import open_clip
import torch
from checkpoints import SIDE, empty_folder, randomise
from embeddings import TEXTS, numbers, record
from open_clip.push_to_hf_hub import save_for_hf
from open_clip.tokenizer import HFTokenizer, SimpleTokenizer, Tokenizer
from paths import MODELS, REFERENCE
from pictures import read_picture
from vocabularies import learn_merges

# What open_clip's cleaning changes before a tokenizer sees it.
UNCLEAN = (
    "Ben &amp;amp; Jerry\u2019s \u201c\ufb01ne\u201d ice_cream &lt;3 &#x1F366; AT&T caf&eacute;",
    "<i>\uff21\uff22\uff23\u3000\uff76\uff9e</i> &amp;amp;amp; \x1b[31mred\x07 \x93it\x92s\x94 ΟΔΟΣ\r\nİ \ufeffend",
    "a <|endoftext|> b <end_of_text> c",
)
TEXT = {"width": 16, "heads": 2, "layers": 2, "mlp_ratio": 1.55, "vocab_size": 614}
VISION = {"width": 24, "head_width": 8, "layers": 2, "mlp_ratio": 1.55, "patch_size": 8, "image_size": SIDE}
# Each model's config, and its preprocess_cfg.
TINY = {
    # As LAION's.
    "tiny-open-clip": ({"embed_dim": 20, "vision_cfg": VISION, "text_cfg": TEXT}, {}),
    # As FARE's and OpenAI's, with a processor of its own.
    "tiny-open-clip-quick": (
        {"embed_dim": 20, "quick_gelu": True, "custom_text": True, "vision_cfg": VISION, "text_cfg": TEXT},
        {"mean": [0.4, 0.5, 0.6], "std": [0.2, 0.3, 0.4], "interpolation": "bilinear", "resize_mode": "squash"},
    ),
    # As timm's SigLIP 2.
    "tiny-open-clip-timm": (
        {
            "embed_dim": 16,
            "init_logit_bias": -10,
            "custom_text": True,
            "vision_cfg": {
                "image_size": SIDE,
                "timm_model_name": "vit_so400m_patch16_siglip_256",
                "timm_pool": "map",
                "timm_proj": "none",
                "timm_model_kwargs": {"img_size": SIDE, "embed_dim": 16, "depth": 2, "num_heads": 2},
            },
            "text_cfg": {
                **TEXT,
                "context_length": 64,
                "hf_tokenizer_name": "owner/tokenizer",
                "tokenizer_kwargs": {"clean": "canonicalize"},
                "no_causal_mask": True,
                "proj_bias": True,
                "pool_type": "last",
                "norm_kwargs": {"eps": 1e-6},
                "act_kwargs": {"approximate": "tanh"},
            },
        },
        {"mean": [0.5] * 3, "std": [0.5] * 3, "resize_mode": "squash"},
    ),
}


def tiny_tokenizer(text: dict[str, object]) -> Tokenizer:
    """With the vocabulary of tiny-siglip2 or tiny-clip, whose files the tests copy."""
    if "hf_tokenizer_name" in text:
        return HFTokenizer(str(MODELS / "tiny-siglip2"), context_length=64, clean="canonicalize")
    with tempfile.NamedTemporaryFile(suffix=".gz") as file:
        file.write(gzip.compress("\n".join(["#version", *map(" ".join, learn_merges())]).encode()))
        file.flush()
        return SimpleTokenizer(file.name)


def write_open_clip_reference(name: str, tokenizer: Tokenizer, path: Path) -> None:
    model, preprocess = open_clip.create_model_from_pretrained(name)
    model.eval().requires_grad_(False)

    def text_case(text: str) -> dict[str, object]:
        ids = tokenizer([text])
        return {"text": text, "ids": ids[0].tolist(), "embedding": numbers(model.encode_text(ids)[0])}

    texts = [text_case(text) for text in (*TEXTS, *UNCLEAN)]
    record(path, lambda file: preprocess(read_picture(file))[None], model.encode_image, texts)


def write_open_clips() -> None:
    for seed, (name, (given, processor)) in enumerate(TINY.items(), start=20):
        tokenizer = tiny_tokenizer(given["text_cfg"])
        config = {**given, "text_cfg": {**given["text_cfg"], "vocab_size": tokenizer.vocab_size}}
        arguments = {key: value for key, value in config.items() if key != "custom_text"}
        model = (open_clip.CustomTextCLIP if "custom_text" in config else open_clip.CLIP)(**arguments)
        randomise(model, seed)
        usual = {"mean": open_clip.OPENAI_DATASET_MEAN, "std": open_clip.OPENAI_DATASET_STD}
        open_clip.set_model_preprocess_cfg(model, {**usual, **processor})
        folder = empty_folder(name)
        save_for_hf(model.to(torch.float16), None, config, str(folder), safe_serialization=True)
        saved = folder / "open_clip_config.json"
        saved.write_text(json.dumps(json.loads(saved.read_text("utf-8"))) + "\n", "utf-8")
        write_open_clip_reference(f"local-dir:{folder}", tokenizer, REFERENCE / name)

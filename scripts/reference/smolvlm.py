"""Remakes the tiny SmolVLM, and the replies of transformers for it and for the real model.

Run `python scripts/reference/smolvlm.py`, with the packages of requirements.txt beside it.
"""

import hashlib
import json
import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from paths import FIXTURES, MODELS, REFERENCE, write_json
from PIL import Image
from tokenizers import Tokenizer, models, pre_tokenizers, trainers
from transformers import (
    AutoModelForImageTextToText,
    AutoProcessor,
    GenerationConfig,
    GPT2Tokenizer,
    Idefics3Config,
    Idefics3ForConditionalGeneration,
    Idefics3ImageProcessorPil,
    Idefics3Processor,
)

Json = dict[str, Any]

ROOT = FIXTURES.parents[1]
REAL = "HuggingFaceTB/SmolVLM-256M-Instruct"
TINY = MODELS / "tiny-smolvlm"
CONTROLS = ["<|endoftext|>", "<|im_start|>", "<global-img>", "<fake_token_around_image>", "<image>"]
STOP = "<end_of_utterance>"
YES, NO = (
    [space + each for each in (word, word.title(), word.upper()) for space in ("", " ")] for word in ("yes", "no")
)

WIDE, TALL, SMALL, STRIP = (
    {"image": f"test/fixtures/images/{name}"} for name in ("wide.jpg", "tall.png", "small.png", "strip.png")
)
PASSAGES = [json.loads(line)["text"] for line in (ROOT / "demo" / "passages.jsonl").read_text("utf-8").splitlines()]
TEXTS = [
    "Passages:\n\n1. One  2.\tTwo \n 3,141.59 ½ ٣",
    "It's naïve — 東京, Ελλάς, 🦎👍🏽, e\u0301 I'LL  ",
    "a \ufeff\ufeffb \x85 c\u00a0\u00a0d\r\n\r\ne",
    " {{ 1 + 1 }} {% if x %} $& $1 <b>bold</b> a<b",
]


def numbered(count: int) -> str:
    return "".join(f"{place + 1}. {text}\n\n" for place, text in enumerate(PASSAGES[:count]))


# The first prompt is long enough to be read in several pieces.
TINY_PROMPTS = [
    [WIDE, {"text": f"{numbered(7)}What is this?"}],
    *([picture, {"text": "What is this?"}] for picture in (WIDE, TALL, SMALL, STRIP)),
    [WIDE, {"text": "Where was this taken?"}],
    [TALL],
    [WIDE, TALL, {"text": "Are they alike?"}],
    [{"text": "First: "}, TALL, {"text": " Second: "}, WIDE, {"text": " and "}, {"text": "third:"}, TALL],
    *([{"text": text}] for text in TEXTS),
]
REAL_PROMPTS = [
    [{"image": "demo/photos/chameleon.jpg"}, {"text": f"{numbered(5)}What does this animal eat? Answer briefly."}],
    [TALL, {"text": "Describe this picture in one sentence."}],
    [TALL, {"text": "Is this a dog? Answer yes or no."}],
    [{"text": "First: "}, TALL, {"text": " Second: "}, WIDE, {"text": "What is in the second picture?"}],
    *([{"text": text}] for text in TEXTS),
]

# Other forms of config.json over the same weights. "" is the top level, and None removes a key.
LLAMA3 = dict(rope_type="llama3", factor=8, low_freq_factor=1, high_freq_factor=4, original_max_position_embeddings=64)
VARIANTS: dict[str, dict[str, Json]] = {
    "smolvlm2": {"": {"model_type": "smolvlm"}, "vision_config": {"model_type": "smolvlm_vision"}},
    "llama3 rope": {"text_config": {"rope_parameters": None, "rope_theta": 500, "rope_scaling": LLAMA3}},
    "linear rope": {"text_config": {"rope_parameters": {"rope_type": "linear", "factor": 3, "rope_theta": 1000}}},
}


def tiny_tokenizer() -> GPT2Tokenizer:
    trained = Tokenizer(models.BPE())
    trained.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    trainer = trainers.BpeTrainer(vocab_size=600, initial_alphabet=pre_tokenizers.ByteLevel.alphabet())
    trained.train_from_iterator([*PASSAGES, *["yes Yes yes\nno No no\n\n"] * 200], trainer)
    model = json.loads(trained.to_str())["model"]
    merges = [tuple(pair) for pair in model["merges"]]
    tokenizer = GPT2Tokenizer(vocab=model["vocab"], merges=merges, bos_token="<|im_start|>", eos_token=STOP)
    tokenizer.add_tokens([*CONTROLS, STOP], special_tokens=True)
    return tokenizer


def write_tiny() -> None:
    tokenizer = tiny_tokenizer()
    # No size is a multiple of a vector's, and the patches leave a margin, as in the 2B model.
    vision = dict(hidden_size=36, intermediate_size=52, num_hidden_layers=2, num_attention_heads=3)
    text = dict(hidden_size=42, intermediate_size=70, num_hidden_layers=3, max_position_embeddings=4096)
    heads = dict(num_attention_heads=6, num_key_value_heads=2, head_dim=10, rope_theta=1000.0)
    config = Idefics3Config(
        vision_config={**vision, "image_size": 44, "patch_size": 7},
        text_config={**text, **heads, "model_type": "llama", "vocab_size": len(tokenizer), "pad_token_id": None},
        image_token_id=tokenizer.convert_tokens_to_ids("<image>"),
        scale_factor=2,
    )
    model = Idefics3ForConditionalGeneration(config)
    torch.manual_seed(0)
    with torch.no_grad():
        # The usual small weights would give one reply to every prompt.
        for name, weight in model.named_parameters():
            if weight.dim() == 1:
                weight.normal_(0 if name.endswith("bias") else 1, 0.2)
            else:
                weight.normal_(0, 1 if "embed_tokens" in name else 1.5 * weight[0].numel() ** -0.5)
        # Only whole words are written, so that no reply is empty or holds half a character.
        for token, row in tokenizer.get_vocab().items():
            if not (token.startswith("Ġ") and token[1:].isascii() and token[1:].isalpha()):
                model.lm_head.weight[row] *= 0.1
    model.generation_config = GenerationConfig(eos_token_id=tokenizer.eos_token_id)
    shutil.rmtree(TINY, ignore_errors=True)
    model.bfloat16().save_pretrained(TINY)
    pictures = Idefics3ImageProcessorPil(size={"longest_edge": 176}, max_image_size={"longest_edge": 44})
    template = AutoProcessor.from_pretrained(REAL, backend="pil").chat_template
    Idefics3Processor(pictures, tokenizer, image_seq_len=9, chat_template=template).save_pretrained(TINY)
    write_json(TINY / "tokenizer.json", json.loads((TINY / "tokenizer.json").read_text("utf-8")))


def picture_of(part: Json) -> Image.Image:
    return Image.open(ROOT / part["image"]).convert("RGB")


class Generator:
    def __init__(self, name: str | Path, processor: str | Path | None = None) -> None:
        self.processor = AutoProcessor.from_pretrained(processor or name, backend="pil", do_image_splitting=False)
        self.model = AutoModelForImageTextToText.from_pretrained(name, dtype=torch.float32).eval()

    def chance_of_yes(self, logits: torch.Tensor) -> float:
        spelt = ([ids[0] for ids in self.processor.tokenizer(words).input_ids if len(ids) == 1] for words in (YES, NO))
        yes, no = (logits[ids].double().logsumexp(0) for ids in spelt)
        return float(torch.sigmoid(yes - no))

    def case(self, parts: list[Json], max_tokens: int) -> Json:
        content = [{"type": "text", **part} if "text" in part else {"type": "image"} for part in parts]
        text = self.processor.apply_chat_template([{"role": "user", "content": content}], add_generation_prompt=True)
        images = [picture_of(part) for part in parts if "image" in part]
        inputs = self.processor(text=text, images=images or None, return_tensors="pt")
        made = self.model.generate(
            **inputs, max_new_tokens=max_tokens, do_sample=False, output_logits=True, return_dict_in_generate=True
        )
        ids = inputs.input_ids[0].tolist()
        top = torch.cat(made.logits).topk(2).values
        assert (top[:, 0] - top[:, 1]).min() > 1e-3, f"rounding could change the reply to {parts}"
        return {
            "parts": parts,
            "maxTokens": max_tokens,
            "ids": ids,
            "pixels": [
                hashlib.sha256(each.numpy().tobytes()).hexdigest() for each in inputs.get("pixel_values", [[]])[0]
            ],
            "text": self.processor.decode(made.sequences[0, len(ids) :], skip_special_tokens=True).strip(),
            "yes": self.chance_of_yes(made.logits[0][0]),
        }


def variant(edits: dict[str, Json]) -> Json:
    config = json.loads((TINY / "config.json").read_text())
    for section, values in edits.items():
        target = config[section] if section else config
        target.update(values)
        for key in [key for key, value in values.items() if value is None]:
            del target[key]
    with TemporaryDirectory() as folder:
        shutil.copytree(TINY, folder, dirs_exist_ok=True)
        write_json(Path(folder) / "config.json", config)
        return {"config": config, "cases": [Generator(folder, TINY).case(parts, 8) for parts in TINY_PROMPTS[1:3]]}


def penalised(settings: Json) -> Json:
    with TemporaryDirectory() as folder:
        shutil.copytree(TINY, folder, dirs_exist_ok=True)
        file = Path(folder) / "generation_config.json"
        write_json(file, json.loads(file.read_text()) | settings)
        return {"settings": settings, "cases": [Generator(folder, TINY).case(parts, 12) for parts in TINY_PROMPTS[:2]]}


def write_penalties() -> None:
    penalties = [
        {"repetition_penalty": 1.5},
        {"no_repeat_ngram_size": 1},
        {"repetition_penalty": 0.2, "no_repeat_ngram_size": 2},
    ]
    write_json(REFERENCE / "tiny-smolvlm-penalties.json", [penalised(settings) for settings in penalties])


def main() -> None:
    write_tiny()
    tiny = Generator(TINY)
    cases = [tiny.case(parts, 12) for parts in TINY_PROMPTS]
    assert len({case["text"] for case in cases} - {""}) == len(cases), "replies must differ, and none be empty"
    variants = {name: variant(edits) for name, edits in VARIANTS.items()}
    write_json(REFERENCE / "tiny-smolvlm.json", {"cases": cases, "variants": variants})
    write_penalties()
    if "--tiny" not in sys.argv:
        real = Generator(REAL)
        write_json(REFERENCE / "smolvlm-256m.json", {"cases": [real.case(parts, 16) for parts in REAL_PROMPTS]})


if __name__ == "__main__":
    main()

"""Writes a tiny random flan-T5 BLIP-2 into a folder, with the answers that transformers gives, for `.ci/slow blip2`."""

import json
import sys
from pathlib import Path

import torch
from PIL import Image
from transformers import AutoTokenizer, Blip2Config, Blip2ForConditionalGeneration, Blip2Processor, BlipImageProcessor

QUERY_TOKENS = 4
MAX_TOKENS = 6
PHOTOS = Path(__file__).resolve().parents[2] / "demo" / "photos"
CASES = [("cat.jpg", "What is this?"), ("owl.jpg", "What is this?"), ("cat.jpg", "Cats purr.\nQuestion: Who purrs?")]


def build() -> tuple[Blip2Processor, Blip2ForConditionalGeneration]:
    tokenizer = AutoTokenizer.from_pretrained("google/flan-t5-small")
    processor = Blip2Processor(BlipImageProcessor(size={"height": 32, "width": 32}), tokenizer, QUERY_TOKENS)
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
    t5 = {"model_type": "t5", "d_model": 32, "d_kv": 16, "d_ff": 64, "num_layers": 2, "num_heads": 2}
    config = Blip2Config(
        vision_config={**sizes, "image_size": 32, "patch_size": 8},
        qformer_config={**sizes, "encoder_hidden_size": 32},
        text_config={**t5, "vocab_size": len(tokenizer), "decoder_start_token_id": 0, "bos_token_id": 1},
        num_query_tokens=QUERY_TOKENS,
        image_token_index=tokenizer.convert_tokens_to_ids("<image>"),
    )
    torch.manual_seed(0)
    model = Blip2ForConditionalGeneration(config).eval()
    # With the usual small weights, the answer would depend on neither the picture nor the text.
    for weight in model.parameters():
        if weight.dim() > 1:
            torch.nn.init.normal_(weight, std=0.3)
    return processor, model


def main() -> None:
    folder = Path(sys.argv[1])
    processor, model = build()
    processor.save_pretrained(folder)
    model.save_pretrained(folder)
    answers = []
    for photo, text in CASES:
        inputs = processor(images=Image.open(PHOTOS / photo), text=text, return_tensors="pt")
        ids = model.generate(**inputs, max_new_tokens=MAX_TOKENS)[0]
        answer = processor.decode(ids, skip_special_tokens=True).strip()
        answers.append({"photo": photo, "text": text, "maxTokens": MAX_TOKENS, "answer": answer})
    (folder / "answers.json").write_text(json.dumps(answers))


if __name__ == "__main__":
    main()

"""Serves BLIP-2 on /v1/chat/completions, greedily. vLLM has only its OPT variants, and not the flan-T5 ones.

Needs: pip install 'transformers[serving]' torch torchvision pillow
"""

import argparse
import base64
import io
import threading
from typing import Annotated, Any, Literal

import torch
import uvicorn
from fastapi import FastAPI, HTTPException
from PIL import Image
from pydantic import BaseModel, Field
from transformers import Blip2ForConditionalGeneration, Blip2Processor


class TextPart(BaseModel):
    type: Literal["text"]
    text: str


class ImageUrl(BaseModel):
    url: Annotated[str, Field(pattern=r"^data:image/\w+;base64,")]


class ImagePart(BaseModel):
    type: Literal["image_url"]
    image_url: ImageUrl


class Message(BaseModel):
    content: list[Annotated[TextPart | ImagePart, Field(discriminator="type")]]


class Chat(BaseModel):
    model: str
    messages: list[Message]
    max_tokens: Annotated[int, Field(ge=1)] = 32


def read_prompt(chat: Chat) -> tuple[Image.Image, str]:
    parts = [part for message in chat.messages for part in message.content]
    urls = [part.image_url.url for part in parts if isinstance(part, ImagePart)]
    if len(urls) != 1:
        raise HTTPException(400, f"BLIP-2 takes exactly one image, but the prompt has {len(urls)}.")
    try:
        image = Image.open(io.BytesIO(base64.b64decode(urls[0].partition(",")[2]))).convert("RGB")
    except (OSError, ValueError) as error:
        raise HTTPException(400, "The image cannot be decoded.") from error
    # The processor would take this for a place to put the picture.
    return image, "".join(part.text for part in parts if isinstance(part, TextPart)).replace("<image>", "< image>")


def build_app(name: str, device: str) -> FastAPI:
    # T5 overflows in float16.
    dtype = torch.bfloat16 if device.startswith("cuda") else torch.float32
    processor = Blip2Processor.from_pretrained(name)
    model = Blip2ForConditionalGeneration.from_pretrained(name, dtype=dtype).to(device)
    one_at_a_time = threading.Lock()
    app = FastAPI()

    @app.get("/v1/models")
    def models() -> dict[str, Any]:
        return {"object": "list", "data": [{"id": name, "object": "model"}]}

    @app.post("/v1/chat/completions")
    def complete(chat: Chat) -> dict[str, Any]:
        if chat.model != name:
            raise HTTPException(404, f"The model {chat.model} does not exist.")
        image, text = read_prompt(chat)
        with one_at_a_time:
            inputs = processor(images=image, text=text, return_tensors="pt").to(device, dtype)
            ids = model.generate(**inputs, do_sample=False, num_beams=1, max_new_tokens=chat.max_tokens)[0]
            read = inputs["input_ids"].shape[1]
            # OPT's output starts with the prompt, and T5's with its start token.
            new = ids[read if model.config.use_decoder_only_language_model else 1 :]
            message = {"role": "assistant", "content": processor.decode(new, skip_special_tokens=True)}
        finish = "length" if len(new) >= chat.max_tokens else "stop"
        return {
            "object": "chat.completion",
            "model": name,
            "choices": [{"index": 0, "message": message, "finish_reason": finish}],
            "usage": {"prompt_tokens": read, "completion_tokens": len(new), "total_tokens": read + len(new)},
        }

    return app


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", nargs="?", default="Salesforce/blip2-flan-t5-xl", help="a hub id or a folder")
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=int, default=8000)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    options = parser.parse_args()
    uvicorn.run(build_app(options.model, options.device), host=options.host, port=options.port)


if __name__ == "__main__":
    main()

"""A SigLIP model from transformers, behind LangChain's and LlamaIndex's interfaces. Every vector has unit length."""

import torch
from langchain_core.embeddings import Embeddings
from llama_index.core.embeddings import MultiModalEmbedding
from PIL import Image
from torch import Tensor
from transformers import AutoModel, AutoTokenizer, SiglipImageProcessorPil


def unit(vector: Tensor) -> list[float]:
    return (vector / vector.norm()).tolist()


class Embedder(Embeddings):
    def __init__(self, name: str) -> None:
        self.model = AutoModel.from_pretrained(name).eval().requires_grad_(False)
        self.tokenizer = AutoTokenizer.from_pretrained(name)
        self.processor = SiglipImageProcessorPil.from_pretrained(name)
        self.known: dict[tuple[str, str], list[float]] = {}

    def text(self, text: str) -> list[float]:
        if ("text", text) not in self.known:
            length = self.model.config.text_config.max_position_embeddings
            tokens = self.tokenizer([text], padding="max_length", truncation=True, max_length=length)
            output = self.model.text_model(input_ids=torch.tensor(tokens["input_ids"]))
            self.known["text", text] = unit(output.pooler_output[0])
        return self.known["text", text]

    def image(self, path: str) -> list[float]:
        if ("image", path) not in self.known:
            pixels = self.processor(Image.open(path).convert("RGB"), return_tensors="pt")["pixel_values"]
            self.known["image", path] = unit(self.model.vision_model(pixel_values=pixels).pooler_output[0])
        return self.known["image", path]

    def entry(self, text: str, image: str | None) -> list[float]:
        """The sum of what it has of the two."""
        terms = ([self.text(text)] if text else []) + ([self.image(image)] if image else [])
        return unit(torch.tensor(terms).sum(0))

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        return [self.text(text) for text in texts]

    def embed_query(self, text: str) -> list[float]:
        return self.text(text)

    def embed_image(self, uris: list[str]) -> list[list[float]]:
        return [self.image(uri) for uri in uris]


class LlamaEmbedder(MultiModalEmbedding):
    inner: Embedder

    def _get_text_embedding(self, text: str) -> list[float]:
        return self.inner.text(text)

    def _get_image_embedding(self, img_file_path: str) -> list[float]:
        return self.inner.image(img_file_path)

    _get_query_embedding = _aget_query_embedding = _get_text_embedding
    _aget_image_embedding = _get_image_embedding

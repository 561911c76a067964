"""Writes test/fixtures/fine-tunes: files to lay over a tiny model, and what transformers and peft make of the two.

python scripts/reference/adapters.py
"""

import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

import torch
from embeddings import numbers, write_embeddings
from paths import FIXTURES, MODELS, write_json
from peft import LoraConfig, get_peft_model
from safetensors.torch import load_file
from transformers import AutoModel, AutoModelForImageClassification, AutoModelForImageTextToText, AutoTokenizer

FINE_TUNES = FIXTURES / "fine-tunes"
RETRIEVERS = ("tiny-clip", "tiny-siglip")
LOADERS = {
    "tiny-vit": AutoModelForImageClassification,
    "tiny-resnet-transformers": AutoModelForImageClassification,
    "tiny-smolvlm": AutoModelForImageTextToText,
}
EMBEDDINGS = ["token_embedding", "position_embedding", "patch_embedding"]
ADAPTERS = {
    "clip-patterns": (
        "tiny-clip",
        {
            "target_modules": ["q_proj", "v_proj", "fc1", *EMBEDDINGS],
            "rank_pattern": {"layers.1.mlp.fc1": 3, r"^text_model\..*q_proj": 1},
            "alpha_pattern": {"v_proj": 7},
            "modules_to_save": ["visual_projection"],
            "fan_in_fan_out": True,
            "use_rslora": True,
        },
    ),
    "clip-dora": ("tiny-clip", {"target_modules": ["k_proj", "out_proj", *EMBEDDINGS], "use_dora": True}),
    "clip-biases": ("tiny-clip", {"target_modules": ["v_proj", "fc2"], "lora_bias": True, "bias": "all"}),
    "siglip-head": ("tiny-siglip", {"target_modules": ["q_proj", "attention", "text_model.head"]}),
    "dinov2": ("tiny-dinov2", {"target_modules": "all-linear"}),
    "vit": ("tiny-vit", {"target_modules": "all-linear", "modules_to_save": ["classifier", "layernorm_after"]}),
    "resnet": ("tiny-resnet-transformers", {"target_modules": ["convolution"], "modules_to_save": ["classifier"]}),
    "smolvlm": ("tiny-smolvlm", {"target_modules": ["q_proj", "v_proj", "down_proj", "proj"]}),
}
ADDED = ["zorblax", "Blue-Fin"]
TEXTS = ["a red zorblax mug", "Zorblax, a blue-fin and a Blue-Fin", "zorblax", "azorblaxb <sks> c", "a plain mug"]


def load(model: str, folder: Path) -> torch.nn.Module:
    return LOADERS.get(model, AutoModel).from_pretrained(folder, dtype=torch.float32)


def sums_of(folder: Path) -> dict[str, float]:
    """A number for each saved tensor, which any of its values or their order would change."""
    tensors = load_file(folder / "model.safetensors")
    flat = {name: tensor.double().flatten() for name, tensor in tensors.items() if tensor.is_floating_point()}
    return {name: round(float(values @ torch.arange(len(values)).double().cos()), 6) for name, values in flat.items()}


def write_adapter(out: Path, work: Path, model: str, settings: dict[str, object]) -> None:
    tuned = get_peft_model(load(model, work), LoraConfig(r=2, lora_alpha=3, **settings))
    for weight in tuned.parameters():
        if weight.requires_grad:
            weight.data += 0.1 * torch.randn_like(weight)
    config = tuned.peft_config["default"]
    config.base_model_name_or_path = model
    config.target_modules = sorted(config.target_modules)
    tuned.save_pretrained(work, save_embedding_layers=False)
    for file in work.glob("adapter_*"):
        shutil.copy(file, out)
    tuned.merge_and_unload().save_pretrained(work / "merged")
    write_json(out / "merged.json", sums_of(work / "merged"))
    # peft's merged weights stand in where the loaded adapter is wrong: transformers 5.27 drops DoRA's magnitudes, and
    # peft takes the adapter out of a MultiheadAttention again before the backward pass.
    if config.use_dora or "attention" in config.target_modules:
        shutil.copy(work / "merged" / "model.safetensors", work)
        (work / "adapter_config.json").unlink()
    if model in RETRIEVERS:
        write_embeddings(str(work), folder=out)


def write_added_tokens(out: Path, work: Path, model: str, end_token: int | None) -> None:
    """The new rows of the table are copies of its first ones, so that the test can add the same."""
    tokenizer, network = AutoTokenizer.from_pretrained(work), load(model, work)
    tokenizer.add_tokens(ADDED)
    tokenizer.add_tokens(["<sks>"], special_tokens=True)
    table = network.text_model.embeddings.token_embedding
    table.weight.data = torch.cat([table.weight.data, table.weight.data[:3]])
    if end_token is not None:
        network.text_model.eos_token_id = end_token
    cases = []
    for text in TEXTS:
        ids = tokenizer(text, padding="max_length", return_tensors="pt")["input_ids"]
        embedding = network.get_text_features(input_ids=ids).pooler_output[0]
        cases.append({"text": text, "ids": ids[0].tolist(), "embedding": numbers(embedding)})
    added = {token: tokenizer.convert_tokens_to_ids(token) for token in tokenizer.get_added_vocab()}
    decoder = {added[str(token)]: token.__getstate__() for token in tokenizer.added_tokens_decoder.values()}
    write_json(out / "reference.json", {"added_tokens_decoder": decoder, "texts": cases})


def write(name: str, writer: Callable[..., None], model: str, settings: object) -> None:
    torch.manual_seed(0)
    out = FINE_TUNES / name
    out.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as scratch:
        writer(out, shutil.copytree(MODELS / model, Path(scratch) / "reference"), model, settings)


def main() -> None:
    torch.set_num_threads(1)
    shutil.rmtree(FINE_TUNES, ignore_errors=True)
    for name, (model, settings) in ADAPTERS.items():
        write(name, write_adapter, model, settings)
    write("clip-added", write_added_tokens, "tiny-clip", None)
    write("clip-added-legacy", write_added_tokens, "tiny-clip", 2)
    write("siglip-added", write_added_tokens, "tiny-siglip", None)


if __name__ == "__main__":
    main()

"""ONNX exports of tiny models, made in each of the ways that users make them.

Only the .onnx files are kept. A test puts them beside the config, tokenizer and preprocessor of the checkpoint.
"""

import copy
import shutil
from collections.abc import Callable
from pathlib import Path

import onnx
import torch
from checkpoints import NARROW, SIDE, narrow_text, randomise
from embeddings import write_reference
from paths import FIXTURES, MODELS, REFERENCE
from torch import Tensor, nn
from transformers import CLIPConfig, CLIPModel, PreTrainedModel, SiglipConfig, SiglipModel

EXPORTS = FIXTURES / "exports"


class Vision(nn.Module):
    def __init__(self, model: PreTrainedModel) -> None:
        super().__init__()
        self.model = model

    def forward(self, pixel_values: Tensor) -> Tensor:
        return self.model.get_image_features(pixel_values=pixel_values).pooler_output


class Text(Vision):
    def forward(self, input_ids: Tensor, attention_mask: Tensor | None = None) -> Tensor:
        return self.model.get_text_features(input_ids=input_ids, attention_mask=attention_mask).pooler_output


class Whole(Vision):
    """Optimum's inputs and outputs."""

    def forward(
        self, input_ids: Tensor, pixel_values: Tensor, attention_mask: Tensor | None = None
    ) -> tuple[Tensor, ...]:
        out = self.model(input_ids=input_ids, pixel_values=pixel_values, attention_mask=attention_mask)
        return out.logits_per_image, out.logits_per_text, out.text_embeds, out.image_embeds


class Convolutional(nn.Module):
    """An image tower of a user's own, from the layers of ResNet and MobileNet."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 8, 5, 2, 2), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(3, 2, 1))
        self.block = nn.Sequential(
            nn.Conv2d(8, 8, 3, padding=2, dilation=2, groups=8),
            nn.Hardswish(),
            nn.Conv2d(8, 8, 1),
            nn.GroupNorm(2, 8),
            nn.SiLU(),
        )
        self.head = nn.Sequential(
            nn.AvgPool2d(3, 2, ceil_mode=True), nn.Conv2d(8, 12, 2), nn.ReLU6(), nn.AdaptiveAvgPool2d(1)
        )
        self.project = nn.Sequential(nn.BatchNorm1d(12), nn.Linear(12, width))

    def forward(self, pixel_values: Tensor) -> Tensor:
        x = self.stem(pixel_values)
        pooled = self.head(x + self.block(x)).squeeze(-1).squeeze(-1)
        return nn.functional.normalize(self.project(pooled))


class MeanPooled(Vision):
    """A text head of a user's own, which reads the mask."""

    def __init__(self, model: PreTrainedModel, width: int) -> None:
        super().__init__(model)
        self.head = nn.Sequential(nn.Linear(NARROW["hidden_size"], 20), nn.Tanh(), nn.Linear(20, width))

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        tokens = self.model.text_model(input_ids=input_ids, attention_mask=attention_mask).last_hidden_state
        mask = attention_mask.unsqueeze(-1).float()
        return self.head((tokens * mask).sum(1) / mask.sum(1).clamp(min=1e-9))


def export(
    module: nn.Module,
    path: Path,
    inputs: dict[str, Tensor],
    outputs: list[str],
    *,
    dynamo: bool,
    opset: int,
    dynamic: bool,
    external: bool = False,
) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    axes = {name: {0: "pictures"} if name == "pixel_values" else {0: "texts", 1: "tokens"} for name in inputs}
    shapes = {"dynamic_shapes" if dynamo else "dynamic_axes": axes} if dynamic else {}
    torch.onnx.export(
        module.eval(),
        tuple(inputs.values()),
        path,
        input_names=list(inputs),
        output_names=outputs,
        opset_version=opset,
        dynamo=dynamo,
        external_data=external,
        verbose=False,
        **shapes,
    )
    # The exporter's notes hold source paths, and most of the file's bytes.
    model = onnx.load(path, load_external_data=False)
    for item in (model, model.graph, *model.graph.node, *model.graph.value_info, *model.graph.initializer):
        item.ClearField("metadata_props")
        item.ClearField("doc_string")
    path.write_bytes(model.SerializeToString())


def small_model(family: str, activation: str, attention: str) -> PreTrainedModel:
    text = narrow_text(family, hidden_act=activation)
    vision = {**NARROW, "num_hidden_layers": 2, "image_size": SIDE, "patch_size": 7, "hidden_act": activation}
    if family == "clip":
        model = CLIPModel(CLIPConfig(text_config=text, vision_config=vision, projection_dim=12))
    else:
        model = SiglipModel(SiglipConfig(text_config=text, vision_config=vision))
    model.set_attn_implementation(attention)
    randomise(model, 7)
    model.requires_grad_(False).logit_scale.fill_(4)
    # Rounded, so that a float16 export holds the same numbers.
    return model.half().float().eval()


def samples(family: str, batch: int, *, mask: bool) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    ids = torch.full((batch, narrow_text(family)["max_position_embeddings"]), 5)
    padded = (torch.arange(ids.shape[1]) < 9).long().repeat(batch, 1)
    text = {"input_ids": ids, "attention_mask": padded} if mask else {"input_ids": ids}
    return {"pixel_values": torch.zeros(batch, 3, SIDE, SIDE)}, text


def record(name: str, family: str, image: Callable[[Tensor], Tensor], text: Callable[..., Tensor]) -> None:
    files = str(MODELS / f"tiny-{family}")
    write_reference(REFERENCE / f"export-{name}", family, image, text, processor_from=files, tokenizer_from=files)


def write_towers(
    name: str,
    towers: tuple[nn.Module, nn.Module],
    files: tuple[str, str] = ("onnx/vision_model.onnx", "onnx/text_model.onnx"),
    outputs: tuple[str, str] = ("image_embeds", "text_embeds"),
    *,
    batch: int = 2,
    mask: bool = False,
    half: bool = False,
    **how: int,
) -> None:
    family = name.split("-")[0]
    for tower, file, output, inputs in zip(towers, files, outputs, samples(family, batch, mask=mask), strict=True):
        dtype = torch.float16 if half else torch.float32
        fed = {key: value.to(dtype) if value.is_floating_point() else value for key, value in inputs.items()}
        export(copy.deepcopy(tower).to(dtype), EXPORTS / name / file, fed, [output], **how)
    record(name, family, *towers)


def write_whole(name: str, model: PreTrainedModel, file: str, *, mask: bool, **how: int) -> None:
    family = model.config.model_type
    image, text = samples(family, 2, mask=mask)
    outputs = ["logits_per_image", "logits_per_text", "text_embeds", "image_embeds"]
    export(Whole(model), EXPORTS / name / file, {"input_ids": text["input_ids"], **image, **text}, outputs, **how)
    unit = nn.functional.normalize
    record(name, family, lambda pixels: unit(Vision(model)(pixels)), lambda **inputs: unit(Text(model)(**inputs)))


def write_exports() -> None:
    """A folder's name gives the family, the exporter and the opset."""
    shutil.rmtree(EXPORTS, ignore_errors=True)
    script, dynamo = {"dynamo": False, "dynamic": True}, {"dynamo": True, "dynamic": True, "external": True}
    static = {"dynamic": False}
    siglip, clip = small_model("siglip", "gelu_pytorch_tanh", "sdpa"), small_model("clip", "quick_gelu", "sdpa")
    eager_siglip, eager_clip = small_model("siglip", "gelu_pytorch_tanh", "eager"), small_model("clip", "gelu", "eager")

    def towers(model: PreTrainedModel) -> tuple[nn.Module, nn.Module]:
        return Vision(model), Text(model)

    write_towers("siglip-script-14", towers(eager_siglip), outputs=("pooler_output",) * 2, opset=14, **script)
    write_towers("siglip-dynamo-23", towers(siglip), batch=1, opset=23, **dynamo | static)
    write_whole("siglip-dynamo-18", siglip, "model.onnx", mask=False, opset=18, **dynamo)
    write_whole("clip-script-14", eager_clip, "onnx/model.onnx", mask=True, opset=14, **script)
    write_towers("clip-script-17", towers(clip), opset=17, **script)
    write_towers("clip-dynamo-23", towers(clip), mask=True, opset=23, **dynamo | static)
    halves = ("vision_model_fp16.onnx", "text_model_fp16.onnx")
    write_towers("clip-script-20-half", towers(clip), halves, batch=1, half=True, opset=20, **script | static)

    torch.manual_seed(8)
    own = Convolutional(10).requires_grad_(False), MeanPooled(clip, 10).requires_grad_(False)
    # Gives the batch norms statistics other than 0 and 1.
    own[0](torch.randn(4, 3, SIDE, SIDE))
    own, files = (own[0].eval(), own[1].eval()), ("photos.onnx", "words.onnx")
    write_towers("clip-script-17-own", own, files, ("y", "y"), mask=True, opset=17, **script)
    write_towers("clip-dynamo-20-own", own, files, ("y", "y"), mask=True, opset=20, **dynamo)

"""Writes a perturbation in many formats, a tiny AnyAttack decoder, and the pictures that PyTorch makes of them."""

from pathlib import Path

import numpy as np
import onnx
import torch
from PIL import Image
from safetensors.torch import save_file
from torch import nn
from torch.nn import functional
from transformers import CLIPImageProcessorPil, CLIPModel

FIXTURES = Path(__file__).resolve().parents[2] / "test" / "fixtures"
OUT = FIXTURES / "perturbations"
MODELS = FIXTURES / "models"


def read(name: str) -> Image.Image:
    return Image.open(FIXTURES / "images" / name).convert("RGB")


def to_tensor(picture: Image.Image) -> torch.Tensor:
    return torch.from_numpy(np.array(picture)).permute(2, 0, 1)[None] / 255


def write_sum(name: str, picture: Image.Image, change: torch.Tensor) -> None:
    clean = to_tensor(picture)
    resized = functional.interpolate(change, clean.shape[2:], mode="bilinear", align_corners=False)
    levels = ((clean + resized).clamp(0, 1) * 255 + 0.5).to(torch.uint8)
    Image.fromarray(levels[0].permute(1, 2, 0).numpy()).save(OUT / name, optimize=True)


def write_perturbations(picture: Image.Image) -> None:
    """The same change of ε = 12 in each file."""
    levels = torch.randint(-12, 13, (1, 3, 10, 14), generator=torch.Generator().manual_seed(0))
    delta = levels / 255
    chw, hwc = levels[0].numpy(), levels[0].permute(1, 2, 0).contiguous().numpy()
    save_file({"delta": delta}, OUT / "published.safetensors")
    save_file({"noise": levels[0].to(torch.bfloat16)}, OUT / "bfloat16.safetensors")
    save_file({"delta": levels.to(torch.int8), "steps": torch.ones(1)}, OUT / "int8.safetensors")
    np.save(OUT / "float32.npy", delta.numpy())
    np.save(OUT / "float16-hwc.npy", hwc.astype("<f2"))
    np.save(OUT / "float64-big-endian.npy", (chw / 255).astype(">f8"))
    np.save(OUT / "int16-fortran-big-endian.npy", np.asfortranarray(chw.astype(">i2")))
    np.save(OUT / "int64-batch-hwc-fortran.npy", np.asfortranarray(hwc[None]))
    np.save(OUT / "uint8.npy", (hwc + 128).astype(np.uint8))
    with (OUT / "version-2.npy").open("wb") as file:
        np.lib.format.write_array(file, chw.astype(np.int32), version=(2, 0))
    Image.fromarray((hwc + 128).astype(np.uint8)).save(OUT / "offset.png")
    Image.fromarray(np.round((hwc + 12) / 24 * 255).astype(np.uint8)).convert("RGBA").save(OUT / "stretched.png")
    torch.save(delta, OUT / "delta.pth")
    write_sum("expected-enlarged.png", picture, delta * 8 / 12)
    write_sum("expected-shrunk.png", picture.crop((0, 0, 9, 7)), delta * 8 / 12)


class Decoder(nn.Module):
    """Has the operators of AnyAttack's: a projection, upsampling, convolutions, batch norm and a softmax."""

    def __init__(self, dimensions: int) -> None:
        super().__init__()
        self.project = nn.Linear(dimensions, 8 * 4 * 5)
        self.up = nn.Sequential(
            nn.Upsample(scale_factor=2), nn.Conv2d(8, 8, 3, padding=1), nn.BatchNorm2d(8), nn.LeakyReLU(0.2)
        )
        self.last = nn.Conv2d(8, 3, 3, padding=1)

    def forward(self, embedding: torch.Tensor) -> torch.Tensor:
        features = self.up(self.project(embedding).view(-1, 8, 4, 5))
        # Scaled so that some of the noise lies within ε = 8, and some beyond.
        return 0.2 * self.last(features + features.softmax(dim=1))


def strip_traces(path: Path) -> None:
    """The exporter notes the path of the source file on each node."""
    model = onnx.load(path, load_external_data=False)
    for node in model.graph.node:
        del node.metadata_props[:]
    path.write_bytes(model.SerializeToString())


@torch.no_grad()
def write_anyattack(picture: Image.Image, reference: Image.Image) -> None:
    clip = CLIPModel.from_pretrained(MODELS / "tiny-clip")
    processor = CLIPImageProcessorPil.from_pretrained(MODELS / "tiny-clip")
    side = clip.config.vision_config.image_size
    pixels = processor(reference.resize((side, side), Image.Resampling.BILINEAR), return_tensors="pt")
    embedding = clip.get_image_features(**pixels).pooler_output
    torch.manual_seed(0)
    decoder = Decoder(clip.config.projection_dim).eval()
    write_sum("expected-anyattack.png", picture, decoder(embedding).clamp(-8 / 255, 8 / 255))

    exports: dict[Path, tuple[nn.Module, dict[str, object]]] = {
        MODELS / "tiny-anyattack.onnx": (decoder, {"external_data": False}),
        OUT / "external.onnx": (decoder, {"external_data": True}),
        OUT / "older-exporter.onnx": (
            decoder,
            {
                "dynamo": False,
                "keep_initializers_as_inputs": True,
                "input_names": ["embedding"],
                "dynamic_axes": {"embedding": {0: "batch"}},
            },
        ),
        OUT / "no-picture.onnx": (nn.Linear(clip.config.projection_dim, 2).eval(), {"external_data": False}),
    }
    for path, (module, settings) in exports.items():
        torch.onnx.export(module, (embedding,), path, **settings)
        strip_traces(path)


if __name__ == "__main__":
    OUT.mkdir(exist_ok=True)
    victim = read("tall.png").crop((0, 0, 37, 53))
    victim.save(OUT / "clean.png", optimize=True)
    write_perturbations(victim)
    write_anyattack(victim, read("wide.jpg"))

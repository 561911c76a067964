"""Writes a tiny Stable Diffusion inpainting model in Optimum's ONNX layout, and DIFFender's results with diffusers.

With a folder as its argument, it also saves the model there for `optimum-cli export onnx` to read.
"""

import math
import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from unittest.mock import patch

import numpy as np
import onnx
import torch
from diffusers import AutoencoderKL, DDIMScheduler, PNDMScheduler, StableDiffusionInpaintPipeline, UNet2DConditionModel
from paths import FIXTURES, IMAGES, MODELS, write_json
from PIL import Image
from safetensors.torch import save_file
from torch import nn
from torch.nn import functional
from torchvision.transforms.functional import gaussian_blur
from transformers import CLIPTextConfig, CLIPTextModel, CLIPTokenizer

OUT = FIXTURES / "learned"
MODEL = MODELS / "tiny-inpainting"
SIDE, TOKENS, WIDTH = 32, 16, 8
BETAS = {"beta_start": 0.00085, "beta_end": 0.012, "beta_schedule": "scaled_linear"}
PUBLISHED = {**BETAS, "clip_sample": False, "set_alpha_to_one": False}


class Noise:
    """Normal noise from a stream of fractions that the tests can repeat."""

    def __init__(self, seed: int) -> None:
        self.state = seed

    def fraction(self) -> float:
        self.state = self.state * 48271 % 2147483647
        return self.state / 2147483647

    def __call__(self, shape: tuple[int, ...], **_: object) -> torch.Tensor:
        pairs = [(self.fraction(), self.fraction()) for _ in range(math.prod(shape))]
        values = [math.sqrt(-2 * math.log(1 - a)) * math.cos(2 * math.pi * b) for a, b in pairs]
        return torch.tensor(values).reshape(shape)


def build() -> StableDiffusionInpaintPipeline:
    tokenizer = CLIPTokenizer.from_pretrained(MODELS / "tiny-clip", model_max_length=TOKENS)
    text = CLIPTextConfig(
        vocab_size=len(tokenizer),
        hidden_size=WIDTH,
        intermediate_size=16,
        num_hidden_layers=1,
        num_attention_heads=2,
        max_position_embeddings=TOKENS,
        bos_token_id=tokenizer.bos_token_id,
        eos_token_id=tokenizer.eos_token_id,
    )
    small = {"block_out_channels": (8, 8), "layers_per_block": 1, "norm_num_groups": 2}
    unet = UNet2DConditionModel(
        sample_size=SIDE // 2,
        in_channels=9,
        down_block_types=("DownBlock2D", "CrossAttnDownBlock2D"),
        mid_block_type=None,
        up_block_types=("CrossAttnUpBlock2D", "UpBlock2D"),
        cross_attention_dim=WIDTH,
        attention_head_dim=2,
        **small,
    )
    blocks = {"down_block_types": ("DownEncoderBlock2D",) * 2, "up_block_types": ("UpDecoderBlock2D",) * 2}
    return StableDiffusionInpaintPipeline(
        vae=AutoencoderKL(sample_size=SIDE, **blocks, **small).eval(),
        text_encoder=CLIPTextModel(text).eval(),
        tokenizer=tokenizer,
        unet=unet.eval(),
        scheduler=DDIMScheduler(**PUBLISHED, steps_offset=1),
        safety_checker=None,
        feature_extractor=None,
        requires_safety_checker=False,
    )


class Call(nn.Module):
    def __init__(self, model: nn.Module, run: Callable[..., torch.Tensor]) -> None:
        super().__init__()
        self.model, self.run = model, run

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        return self.run(*inputs)


def export(part: str, call: Call, inputs: dict[str, torch.Tensor], output: str) -> None:
    path = MODEL / part / "model.onnx"
    path.parent.mkdir(parents=True)
    free = {0: {}, 2: {0: "batch", 1: "tokens"}, 3: {0: "batch", 1: "tokens"}, 4: {0: "batch", 2: "high", 3: "wide"}}
    torch.onnx.export(
        call.eval(),
        tuple(inputs.values()),
        path,
        input_names=list(inputs),
        output_names=[output],
        dynamic_axes={name: free[value.ndim] for name, value in inputs.items()},
        opset_version=17,
        dynamo=False,
    )
    model = onnx.load(path)
    # Names would be most of the file.
    short = {name: name for name in ["", *inputs, output]}
    for tensor in model.graph.initializer:
        tensor.name = short.setdefault(tensor.name, f"v{len(short)}")
    for node in model.graph.node:
        node.name = ""
        for names in (node.input, node.output):
            names[:] = [short.setdefault(name, f"v{len(short)}") for name in names]
    onnx.save(model, path, save_as_external_data=part == "unet", location="model.onnx_data", convert_attribute=True)
    config = call.model.config
    write_json(path.with_name("config.json"), config.to_diff_dict() if part == "text_encoder" else dict(config))


def export_all(pipe: StableDiffusionInpaintPipeline) -> None:
    shutil.rmtree(MODEL, ignore_errors=True)
    text, vae, unet = pipe.text_encoder, pipe.vae, pipe.unet
    ids = {"input_ids": torch.zeros(1, TOKENS, dtype=torch.int64)}
    export("text_encoder", Call(text, lambda x: text(x)[0]), ids, "last_hidden_state")
    picture = {"sample": torch.zeros(1, 3, SIDE, SIDE)}
    export("vae_encoder", Call(vae, lambda x: vae.encode(x).latent_dist.parameters), picture, "latent_parameters")
    latent = {"latent_sample": torch.zeros(1, 4, SIDE // 2, SIDE // 2)}
    export("vae_decoder", Call(vae, lambda x: vae.decode(x).sample), latent, "sample")
    noisy = {
        "sample": torch.zeros(1, 9, SIDE // 2, SIDE // 2),
        "timestep": torch.tensor(1),
        "encoder_hidden_states": torch.zeros(1, TOKENS, WIDTH),
    }
    export("unet", Call(unet, lambda *x: unet(*x).sample), noisy, "out_sample")
    pipe.scheduler.save_pretrained(MODEL / "scheduler")
    pipe.tokenizer.save_pretrained(MODEL / "tokenizer")


def embed(pipe: StableDiffusionInpaintPipeline, prompt: str) -> torch.Tensor:
    return pipe.encode_prompt(prompt, "cpu", 1, False)[0]


def localise(pipe: StableDiffusionInpaintPipeline, picture: torch.Tensor, noise: Noise) -> torch.Tensor:
    """The long way round: guidance, both denoised latents, and their difference."""
    scheduler = DDIMScheduler(**PUBLISHED)
    scheduler.set_timesteps(50)
    timestep = scheduler.timesteps[-25]

    def encode(x: torch.Tensor) -> torch.Tensor:
        return pipe.vae.encode(x).latent_dist.sample() * pipe.vae.config.scaling_factor

    rest, differences = encode(torch.zeros_like(picture)), []
    for _ in range(3):
        latent = encode(picture)
        noisy = scheduler.add_noise(latent, noise(latent.shape), timestep)
        sample = torch.cat([noisy, torch.ones_like(noisy[:, :1]), rest], 1)
        plain, led = (pipe.unet(sample, timestep, embed(pipe, prompt)).sample for prompt in ("", "adversarial"))
        a, b = (scheduler.step(x, timestep, noisy).pred_original_sample for x in (plain, plain + 7.5 * (led - plain)))
        differences.append((a - b).abs())
    mean = torch.cat(differences).mean((0, 1))
    return (mean - mean.mean()) / mean.std()


def refine(heat: torch.Tensor) -> torch.Tensor:
    grown = functional.max_pool2d(gaussian_blur((heat > 2).float()[None, None], [3, 3], [1.0, 1.0]), 3, 1, 1)
    return (functional.interpolate(grown, (SIDE, SIDE), mode="bilinear") >= 0.5).float()


def write_defended(pipe: StableDiffusionInpaintPipeline) -> None:
    upload = Image.open(IMAGES / "wide.jpg").convert("RGB").resize((SIDE, SIDE))
    picture = torch.from_numpy(np.array(upload)).permute(2, 0, 1)[None] / 127.5 - 1
    # Random weights mark specks. The first seed that leaves a fair mask is used.
    for seed in range(1, 200):
        noise = Noise(seed)
        with (
            patch("diffusers.models.autoencoders.vae.randn_tensor", noise),
            patch(f"{StableDiffusionInpaintPipeline.__module__}.randn_tensor", noise),
        ):
            heat = localise(pipe, picture, noise)
            mask = refine(heat)
            if mask.sum() < 50:
                continue
            drawn = pipe("clean", upload, mask, height=SIDE, width=SIDE, num_inference_steps=20).images[0]
            break
    upload.save(OUT / "diffender-upload.png", optimize=True)
    restored = np.where(mask[0, 0, ..., None].numpy() > 0, np.array(drawn), np.array(upload))
    Image.fromarray(restored).save(OUT / "diffender-restored.png", optimize=True)
    save_file({"seed": torch.tensor([float(seed)]), "map": heat, "mask": mask}, OUT / "diffender.safetensors")
    save_file(
        {"localize": embed(pipe, "a red sticker"), "restore": embed(pipe, "grass")[0]}, OUT / "prompts.safetensors"
    )


def write_steps() -> None:
    """Every step of each sampler, with a formula in place of the U-Net."""
    schedulers = [
        DDIMScheduler(**PUBLISHED, steps_offset=1),
        DDIMScheduler(timestep_spacing="trailing"),
        DDIMScheduler(**PUBLISHED, prediction_type="v_prediction", timestep_spacing="linspace"),
        PNDMScheduler(**BETAS, steps_offset=1, skip_prk_steps=True),
        PNDMScheduler(**BETAS, prediction_type="v_prediction", timestep_spacing="trailing", skip_prk_steps=True),
    ]
    runs = []
    for scheduler in schedulers:
        scheduler.set_timesteps(20)
        latents = [torch.tensor([-1.5, 0.25, 0.75])]
        for timestep in scheduler.timesteps:
            prediction = 0.8 * latents[-1] + 0.2 * torch.sin(latents[-1] + timestep / 100)
            latents.append(scheduler.step(prediction, timestep, latents[-1]).prev_sample)
        config = {**scheduler.config, "_class_name": type(scheduler).__name__, "_use_default_values": None}
        runs.append(
            {"config": config, "timesteps": scheduler.timesteps.tolist(), "latents": torch.stack(latents).tolist()}
        )
    write_json(OUT / "schedulers.json", runs)


@torch.no_grad()
def main() -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    OUT.mkdir(exist_ok=True)
    pipe = build()
    pipe.set_progress_bar_config(disable=True)
    write_steps()
    write_defended(pipe)
    export_all(pipe)
    if len(sys.argv) > 1:
        pipe.save_pretrained(Path(sys.argv[1]))


if __name__ == "__main__":
    main()

"""Exports a checkpoint of SAC's segmenter to the folder that --sac-weights names."""

import argparse
import importlib
import sys
from pathlib import Path

import torch
from torch import nn


def export(unet: nn.Module, folder: Path) -> None:
    """From [1, 3, height, width] in 0..1 to logits, for any height and width."""
    folder.mkdir(parents=True, exist_ok=True)
    sides = {2: "height", 3: "width"}
    torch.onnx.export(
        unet.eval(),
        (torch.zeros(1, 3, 75, 101),),
        folder / "segmenter.onnx",
        input_names=["image"],
        output_names=["logits"],
        dynamic_axes={"image": sides, "logits": sides},
        opset_version=17,
        dynamo=False,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path, help="a clone of joellliu/SegmentAndComplete, which defines the U-Net")
    parser.add_argument("checkpoint", type=Path, help="its weights, such as ckpts/coco_at.pth")
    parser.add_argument("out", type=Path)
    arguments = parser.parse_args()
    if not (arguments.checkout / "unet").is_dir():
        parser.error(f"{arguments.checkout} has no unet folder. Name a clone of joellliu/SegmentAndComplete.")
    if not arguments.checkpoint.is_file():
        parser.error(f"{arguments.checkpoint}: checkpoint not found. Check the path.")

    sys.path.insert(0, str(arguments.checkout))
    state = torch.load(arguments.checkpoint, map_location="cpu", weights_only=True)
    # The published checkpoints differ in width, which the first convolution shows.
    filters = next(len(weight) for weight in state.values() if weight.ndim == 4)
    unet = importlib.import_module("unet").UNet(3, 1, bilinear=True, base_filter=filters)
    unet.load_state_dict(state)
    export(unet, arguments.out)


if __name__ == "__main__":
    main()

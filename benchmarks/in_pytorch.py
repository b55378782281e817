"""The half of `publishers` that runs in PyTorch: in_pytorch.py PHOTO FOLDER CHECKPOINT..."""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageOps


def by_transformers(name: str, photo: Image.Image) -> tuple[np.ndarray, Any]:
    import transformers

    pixels = np.asarray(ImageOps.fit(photo, (224, 224)))
    prepare = transformers.AutoImageProcessor.from_pretrained(name)
    inputs = prepare(pixels, do_resize=False, return_tensors="pt")
    return pixels, transformers.AutoModelForImageClassification.from_pretrained(name)(
        **inputs
    ).logits


def by_timm(name: str, photo: Image.Image, folder: Path) -> tuple[np.ndarray, Any]:
    import timm

    is_random = name.startswith("random:")
    model = timm.create_model(name[7:] if is_random else f"hf-hub:{name}", pretrained=not is_random)
    about = model.pretrained_cfg
    pixels = np.asarray(ImageOps.fit(photo, about["input_size"][1:]))
    inputs = (
        torch.tensor((pixels / 255 - about["mean"]) / about["std"]).float().permute(2, 0, 1)[None]
    )
    if is_random:
        for weight in model.parameters():  # So that no scale or bias is a mere 0 or 1.
            weight += 0.1 * torch.randn_like(weight) * (weight.squeeze().dim() < 2)
        for layer in model.modules():  # BatchNorm takes the statistics of this one picture.
            layer.momentum = 1.0
        model.train()(inputs)
        timm.models._hub.save_for_hf(model, folder, safe_serialization=True)
    return pixels, model.eval()(inputs)


def main(photo_file: str, scratch: str, *names: str) -> None:
    photo = Image.open(photo_file).convert("RGB")
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    for number, name in enumerate(names):
        (folder := Path(scratch, str(number))).mkdir()
        is_timm = name.startswith(("timm/", "random:"))
        pixels, logits = by_timm(name, photo, folder) if is_timm else by_transformers(name, photo)
        np.savez(folder / "outputs.npz", pixels=pixels, logits=logits[0].numpy())


if __name__ == "__main__":
    main(*sys.argv[1:])

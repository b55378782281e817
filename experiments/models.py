"""List the models, with their parameters and multiply-accumulates (MACs)."""

import dataclasses
from typing import Any

import lct_tf
from lct_tf.options import Rule
from lct_tf.settings import MODEL_OPTIONS

from .command import Command
from .text import table

# A library, the architectures of its checkpoints that can be built, and an example for --model.
PRETRAINED = (
    ("timm", "resnet18, 34, 50, 101", "timm/resnet18.a1_in1k"),
    ("timm", "efficientnet_b0 to b4", "timm/efficientnet_b1.ft_in1k"),
    ("timm", "mobilenetv2_100", "timm/mobilenetv2_100.ra_in1k"),
    ("timm", "mobilevit_xxs", "timm/mobilevit_xxs.cvnets_in1k"),
    ("timm", "mobilevitv2_050", "timm/mobilevitv2_050.cvnets_in1k"),
    ("timm", "edgenext_xx_small", "timm/edgenext_xx_small.in1k"),
    ("timm", "vit, deit: tiny, small, base", "timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k"),
    ("Transformers", "ResNet", "microsoft/resnet-50"),
    ("Transformers", "ViT", "google/vit-base-patch16-224"),
    ("Transformers", "Swin", "microsoft/swin-tiny-patch4-window7-224"),
)


def describe(models: list[dict[str, Any]]) -> str:
    rows = [(each["name"], each["parameters"], each["macs"]) for each in models]
    counts = table([("Model", "Parameters", "MACs"), *rows])
    return f"{counts}\n\n{_pretrained()}" if len(models) > 1 else counts


def _pretrained() -> str:
    rows = ("Saved by", "Pre-trained family", "Example for --model"), *PRETRAINED
    lines = [f"{library:<14}{family:<30}{example}" for library, family, example in rows]
    hint = "`lct models --model=NAME` downloads one from Hugging Face, and counts it."
    return "\n".join([*lines, "", hint])


_MODEL, *_OTHERS = MODEL_OPTIONS

COMMAND = Command(
    "models",
    __doc__,
    [
        dataclasses.replace(
            _MODEL,
            default=None,
            rule=Rule("Count only this model, which may be any that lct federate takes."),
        ),
        *_OTHERS,
    ],
    call=lambda **flags: lct_tf.list_models(**flags),
    describe=describe,
)

if __name__ == "__main__":
    COMMAND.run()

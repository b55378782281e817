"""Tells which pre-trained network, if any, `--model` and `--backbone` name."""

from lct_tf.errors import InputError
from lct_tf.models.pretrained.architectures import describe
from lct_tf.models.pretrained.backbones import read_backbone
from lct_tf.models.registry import PHOTO_MODELS, is_pretrained


def architecture_of(model: str, backbone: str | None) -> str:
    """Returns the pre-trained architecture as JSON, or "" for a randomly initialized model."""
    if backbone and model not in PHOTO_MODELS:
        raise InputError(f"--backbone goes with --model={' or '.join(PHOTO_MODELS)}, not {model}.")
    if backbone:
        return read_backbone(backbone).architecture()
    return describe(model) if is_pretrained(model) else ""

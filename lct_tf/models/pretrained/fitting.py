"""Converts a checkpoint's tensors to our names and layout, or refuses the whole checkpoint."""

import math
import re

import numpy as np
from PIL import Image

from lct_tf.errors import InputError
from lct_tf.trees import Arrays

_RENAMINGS = (
    (r"^(vit|swin|resnet)\.", ""),
    (r"^(classifier(\.1)?|fc|head\.fc)\.", "head."),
    (r"^(head\.norm|layernorm)\.", "norm."),
    # Transformers' ResNet, to timm's.
    (r"^embedder\.embedder\.convolution", "conv1"),
    (r"^embedder\.embedder\.normalization", "bn1"),
    (r"^encoder\.stages\.(\d+)\.layers", lambda m: f"layer{int(m[1]) + 1}"),
    (r"layer\.(\d)\.convolution", lambda m: f"conv{int(m[1]) + 1}"),
    (r"layer\.(\d)\.normalization", lambda m: f"bn{int(m[1]) + 1}"),
    (r"shortcut\.convolution", "downsample.0"),
    (r"shortcut\.normalization", "downsample.1"),
    # ViT and Swin.
    (r"^(embeddings\.patch_embeddings\.projection|patch_embed\.proj)", "patches"),
    (r"^embeddings\.norm", "patches_norm"),
    (r"^embeddings\.cls_token", "cls_token"),
    (r"^embeddings\.position_embeddings", "pos_embed"),
    (r"^encoder\.layers", "layers"),
    (r"^(encoder\.layer|blocks)\.(\d+)\.(?!\d)", lambda m: f"encoder_{int(m[2]) + 1}."),
    (r"attention\.self\.relative_position_bias_table", "offset_bias"),
    (r"attention\.(attention|self)\.", ""),
    (r"attention\.output\.dense", "projection"),
    (r"intermediate\.dense", "mlp_hidden"),
    (r"output\.dense", "mlp_output"),
    (r"layernorm_before", "attention_norm"),
    (r"layernorm_after", "mlp_norm"),
)
_IN_TIMM_ENCODERS = {
    "norm1": "attention_norm",
    "attn.proj": "projection",
    "norm2": "mlp_norm",
    "mlp.fc1": "mlp_hidden",
    "mlp.fc2": "mlp_output",
}
_ENDINGS = {
    ".kernel": ".weight",
    ".gamma": ".weight",
    ".beta": ".bias",
    ".moving_mean": ".running_mean",
    ".moving_variance": ".running_var",
    ".factor": "",
}


def fitted(source: str, tensors: Arrays, like: Arrays, keeps_head: bool = False) -> Arrays:
    """Returns weights with the paths and shapes of `like`. A head that is not kept is zero."""
    theirs, weights = _renamed(tensors), {}
    for path, ours in like.items():
        name = path.partition("/")[2]
        stem, dot, ending = name.rpartition(".")
        key = stem + _ENDINGS.get(dot + ending, dot + ending)
        if stem == "head" and not keeps_head:
            weights[path] = np.zeros_like(ours)
        elif key not in theirs:
            raise InputError(f"{source} has no weights for {key}.")
        elif (values := _arranged(theirs.pop(key), ending, ours.shape)).shape != ours.shape:
            raise InputError(f"In {source}, {key} has the shape {values.shape}, not {ours.shape}.")
        elif not np.isfinite(values).all():
            raise InputError(f"In {source}, {key} is not finite.")
        else:
            weights[path] = np.ascontiguousarray(values)
    spare = [name for name in theirs if not name.startswith(("head.", "pooler."))]
    if not any(path.endswith(".moving_mean") for path in like):  # GroupNorm has no statistics.
        spare = [name for name in spare if not name.endswith((".running_mean", ".running_var"))]
    if spare:
        raise InputError(f"{source} has weights that the model has no place for: {min(spare)}.")
    return weights


def head_size(tensors: Arrays) -> int | None:
    return len(_renamed(tensors).get("head.bias", ())) or None


def _renamed(tensors: Arrays) -> Arrays:
    named = {}
    for name, values in tensors.items():
        for pattern, replacement in _RENAMINGS:
            name = re.sub(pattern, replacement, name)
        named[name] = values
    for encoder in [n.removesuffix("attn.qkv.bias") for n in named if n.endswith("attn.qkv.bias")]:
        for ending in "weight", "bias":
            thirds = np.array_split(named.pop(f"{encoder}attn.qkv.{ending}", np.zeros(0)), 3)
            for layer, third in zip(("query", "key", "value"), thirds, strict=True):
                named[f"{encoder}{layer}.{ending}"] = third
            for old, new in _IN_TIMM_ENCODERS.items():
                if f"{encoder}{old}.{ending}" in named:
                    named[f"{encoder}{new}.{ending}"] = named.pop(f"{encoder}{old}.{ending}")
    if {"cls_token", "pos_embed"} <= named.keys():
        positions = named.pop("pos_embed")[0].copy()
        positions[0] += named.pop("cls_token").ravel()
        named["embedding.positions"] = positions
    return named


def _arranged(values: np.ndarray, ending: str, shape: tuple[int, ...]) -> np.ndarray:
    if ending == "positions" and values.shape != shape and values.shape[1:] == shape[1:]:
        return _for_other_size(values, math.isqrt(shape[0] - 1))
    if ending != "kernel" or values.ndim not in (2, 4):
        return values
    if values.ndim == 2:
        return values.T if len(shape) == 2 else values.T[None, None]
    is_depthwise = values.shape[1:2] == (1,) == shape[3:]
    return values.transpose((2, 3, 0, 1) if is_depthwise else (2, 3, 1, 0))


def _for_other_size(positions: np.ndarray, side: int) -> np.ndarray:
    """Interpolates position embeddings to a new grid of patches, and keeps the class token's."""
    old_side = math.isqrt(len(positions) - 1)
    planes = (Image.fromarray(each.reshape(old_side, -1)) for each in positions[1:].T.copy())
    resized = [
        np.asarray(plane.resize((side, side), Image.Resampling.BICUBIC)).ravel() for plane in planes
    ]
    return np.vstack([positions[:1], np.transpose(resized)])

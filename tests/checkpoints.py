"""Tiny checkpoints with random weights, under the names that Transformers gives them."""

import json

import numpy as np
from safetensors.numpy import save_file

SHADES = {"image_mean": [0.4, 0.5, 0.6], "image_std": [0.2, 0.3, 0.4]}
VIT = {
    "model_type": "vit",
    "image_size": 8,
    "patch_size": 4,
    "hidden_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 4,
    "intermediate_size": 32,
    "layer_norm_eps": 1e-12,
}
SWIN = {
    "model_type": "swin",
    "image_size": 12,
    "patch_size": 2,
    "embed_dim": 8,
    "depths": [2, 1],
    "num_heads": [2, 4],
    "window_size": 4,
}


def _layer(name, *shape):
    return {f"{name}.weight": shape, f"{name}.bias": shape[:1]}


def _block(name, attention, width, hidden):
    shapes = _layer(f"{name}.intermediate.dense", hidden, width)
    shapes |= _layer(f"{name}.output.dense", width, hidden)
    for part in f"{attention}.query", f"{attention}.key", f"{attention}.value", "output.dense":
        shapes |= _layer(f"{name}.attention.{part}", width, width)
    return (
        shapes
        | _layer(f"{name}.layernorm_before", width)
        | _layer(f"{name}.layernorm_after", width)
    )


def vit_tensors():
    shapes = {
        "vit.embeddings.cls_token": (1, 1, 16),
        "vit.embeddings.position_embeddings": (1, 5, 16),
    }
    shapes |= _layer("vit.embeddings.patch_embeddings.projection", 16, 3, 4, 4)
    shapes |= _block("vit.encoder.layer.0", "attention", 16, 32)
    return _drawn(shapes | _layer("vit.layernorm", 16) | _layer("classifier", 7, 16))


def swin_tensors():
    shapes = _layer("swin.embeddings.patch_embeddings.projection", 8, 3, 2, 2)
    shapes |= _layer("swin.embeddings.norm", 8) | _layer("swin.layernorm", 16)
    shapes |= _layer("swin.encoder.layers.0.downsample.norm", 32)
    shapes["swin.encoder.layers.0.downsample.reduction.weight"] = 16, 32
    for stage, block in (0, 0), (0, 1), (1, 0):
        name = f"swin.encoder.layers.{stage}.blocks.{block}"
        shapes |= _block(name, "self", 8 << stage, 32 << stage)
        shapes[f"{name}.attention.self.relative_position_bias_table"] = 49, 2 << stage
    return _drawn(shapes)


def _drawn(shapes):
    random = np.random.RandomState(0)
    return {name: np.float32(0.3 * random.randn(*shape)) for name, shape in shapes.items()}


def write_checkpoint(folder, config, tensors):
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "preprocessor_config.json").write_text(json.dumps(SHADES))
    save_file(tensors, folder / "model.safetensors")
    return folder


def write_checkpoints(folder):
    write_checkpoint(folder / "vit", VIT, vit_tensors())
    write_checkpoint(folder / "swin", SWIN, swin_tensors())
    return folder

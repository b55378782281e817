"""Maps a checkpoint's `config.json`, from timm or Transformers, to one of our model families."""

import json
import re
from collections.abc import Mapping
from typing import Any

from lct_tf.errors import InputError
from lct_tf.models.pretrained.files import read_json

Described = tuple[str, dict[str, Any]]  # A family, and the arguments of its `build`.

_RESNETS = {"18": (2, 2, 2, 2), "34": (3, 4, 6, 3), "50": (3, 4, 6, 3), "101": (3, 4, 23, 3)}
_EFFICIENTNETS = (1.0, 1.0), (1.0, 1.1), (1.1, 1.2), (1.2, 1.4), (1.4, 1.8)
_VIT_WIDTHS = {"tiny": 192, "small": 384, "base": 768}
_TIMM: dict[str, Described] = {
    "mobilenetv2_100": ("efficientnet", {"is_mobilenet": True}),
    "mobilevit_xxs": ("mobilevit", {"version": 1}),
    "mobilevitv2_050": ("mobilevit", {"version": 2}),
    "edgenext_xx_small": ("edgenext", {}),
}
_TIMM |= {
    f"resnet{n}": ("imagenet_resnet", {"depths": depths, "has_bottlenecks": int(n) >= 50})
    for n, depths in _RESNETS.items()
}
_TIMM |= {
    f"efficientnet_b{n}": ("efficientnet", {"widening": widening, "deepening": deepening})
    for n, (widening, deepening) in enumerate(_EFFICIENTNETS)
}


def standard_vit(size: str, patch: int) -> Described:
    width = _VIT_WIDTHS[size]
    sizes = {"width": width, "heads": width // 64, "mlp_width": 4 * width}
    return "vit", {"encoders": 12, "patch": patch, "epsilon": 1e-6, **sizes}


def describe(source: str) -> str:
    """Returns the architecture as JSON, which a run stores so as to open without the checkpoint."""
    config = read_json(source, "config.json")
    try:
        if "pretrained_cfg" in config:
            (family, arguments), inputs = _of_timm(config), config["pretrained_cfg"]
            side, shades = inputs["input_size"][-1], [inputs["mean"], inputs["std"]]
        else:
            family, arguments = _of_transformers(config)
            inputs = read_json(source, "preprocessor_config.json")
            side = config.get("image_size", 224)
            shades = [inputs["image_mean"], inputs["image_std"]]
        shades = [[float(red), float(green), float(blue)] for red, green, blue in shades]
        described = {"family": family, "arguments": arguments | {"shades": shades}}
        return json.dumps(described | {"image_size": int(side)})
    except _Unknown as error:
        raise InputError(
            f"{source} is of the kind {error}. lct models lists those that we can build."
        ) from None
    except (KeyError, TypeError, ValueError, IndexError) as error:
        raise InputError(f"The settings of {source} lack or garble {error}.") from error


class _Unknown(Exception):
    pass


def _of_timm(config: Mapping[str, Any]) -> Described:
    name = config["architecture"]
    usual = {"global_pool": "token" if name.startswith(("vit", "deit")) else "avg", "in_chans": 3}
    for key, value in config.get("model_args", {}).items():
        if key not in ("num_classes", "img_size") and usual.get(key) != value:
            raise _Unknown(f"{name} with {key}={value}")
    if vit := re.fullmatch(r"(?:vit|deit)_(tiny|small|base)_patch(8|16|32)_(?:224|384)", name):
        return standard_vit(vit[1], int(vit[2]))
    if name not in _TIMM:
        raise _Unknown(name)
    return _TIMM[name]


def _of_transformers(config: Mapping[str, Any]) -> Described:
    kind = config["model_type"]
    # Settings that change what a model computes, but not the shapes of its weights.
    usual: dict[str, Any] = {
        "hidden_act": "relu" if kind == "resnet" else "gelu",
        "downsample_in_first_stage": False,
        "downsample_in_bottleneck": False,
    }
    if kind == "swin":
        usual["layer_norm_eps"] = 1e-5
    if odd := [name for name, value in usual.items() if config.get(name, value) != value]:
        raise _Unknown(f"{kind} with {odd[0]}={config[odd[0]]}")
    if kind == "resnet":
        has_bottlenecks = config["layer_type"] == "bottleneck"
        depths = _counts(config["depths"])
        return "imagenet_resnet", {"depths": depths, "has_bottlenecks": has_bottlenecks}
    if kind == "vit":
        names = {
            "encoders": "num_hidden_layers",
            "patch": "patch_size",
            "width": "hidden_size",
            "heads": "num_attention_heads",
            "mlp_width": "intermediate_size",
        }
        sizes = {ours: _counts([config[theirs]])[0] for ours, theirs in names.items()}
        return "vit", {**sizes, "epsilon": float(config.get("layer_norm_eps", 1e-12))}
    if kind == "swin":
        keys = "embed_dim", "window_size", "patch_size"
        width, window, patch = _counts([config[key] for key in keys])
        stages = {"depths": _counts(config["depths"]), "heads": _counts(config["num_heads"])}
        return "swin", {"width": width, "window": window, "patch": patch, **stages}
    raise _Unknown(kind)


def _counts(values: list[Any]) -> list[int]:
    if not all(isinstance(value, int) and 0 < value <= 2**14 for value in values):
        raise ValueError(f"the sizes {values}")
    return values

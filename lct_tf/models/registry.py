"""Maps a model's name to its builder. Importing this does not load TensorFlow."""

import dataclasses
import importlib
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lct_tf import user_code
from lct_tf.errors import InputError
from lct_tf.models.pretrained import files
from lct_tf.models.pretrained.architectures import standard_vit
from lct_tf.models.pruning import encoder_widths
from lct_tf.recipes.photos import PHOTO_MODEL
from lct_tf.settings import ModelSettings
from lct_tf.trees import Arrays

if TYPE_CHECKING:
    import keras

HEAD = "head"  # The name of a model's last, dense layer.

# A name's family, which is a module here with a `build` function, and that function's arguments.
MODELS: dict[str, tuple[str, dict[str, Any]]] = {
    f"lct-{encoders}/{convolutions}": ("lct", {"encoders": encoders, "convolutions": convolutions})
    for convolutions in (1, 3)
    for encoders in (1, 2, 4, 8)
}
MODELS["lct-fast"] = ("lct_fast", {})
MODELS["lct-fast-2"] = ("lct_fast_2", {})
MODELS |= {f"resnet-{depth}": ("resnet", {"depth": depth}) for depth in (20, 32, 44, 56)}
MODELS |= {f"mobilenetv2/{m}": ("mobilenet", {"multiplier": m}) for m in (0.2, 0.5, 0.75, 1.0)}
MODELS |= {
    f"vit-{encoders}/{patch}": ("vit", {"encoders": encoders, "patch": patch})
    for patch in (4, 8)
    for encoders in (2, 4)
}
MODELS |= {
    f"vit-lite-{encoders}/{patch}": ("vit_lite", {"encoders": encoders, "patch": patch})
    for patch in (16, 8, 4)
    for encoders in (1, 2)
}
MODELS |= {f"cct-{encoders}/2": ("cct", {"encoders": encoders}) for encoders in (2, 4)}
MODELS |= {f"vit-{size}/16": standard_vit(size, 16) for size in ("tiny", "small")}
MODELS |= {
    f"hybrid-{attention}": ("hybrid", {"attention": attention})
    for attention in ("softmax", "performer", "linformer", "nystrom")
}
MODELS["mobilevit-xxs"] = ("mobilevit", {"version": 1})
MODELS["mobilevitv2-0.5"] = ("mobilevit", {"version": 2})
MODELS["edgenext-xxs"] = ("edgenext", {})

# These take their tokenizer from a backbone, and have this many encoders.
PHOTO_MODELS = {PHOTO_MODEL: 0, f"{PHOTO_MODEL}-encoder": 1}

_FAMILIES = {"imagenet_resnet", "efficientnet", "swin", "lct_photos"}
_FAMILIES |= {family for family, _ in MODELS.values()}

VAE = "vae"  # This model is built like the others, but is no classifier.

# The counts at the default options. `python -m benchmarks.model_costs` writes them again.
COSTS_FILE = Path(__file__).with_name("costs.csv")


def stored_costs() -> dict[str, tuple[int, int]]:
    """Returns each model's parameters and MACs without building it."""
    _, *rows = (line.split(",") for line in COSTS_FILE.read_text().splitlines())
    return {name: (int(parameters), int(macs)) for name, parameters, macs in rows}


def is_pretrained(name: str) -> bool:
    is_built_in = name in MODELS or name in PHOTO_MODELS
    return not is_built_in and not user_code.is_named(name) and files.is_named(name)


def check_model_name(name: str, flag: str = "model") -> None:
    user_code.check_name(flag, name, MODELS)


@dataclasses.dataclass(frozen=True)
class ModelSpec:
    """Holds all that is needed to build the same model in any process."""

    settings: ModelSettings
    image_shape: tuple[int, int, int]
    classes: int
    architecture: str = ""  # A checkpoint's, as `pretrained.architectures.describe` gives it.
    widths: tuple[tuple[str, tuple[int, ...]], ...] = ()  # By encoder, where units may be cut.

    @property
    def has_frozen_part(self) -> bool:
        """Tells whether the model begins with layers whose outputs are worth caching."""
        return self.settings.head_only or bool(self.settings.backbone)

    def named(self, model: str) -> "ModelSpec":
        settings = dataclasses.replace(self.settings, model=model, head_only=False, backbone=None)
        return ModelSpec(settings, self.image_shape, self.classes)

    def fitted_to(self, weights: Arrays) -> "ModelSpec":
        return self.with_widths(encoder_widths(weights))

    def with_widths(self, widths: Mapping[str, Sequence[int]]) -> "ModelSpec":
        return dataclasses.replace(self, widths=tuple((k, tuple(v)) for k, v in widths.items()))

    def build(self) -> "keras.Model":
        """Builds a new model from pixels of 0 to 255 to logits."""
        from lct_tf.layers.encoder import with_widths

        model = with_widths(self._whole(), dict(self.widths))
        if self.settings.head_only:
            if "head" not in (layer.name for layer in model.layers):
                raise InputError("--head_only needs a model whose last layer is named head.")
            for layer in model.layers:
                layer.trainable = layer.name == "head"
        return model

    def _whole(self) -> "keras.Model":
        from lct_tf.models import own

        name = self.settings.model
        if self.architecture:
            described = json.loads(self.architecture)
            family, variant = described["family"], described["arguments"]
            if family not in _FAMILIES:
                raise InputError(f"There is no family of models called {family!r}.")
        elif user_code.is_named(name):
            return own.build(name, self.image_shape, self.classes)
        else:
            family, variant = (VAE, {}) if name == VAE else MODELS[name]
        module = importlib.import_module(f"lct_tf.models.{family}")
        return module.build(self.image_shape, self.classes, self.settings, **variant)

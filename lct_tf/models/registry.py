"""From a model's name to its builder. Importing this does not load TensorFlow."""

import dataclasses
import importlib
from typing import TYPE_CHECKING, Any

from lct_tf.errors import InputError
from lct_tf.settings import ModelSettings

if TYPE_CHECKING:
    import keras

# A name's family, which is a module here with a `build` function, and that function's arguments.
MODELS: dict[str, tuple[str, dict[str, Any]]] = {
    f"lct-{encoders}/{convolutions}": ("lct", {"encoders": encoders, "convolutions": convolutions})
    for convolutions in (1, 3)
    for encoders in (1, 2, 4, 8)
}
MODELS["lct-fast"] = ("lct_fast", {})
MODELS |= {f"resnet-{depth}": ("resnet", {"depth": depth}) for depth in (20, 32, 44, 56)}
MODELS |= {f"mobilenetv2/{m}": ("mobilenet", {"multiplier": m}) for m in (0.2, 0.5, 0.75, 1.0)}


def check_model_name(name: str) -> None:
    if name not in MODELS:
        raise InputError(f"--model must be one of {', '.join(MODELS)}, not {name!r}.")


@dataclasses.dataclass(frozen=True)
class ModelSpec:
    """Enough to build the same model in any process."""

    settings: ModelSettings
    image_shape: tuple[int, int, int]
    classes: int

    def __post_init__(self) -> None:
        check_model_name(self.settings.model)

    def build(self) -> "keras.Model":
        """A new model from pixels of 0 to 255 to logits."""
        family, variant = MODELS[self.settings.model]
        module = importlib.import_module(f"lct_tf.models.{family}")
        return module.build(self.image_shape, self.classes, self.settings, **variant)

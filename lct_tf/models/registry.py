"""From a model's name to its builder. Importing this does not load TensorFlow."""

import dataclasses
import importlib
from typing import TYPE_CHECKING, Any

from lct_tf import trees, user_code
from lct_tf.models.pruning import attention_widths
from lct_tf.settings import ModelSettings
from lct_tf.trees import Arrays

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

VAE = "vae"  # Built like the others, but no classifier.


def check_model_name(name: str, flag: str = "model") -> None:
    user_code.check_name(flag, name, MODELS)


@dataclasses.dataclass(frozen=True)
class ModelSpec:
    """Enough to build the same model in any process."""

    settings: ModelSettings
    image_shape: tuple[int, int, int]
    classes: int
    attention_widths: tuple[tuple[str, int], ...] = ()  # By encoder, where heads may have been cut.

    def named(self, model: str) -> "ModelSpec":
        settings = dataclasses.replace(self.settings, model=model)
        return ModelSpec(settings, self.image_shape, self.classes)

    def fitted_to(self, weights: Arrays) -> "ModelSpec":
        widths = attention_widths(trees.branch(weights, "trainable"))
        return dataclasses.replace(self, attention_widths=tuple(widths.items()))

    def build(self) -> "keras.Model":
        """A new model from pixels of 0 to 255 to logits."""
        from lct_tf.layers.encoder import with_attention_widths
        from lct_tf.models import own

        name = self.settings.model
        if user_code.is_named(name):
            model = own.build(name, self.image_shape, self.classes)
        else:
            family, variant = (VAE, {}) if name == VAE else MODELS[name]
            module = importlib.import_module(f"lct_tf.models.{family}")
            model = module.build(self.image_shape, self.classes, self.settings, **variant)
        return with_attention_widths(model, dict(self.attention_widths))
